"""What gets a tag: a word by its first piece, or each piece by itself."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.packing import Ints, offsets
from polyseme.text.located import Cuts, Located
from polyseme.text.script import UNSPACED
from polyseme.text.tokenizer import Tokenizer

_APART = 1 << 32  # code points between the starts of texts, while they are handled as one


class Units(NamedTuple):
    """Those of one or more texts, end to end."""

    ids: list[Ints]  # per text: all of its tokens
    owners: Ints  # per unit: its text
    tokens: Ints  # per unit: the one of its text's that speaks for it
    bounds: Ints  # (units, 2) code points

    @property
    def counts(self) -> Ints:
        return np.bincount(self.owners, minlength=len(self.ids))


def piece_units(tokenizer: Tokenizer, texts: Sequence[str], cuts: Cuts) -> Units:
    located = tokenizer.locate(texts, cuts)
    tokens = Located.joined(located, _APART * np.arange(len(texts)))
    return _by_text(located, *_gathered(tokens, _opens_piece(tokens)))


def word_units(
    tokenizer: Tokenizer, texts: Sequence[str], words: Sequence[Ints], *, opens_unspaced: bool, blanks_lead: bool
) -> Units:
    """The model reads the (words, 2) `words` with a space between each, so running text gets a file's ids.

    With `opens_unspaced`, a Korean word is tagged piece by piece. With `blanks_lead`, a lone `▁` counts as the first
    piece of the word after it.
    """
    spelled = [[text[start:end] for start, end in bounds.tolist()] for text, bounds in zip(texts, words, strict=True)]
    located = tokenizer.locate(list(map(" ".join, spelled)))
    counts = np.array(list(map(len, words)))
    bounds = np.concatenate(words) + (_APART * np.arange(len(texts))).repeat(counts)[:, None]
    spaced_starts = np.append(0, (bounds[:, 1] - bounds[:, 0] + 1).cumsum())  # with a space between texts too
    spaced = Located.joined(located, spaced_starts[offsets(counts)])
    word_of = spaced_starts.searchsorted(spaced.starts, side="right") - 1
    shifts = (bounds[:, 0] - spaced_starts[:-1])[word_of]
    tokens = Located(spaced.ids, spaced.starts + shifts, np.minimum(spaced.ends + shifts, bounds[word_of, 1]))
    unspaced = [not word.isascii() and bool(UNSPACED.search(word)) for word in chain.from_iterable(spelled)]
    is_open = np.array(unspaced, dtype=bool)[word_of] & opens_unspaced
    able = np.flatnonzero((tokens.ends > tokens.starts) | blanks_lead & ~is_open)
    opens = _opens_piece(tokens) & is_open
    opens[able[np.diff(word_of[able], prepend=-1) > 0]] = True
    firsts, found = _gathered(tokens, opens)
    whole = ~is_open[firsts]
    found[whole] = bounds[word_of[firsts[whole]]]  # with any characters that the tokenizer drops
    return _by_text(located, firsts, found)


def _opens_piece(tokens: Located) -> NDArray[np.bool_]:
    """Not a blank, nor the later bytes of a character."""
    reached = np.maximum.accumulate(np.append(0, tokens.ends))[:-1]
    return (tokens.ends > tokens.starts) & (tokens.starts >= reached)


def _gathered(tokens: Located, opens: NDArray[np.bool_]) -> tuple[Ints, Ints]:
    """Each unit's first token, and its bounds."""
    firsts = np.flatnonzero(opens)
    ends = np.maximum.reduceat(np.where(tokens.ends > tokens.starts, tokens.ends, 0), firsts)
    return firsts, np.stack([tokens.starts[firsts], ends], axis=1)


def _by_text(located: Sequence[Located], firsts: Ints, bounds: Ints) -> Units:
    ids, owners = [text.ids for text in located], bounds[:, 0] // _APART
    return Units(ids, owners, firsts - offsets(np.array(list(map(len, ids))))[owners], bounds % _APART)
