"""From each text's own ids to sequences: cut if the user asked, put in a template, and covered by windows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from polyseme.errors import OptionError
from polyseme.packing import Encoded, Inputs, Ints, offsets, spans
from polyseme.text.template import Template
from polyseme.text.windows import SIDES, share_room, windowed

Sides = Sequence[Ints | list[int]]  # the ids of one text, or of each of a pair
MakeInputs = Callable[[Ints, Ints], Inputs]  # from ids and segments


def assembled(
    texts: Sequence[Sides], template: Template, filler: int, inputs: MakeInputs, max_length: int | None, limit: int
) -> tuple[Encoded, Ints]:
    """And the (texts, 5) runs that `windows` describes. `filler` stands for a text that would have no token at all."""
    if len(texts) == 1 and (alone := _alone(texts[0], template, inputs, min(limit, max_length or limit))):
        return alone
    paired = np.array([len(text) - 1 for text in texts])
    specials = template.specials(paired)
    tokens, lengths = _laid_out(texts, paired, specials, filler)
    rooms = lengths if max_length is None else _rooms(lengths, paired, specials, max_length)
    kept = np.minimum(lengths, rooms)
    ids, segments, runs = template.fill(paired, tokens, offsets(lengths.ravel()).reshape(lengths.shape), kept)
    totals = runs.sum(axis=1)
    whole = Encoded(totals, np.arange(len(texts)), inputs(ids, segments), spans(np.zeros_like(totals), totals))
    return replace(windowed(whole, runs, limit), cut=int((kept < lengths).any(axis=1).sum())), runs


def _alone(sides: Sides, template: Template, inputs: MakeInputs, room: int) -> tuple[Encoded, Ints] | None:
    """`assembled` in few array operations, for one text that needs no filler, cut or windows."""
    first, second = np.asarray(sides[0], np.int64), np.asarray(sides[1], np.int64) if len(sides) > 1 else None
    ids, segments, _ = template.wrap(first, second)
    if not all(map(len, sides)) or len(ids) > room:
        return None
    runs = template.runs[len(sides) - 1 : len(sides)].copy()
    runs[0, SIDES] = len(first), 0 if second is None else len(second)
    return Encoded(np.array([len(ids)]), np.arange(1), inputs(ids, segments), np.arange(len(ids))), runs


def _laid_out(texts: Sequence[Sides], paired: Ints, specials: Ints, filler: int) -> tuple[Ints, Ints]:
    """The ids of all sides end to end, without special tokens, and their (texts, 2) lengths."""
    ids = [side for text in texts for side in text]
    lengths = np.zeros((len(texts), 2), dtype=np.int64)
    lengths[np.arange(2) <= paired[:, None]] = list(map(len, ids))
    tokens = np.fromiter(chain.from_iterable(ids), np.int64, count=lengths.sum())
    totals = lengths.sum(axis=1)
    if (empty := totals + specials == 0).any():  # a model needs something to read
        tokens, lengths[empty, 0] = np.insert(tokens, offsets(totals)[empty], filler), 1
    return tokens, lengths


def require_room(max_length: int, least: int) -> None:
    if max_length < least:
        raise OptionError(f"--max-length {max_length} leaves no room beside the special tokens. Use {least} or more.")


def _rooms(lengths: Ints, paired: Ints, specials: Ints, max_length: int) -> Ints:
    require_room(max_length, int((specials + paired + 1).max()))
    return share_room(lengths, max_length - specials)
