"""Between spans and the tags of their units, under BIO and its relatives."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from polyseme.data.labels import label_key
from polyseme.data.schemes import FORMS
from polyseme.data.targets import Stretch
from polyseme.packing import Floats, Ints

OUTSIDE = "O"
_ROLES = {"L": "E", "U": "S", "M": "I"}  # BILUO and BMES are BIOES in other letters


class AllowedMoves(NamedTuple):
    """A scheme's moves score zero, and others minus infinity. Time and memory are linear in the labels.

    A tag follows one of its `sources`, or else, if it can open a text, any tag that could close one.
    """

    opening: Floats  # (labels,)
    closing: Floats  # (labels,)
    sources: Ints  # (labels, a few): the tags whose span each goes on with, and then -1

    def onward(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        anew = (scores + self.closing).max(1, keepdims=True) + self.opening
        for source in self.sources.T:
            np.maximum(anew, scores[:, source], out=anew, where=source >= 0)
        return np.asarray(anew)

    def into(self, tags: Ints) -> Floats:
        scores, sources = self.opening[tags, None] + self.closing, self.sources[tags]
        scores[np.nonzero(sources >= 0)[0], sources[sources >= 0]] = 0
        return scores


class TagScheme:
    """Each label is a kind and a role: Begin, Inside, End, Single or Outside."""

    def __init__(self, labels: Sequence[str], *, entities: bool | None = None, strict: bool = False) -> None:
        """Names cannot tell BIO from IOB1, where `I` opens a span too. That is allowed unless `strict` is set."""
        self.labels = tuple(labels)
        inside = [label for label in labels if label != OUTSIDE]
        self._form = next((form for form in FORMS if all(map(form.fullmatch, inside))), None)
        self.prefixed = entities is not False and self._form is not None
        self.entities = self.prefixed or OUTSIDE in labels if entities is None else entities
        roles, kinds = zip(*map(self._parse, labels), strict=True)
        self.roles, self.kinds = np.array(roles), np.array(kinds)
        self._is_open, self._extends = np.isin(self.roles, ["B", "I"]), np.isin(self.roles, ["I", "E"])
        self.marks_ends = self.prefixed and "E" in roles
        self.strict = strict or self.marks_ends

    @classmethod
    def covering(cls, kinds: Iterable[str], *, entities: bool, earlier: "TagScheme | None") -> Self:
        """With the labels of an earlier tagger of the same sort, in its scheme and spelling, and then new ones."""
        kept = earlier if earlier and (earlier.prefixed if entities else not earlier.entities) else None
        labels = list(kept.labels) if kept else []
        old = [kind for kind in kept.kinds.tolist() if kind] if kept else []
        spellings: dict[str, str] = {}
        for kind in [*old, *sorted(kinds)]:
            spellings.setdefault(label_key(kind), kind)
        if not entities:
            return cls(list(dict.fromkeys([*labels, *spellings.values()])), entities=False)
        letters = "BI"
        is_suffixed = kept is not None and kept._form is FORMS[1]
        if kept and kept.marks_ends:
            letters += "LU" if any(label[-is_suffixed] == "L" for label in labels) else "ES"
        held = set(zip(kept.roles.tolist(), kept.kinds.tolist(), strict=True)) if kept else set()
        labels += [OUTSIDE] * (OUTSIDE not in labels)
        for kind in spellings.values():
            lacking = (letter for letter in letters if (_ROLES.get(letter, letter), kind) not in held)
            labels += [f"{kind}-{letter}" if is_suffixed else f"{letter}-{kind}" for letter in lacking]
        return cls(labels, entities=True, strict=True)

    def tags(self, texts: Iterable[tuple[Ints, Sequence[Stretch]]]) -> Ints:
        """For the (units, 2) bounds of each text, end to end. A unit takes the first span that it touches.

        Where there is no outside tag, a unit in no span gets -1.
        """
        named = zip(self.roles.tolist(), map(label_key, self.kinds.tolist()), strict=True)
        index = {name: tag for tag, name in enumerate(named)}
        found = [np.empty(0, np.int64)]
        for bounds, spans in texts:
            found.append(tags := np.full(len(bounds), index.get((OUTSIDE, ""), -1)))
            firsts = np.searchsorted(bounds[:, 1], [span.start for span in spans], side="right").tolist()
            afters = np.searchsorted(bounds[:, 0], [span.end for span in spans]).tolist()
            for span, first, after, taken in zip(spans, firsts, afters, [0, *afters], strict=False):
                if (first := max(first, taken)) < after:
                    tags[first:after] = [index[role, label_key(span.label)] for role in self._spelled(after - first)]
        return np.concatenate(found)

    def spans(self, tags: Ints, owners: Ints | None = None) -> Ints:
        """(spans, 2): the first unit of each span, and the one after its last. `owners` are the units' texts."""
        goes_on = self._continues(tags[:-1], tags[1:]) & (owners is None or owners[:-1] == owners[1:])
        inside = self.roles[tags] != OUTSIDE
        firsts, lasts = inside & np.append(True, ~goes_on), inside & np.append(~goes_on, True)
        return np.stack([np.flatnonzero(firsts), np.flatnonzero(lasts) + 1], axis=1)

    @cached_property
    def moves(self) -> "AllowedMoves":
        opened: defaultdict[str, list[int]] = defaultdict(list)
        for tag in np.flatnonzero(self._is_open).tolist():
            opened[self.kinds[tag]].append(tag)
        sources = np.full((len(self.labels), max(map(len, opened.values()), default=1)), -1)
        for tag in np.flatnonzero(self._extends).tolist():
            sources[tag, : len(opened[self.kinds[tag]])] = opened[self.kinds[tag]]
        needs_before = self.strict & self._extends
        needs_after = self.marks_ends & self._is_open
        opening, closing = (np.where(each, -np.inf, 0).astype(np.float32) for each in (needs_before, needs_after))
        return AllowedMoves(opening, closing, sources)

    def _continues(self, before: Ints, after: Ints) -> NDArray[np.bool_]:
        return np.asarray(self._is_open[before] & self._extends[after] & (self.kinds[before] == self.kinds[after]))

    def _spelled(self, units: int) -> str:
        if not self.entities:
            return "S" * units
        if self.marks_ends:
            return "S" if units == 1 else "B" + "I" * (units - 2) + "E"
        return "B" + "I" * (units - 1)

    def _parse(self, label: str) -> tuple[str, str]:
        if not self.entities:
            return "S", label
        if label == OUTSIDE:
            return OUTSIDE, ""
        if self._form and (parts := self._form.fullmatch(label)):
            return _ROLES.get(place := parts["place"].upper(), place), parts["kind"] or "ENTITY"
        return "I", label  # a run of one plain label is one span
