"""Counts per label, from which precision, recall and F1 follow."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np

from polyseme.data.labels import label_key, label_order
from polyseme.metrics.assessment import Reals, Scores, ratio
from polyseme.packing import Ints

Item = tuple[int, ...]
"""A label's index, then whatever else must match, such as a span's borders."""


def class_indices(labels: Sequence[str], known: Sequence[str]) -> Ints:
    """Matched by name. A label that is not known gets an index past the known ones."""
    index = {label_key(label): place for place, label in enumerate(known)}
    count, keys = len(known), {label: label_key(label) for label in dict.fromkeys(labels)}
    for key in keys.values():
        if key not in index:
            index[key], count = count, count + 1
    return np.array([index[keys[label]] for label in labels], dtype=np.int64)


def numbered(labels: Iterable[str], known: Sequence[str]) -> tuple[dict[str, int], list[str]]:
    """Each spelling's index, and each index's name: the known labels, then the others."""
    spellings = label_order(labels)
    index = dict(zip(spellings, class_indices(spellings, known).tolist(), strict=True))
    others = {place: label for label, place in index.items() if place >= len(known)}
    return index, [*known, *others.values()]


class Counts(NamedTuple):
    """Per label."""

    expected: Reals
    given: Reals
    right: Reals

    def micro(self) -> Scores:
        return _scores(*(counts.sum() for counts in self))

    def f1(self, label: int) -> float:
        return ratio(2 * self.right[label], self.expected[label] + self.given[label])

    def macro_f1(self) -> float:
        """Over the labels that were expected or given."""
        both = self.expected + self.given
        return ratio((2 * self.right[both > 0] / both[both > 0]).sum(), int(np.count_nonzero(both)))

    def matthews(self) -> float:
        """For one label a row."""
        rows = self.expected.sum()
        spread = np.sqrt((rows**2 - self.expected @ self.expected) * (rows**2 - self.given @ self.given))
        return ratio(float(rows * self.right.sum() - self.expected @ self.given), float(spread))


class Tally:
    def __init__(self, names: Sequence[str], expected: Sequence[Set[Item]], given: Sequence[Set[Item]]) -> None:
        self.names, self.rows = names, len(expected)
        right = (one & other for one, other in zip(expected, given, strict=True))
        self._entries = [_entries(items) for items in (expected, given, right)]

    def counts(self, weights: Reals) -> Counts:
        sums = (np.bincount(labels, weights[rows], len(self.names)) for rows, labels in self._entries)
        return Counts(*(each.astype(np.float64) for each in sums))

    def per_label(self) -> dict[str, Scores]:
        return {
            name: {**_scores(expected, given, right), "support": int(expected)}
            for name, expected, given, right in zip(self.names, *self.counts(np.ones(self.rows)), strict=True)
            if expected or given
        }


def _entries(rows: Iterable[Set[Item]]) -> tuple[Ints, Ints]:
    """Each item's row and label."""
    pairs = np.array([(row, item[0]) for row, items in enumerate(rows) for item in items], np.int64).reshape(-1, 2)
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def _scores(expected: float, given: float, right: float) -> Scores:
    return {
        "precision": ratio(right, given),
        "recall": ratio(right, expected),
        "f1": ratio(2 * right, expected + given),
    }
