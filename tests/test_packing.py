from itertools import chain, pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from polyseme.packing import Layout, Steps, offsets, spans, streamed_runs, within_budget

LENGTHS = st.lists(st.integers(1, 50), min_size=1, max_size=40).map(np.array)


@settings(derandomize=True)
@given(LENGTHS, st.integers(1, 300))
def test_batches_hold_every_sequence_in_order_within_the_budget(lengths, budget):
    order = np.arange(len(lengths))[::-1]
    parts = list(within_budget(order, lengths, budget))
    assert np.concatenate(parts).tolist() == order.tolist()
    assert all(len(part) and lengths[part[:-1]].sum() <= budget for part in parts)


@settings(derandomize=True)
@given(st.lists(st.text(max_size=20)), st.integers(1, 30))
def test_streamed_runs_are_as_long_as_the_budget_allows(texts, budget):
    runs = list(streamed_runs(iter(texts), len, budget))
    assert list(chain(*runs)) == texts
    assert all(len(run) == 1 or (run and len("".join(run)) <= budget) for run in runs)
    assert all(len("".join(run) + later[0]) > budget for run, later in pairwise(runs))


@settings(derandomize=True)
@given(LENGTHS, st.randoms(use_true_random=False))
def test_selected_rows_keep_their_sequence_and_position(lengths, chance):
    tokens = [(sequence, position) for sequence, length in enumerate(lengths) for position in range(length)]
    rows = np.array(sorted(chance.sample(range(len(tokens)), chance.randint(1, len(tokens)))))
    selected = Layout.packed(lengths).select(rows)
    found = zip(selected.sequence_of(np.arange(len(rows))), selected.positions, strict=True)
    assert list(found) == [tokens[row] for row in rows]


@settings(derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 6)), max_size=8))
def test_spans_are_ranges_joined(runs):
    starts, lengths = np.array(runs, np.int64).reshape(-1, 2).T
    assert spans(starts, lengths).tolist() == [at for start, length in runs for at in range(start, start + length)]


@settings(derandomize=True)
@given(st.lists(st.integers(0, 6), max_size=8))
def test_steps_meet_each_row_once_from_either_end(lengths):
    starts = offsets(lengths := np.array(lengths, np.int64))
    steps, longest_first = Steps.of(starts, lengths), sorted(range(len(lengths)), key=lambda at: -lengths[at])
    met = [(at, step) for step in range(6) for at in longest_first if step < lengths[at]]
    assert [row for rows in steps.each() for row in rows] == [starts[at] + step for at, step in met]
    assert steps.backward.tolist() == [starts[at] + lengths[at] - 1 - step for at, step in met]
