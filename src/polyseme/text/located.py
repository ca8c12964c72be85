"""Tokens, and where each lies in the text as the user gave it."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np

from polyseme.packing import Ints, offsets
from polyseme.text.script import UNSPACED, clean

Cuts = Mapping[int, str]
"""Tokens to split in two, and the text of each one's second part."""

_MOST_MARKS = 30  # on one letter, in Unicode's stream-safe text. A longer run stays with its letter
_LEAST_CUT_SHARE = 0.02  # of a token's uses. Under it, keeping what the model knows of the token is worth more


class Located(NamedTuple):
    """Per token. A blank one is empty, and lies where the next begins. The bytes of one character each cover it."""

    ids: Ints
    starts: Ints  # code points
    ends: Ints

    @classmethod
    def of(cls, ids: Sequence[int], bounds: Sequence[tuple[int, int]]) -> "Located":
        starts, ends = zip(*bounds, strict=True) if bounds else ((), ())
        return cls(*np.array([ids, starts, ends], dtype=np.int64))

    @classmethod
    def joined(cls, texts: Sequence["Located"], shifts: Ints) -> "Located":
        """The tokens of one or more texts end to end, each text's offsets moved by its shift."""
        ids, starts, ends = map(np.concatenate, zip(*texts, strict=True))
        shifts = shifts.repeat([len(text.ids) for text in texts])
        return cls(ids, starts + shifts, ends + shifts)

    def first(self, count: int | None) -> "Located":
        return Located(*(values[:count] for values in self))

    def in_original(self, original: str) -> "Located":
        """From offsets into `clean(original)`."""
        borders = _cluster_borders(original)
        sizes = [len(clean(original[start:end])) for start, end in pairwise(borders)]
        starts = np.append(np.repeat(borders[:-1], sizes), len(original))[self.starts]
        ends = np.append(0, np.repeat(borders[1:], sizes))[self.ends]
        return Located(self.ids, starts, np.where(self.ends > self.starts, ends, starts))


def trimmed(located: Sequence[Located], texts: Sequence[str]) -> list[Located]:
    """Without the whitespace at each token's ends."""
    letters = np.frombuffer("".join(f"{text}." for text in texts).encode("utf-32-le"), "<U1")  # a stop ends each search
    shifts, counts = offsets(np.array([len(text) + 1 for text in texts])), [len(text.ids) for text in located]
    (ids, starts, ends), solid = Located.joined(located, shifts), np.flatnonzero(~np.strings.isspace(letters))
    first, after = solid.searchsorted(starts), solid.searchsorted(ends)
    starts, ends = solid[first], np.where(after > first, solid[after - 1] + 1, solid[first])
    starts, ends = starts - shifts.repeat(counts), ends - shifts.repeat(counts)
    return [Located(ids[a:b], starts[a:b], ends[a:b]) for a, b in pairwise(accumulate(counts, initial=0))]


def learn_cuts(texts: Iterable[tuple[str, Located, Sequence[int]]]) -> dict[int, str]:
    """The tokens that the spans' borders fall inside, such as `▁대전에서`, from texts with their tokens and borders.

    Only in scripts that attach one word to the next: elsewhere the model should see the ids that it always has.
    """
    uses, straddles = Counter[int](), Counter[tuple[int, str]]()
    for text, tokens, borders in texts:
        uses.update(tokens.ids.tolist())
        for border, at in zip(borders, np.searchsorted(tokens.ends, borders, side="right").tolist(), strict=True):
            if at < len(tokens.ids) and tokens.starts[at] < border:
                start, end = tokens.starts[at], tokens.ends[at]
                if UNSPACED.search(text, start, end):
                    straddles[int(tokens.ids[at]), clean(text[border:end])] += 1
    rarest_first = reversed(straddles.most_common())  # so that a token's commonest cut is the one kept
    return {token: tail for (token, tail), count in rarest_first if count >= _LEAST_CUT_SHARE * uses[token]}


def _cluster_borders(text: str) -> list[int]:
    """Between the runs of code points that `clean` changes independently of each other."""
    borders = [0]
    for are_marks, run in groupby(range(1, len(text)), lambda at: unicodedata.category(text[at])[0] == "M"):
        places = list(run)
        for at in () if are_marks and len(places) > _MOST_MARKS else places:
            # A later mark may reach over this one.
            before, after = text[borders[-1] : at], text[at : max(at + 4, are_marks * (places[-1] + 1))]
            if text[at].isascii() or clean(before + after) == clean(before) + clean(after):
                borders.append(at)
    return [*borders, len(text)]
