from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyseme.data.columns import Columns
from polyseme.data.examples import Examples
from polyseme.data.splitting import hold_out
from polyseme.errors import DataError


def examples(rows):
    return Examples("rows", [(text,) for text, _ in rows], [label for _, label in rows], Columns((1,), 2), [])


def sized(**counts):
    return examples([(f"{label} {n}", label) for label, count in counts.items() for n in range(count)])


@pytest.mark.parametrize(
    ("counts", "held"),
    [
        ({"a": 20, "b": 20}, {"a": 4, "b": 4}),
        ({"a": 900, "b": 90, "c": 10, "lone": 1}, {"a": 90, "b": 9, "c": 1}),
        ({"a": 15_000, "b": 5_000}, {"a": 750, "b": 250}),
    ],
)
def test_the_split_is_stratified(counts, held):
    assert Counter(hold_out(sized(**counts), 0)[1].labels) == held


def test_the_seed_decides():
    data = sized(a=50, b=50)
    assert hold_out(data, 1) == hold_out(data, 1) != hold_out(data, 2)


def test_copies_stay_on_one_side():
    rows = [(spelling.format(n), "ab"[n % 2]) for n in range(100) for spelling in ("Text {}", " text  {}")]
    train, valid = hold_out(examples(rows), 0)
    assert len(valid) == 20
    assert {text.split()[1] for (text,) in train.texts}.isdisjoint(text.split()[1] for (text,) in valid.texts)


def test_a_much_repeated_text_does_not_fill_the_validation_set():
    rows = [("ok", "a")] * 50 + [(str(n), "ab"[n % 2]) for n in range(20)]
    assert all(("ok",) not in hold_out(examples(rows), seed)[1].texts for seed in range(20))


def test_nothing_to_hold_out():
    with pytest.raises(DataError, match="--valid"):
        hold_out(sized(a=1, b=1), 0)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.text("xyz", max_size=3), st.sampled_from("abcd"))), st.integers(0, 9))
def test_any_split_keeps_every_row_and_class_and_leaks_nothing(rows, seed):
    rows += [("one", "e"), ("two", "e")]
    data = examples(rows)
    train, valid = hold_out(data, seed)
    assert sorted(zip(train.texts + valid.texts, train.labels + valid.labels, strict=True)) == sorted(
        zip(data.texts, data.labels, strict=True)
    )
    assert set(train.labels) == set(data.labels)
    assert set(train.texts).isdisjoint(valid.texts)
