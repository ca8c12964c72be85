import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from polyseme.packing import Encoded, spans
from polyseme.text.windows import windowed

quick = settings(derandomize=True, max_examples=150, deadline=None)
sides = st.integers(0, 200)
limits = st.integers(10, 64)
singles = st.tuples(st.integers(0, 1), sides, st.just(0), st.just(0), st.just(1))
pairs = st.tuples(st.integers(0, 1), sides, st.integers(1, 2), sides, st.just(1))


def windows_of(texts, limit):
    """Per text, its windows as (held, places). Each token's id is its place."""
    runs = np.array(texts)
    lengths = runs.sum(axis=1)
    places = spans(np.zeros_like(lengths), lengths)
    encoded = windowed(Encoded(lengths, np.arange(len(runs)), {"ids": places}, places), runs, limit)
    tokens = [[encoded.tokens_of(one) for one in encoded.sequences_of([text])[:, None]] for text in range(len(runs))]
    return [[(encoded.inputs["ids"][rows], encoded.places[rows]) for rows in text] for text in tokens]


def run_of_each_place(runs):
    return np.repeat(np.arange(5), runs)


@quick
@given(st.lists(singles | pairs, min_size=1, max_size=4), st.integers(6, 64))
def test_every_token_is_owned_once_by_a_window_that_fits(texts, limit):
    for runs, windows in zip(texts, windows_of(texts, limit), strict=True):
        assert (len(windows) == 1) == (sum(runs) <= limit)
        assert sorted(place for _, places in windows for place in places if place >= 0) == list(range(sum(runs)))
        for held, places in windows:
            assert len(held) <= limit
            assert (np.diff(held) > 0).all()
            assert ((places == held) | (places == -1)).all()
            assert tuple(np.bincount(run_of_each_place(runs)[held], minlength=5)[::2]) == runs[::2]


@quick
@given(singles | pairs, limits)
def test_an_owned_token_has_its_neighbours_beside_it(runs, limit):
    run = run_of_each_place(runs)
    for held, places in windows_of([runs], limit)[0]:
        for place in places[places >= 0]:
            neighbours = {near for near in (place - 1, place + 1) if 0 <= near < len(run) and run[near] == run[place]}
            assert neighbours <= set(held)


@quick
@given(pairs, limits)
def test_a_short_side_stays_whole_and_windows_grow_linearly(runs, limit):
    room = limit - sum(runs[::2])
    shorter = min(1, 3, key=runs.__getitem__)
    windows = windows_of([runs], limit)[0]
    assert len(windows) <= max(runs) / max(room // 2 - max(room // 4, 2), 1) + 1
    if runs[shorter] <= room // 2:
        assert all((run_of_each_place(runs)[held] == shorter).sum() == runs[shorter] for held, _ in windows)


def test_windows_overlap_by_a_quarter():
    (first, _), (second, _) = windows_of([(1, 700, 0, 0, 1)], 512)[0]
    assert len(set(first[1:-1]) & set(second[1:-1])) == 510 // 4
