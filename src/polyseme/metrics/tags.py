"""Labelled spans: entities as seqeval counts them, and the tags of the file's words or characters."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from polyseme.data.targets import Stretch
from polyseme.metrics.assessment import Assessment, Mistake, Reals, Scores, ratio
from polyseme.metrics.tally import Tally, numbered
from polyseme.results import Span

NO_SPAN = "(no span)"


class _Mark(NamedTuple):
    label: int
    start: int
    end: int


class Spans(Assessment):
    def measure(self, labels: Sequence[str]) -> None:
        """A tagger's `labels` carry its scheme, so the names come from the spans."""
        index, self.names = numbered((span.label for each in (*self.targets, *self.results) for span in each.spans), ())
        self.expected, self.given = (
            [_marks(each.spans, text[0], index) for each, text in zip(side, self.texts, strict=True)]
            for side in (self.targets, self.results)
        )
        self.tally = Tally(self.names, self.expected, self.given)
        self.are_entities = any(target.entities for target in self.targets)
        self.units = np.array([len(target.units or ()) for target in self.targets], np.float64)
        self.right_units = np.array([self._right_units(row) for row in range(len(self.targets))], np.float64)

    def weighted(self, weights: Reals) -> Scores:
        micro = self.tally.counts(weights).micro()
        scores = {name: micro[name] for name in ("f1", "precision", "recall")}
        if not (units := float(weights @ self.units)):
            return scores
        accuracy = {"accuracy": ratio(float(weights @ self.right_units), units)}
        return scores | accuracy if self.are_entities else accuracy | scores

    def per_label(self) -> dict[str, Scores]:
        return self.tally.per_label()

    def confusion(self) -> Counter[tuple[str, str]]:
        """Spans pair up where both their borders agree."""
        pairs: Counter[tuple[str, str]] = Counter()
        for sides in zip(self.expected, self.given, strict=True):
            expected, given = ({(mark.start, mark.end): self.names[mark.label] for mark in side} for side in sides)
            pairs.update((expected.get(place, NO_SPAN), given.get(place, NO_SPAN)) for place in expected | given)
        return pairs

    def mistakes(self) -> Iterator[Mistake]:
        """Only the spans that differ. A row whose spans were merely missed has no score, and comes last."""
        for row, (expected, given) in enumerate(zip(self.expected, self.given, strict=True)):
            if expected != given:
                wrong, spans = given - expected, self.results[row].spans
                starts = sorted(mark.start for mark in wrong)
                scores = [
                    each.score for each in spans if bisect_left(starts, each.start) < bisect_left(starts, each.end)
                ]
                yield Mistake(row, self._shown(row, expected - given), self._shown(row, wrong), max(scores, default=0))

    def _right_units(self, row: int) -> int:
        units = self.targets[row].units or ()
        expected, given = (_unit_tags(units, side[row], self.are_entities) for side in (self.expected, self.given))
        return sum(one == other for one, other in zip(expected, given, strict=True))

    def _shown(self, row: int, marks: Set[_Mark]) -> str:
        text = self.texts[row][0]
        return ", ".join(f"{text[start:end]} [{self.names[label]}]" for label, start, end in _in_order(marks))


def _marks(spans: Iterable[Stretch | Span], text: str, index: dict[str, int]) -> set[_Mark]:
    """Without the whitespace at their borders."""
    marks = set()
    for span in spans:
        covered = text[span.start : span.end]
        if length := len(covered.strip()):
            start = span.start + len(covered) - len(covered.lstrip())
            marks.add(_Mark(index[span.label], start, start + length))
    return marks


def _in_order(marks: Set[_Mark]) -> list[_Mark]:
    return sorted(marks, key=lambda mark: mark.start)


def _unit_tags(units: Iterable[Stretch], marks: Set[_Mark], are_entities: bool) -> Iterator[tuple[int, bool] | None]:
    """The label of the first span that touches each unit, and whether an entity begins there, as in BIO."""
    waiting, previous = _in_order(marks)[::-1], None
    for unit in units:
        while waiting and waiting[-1].end <= unit.start:
            waiting.pop()
        mark = waiting[-1] if waiting and waiting[-1].start < unit.end else None
        yield (mark.label, are_entities and mark != previous) if mark else None
        previous = mark
