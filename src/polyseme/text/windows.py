"""Overlapping windows over texts that are longer than a model's limit.

A text is five runs of tokens: opening specials, first side, separators, second side, closing specials. A single text
has no separators and no second side. Every window holds all the specials and a stretch of each side.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polyseme.packing import Encoded, Ints, offsets

SPECIALS = slice(0, None, 2)  # among a text's runs
SIDES = slice(1, None, 2)


class Stretch(NamedTuple):
    """The part of one run that a window holds, as places in the unwindowed text."""

    held: range
    owned: range  # those for which this window speaks


def share_room(sides: Ints, room: Ints | int) -> Ints:
    """How many tokens each of two sides may keep: the shorter up to half of the room, and the longer the rest."""
    shorter = np.minimum(sides.min(axis=-1), room // 2)
    first = np.where(sides[..., 0] <= sides[..., 1], shorter, room - shorter)
    return np.stack([first, room - first], axis=-1)


def windowed(whole: Encoded, runs: Ints, limit: int) -> Encoded:
    """`whole`, which has one sequence per text, with none longer than `limit`. `runs` is (texts, 5) lengths."""
    if whole.lengths.max() <= limit:
        return whole
    owners, held, places = [], [], []
    for text, length in enumerate(whole.lengths.tolist()):
        for window_held, window_places in _cover(runs[text], limit) if length > limit else [(np.arange(length),) * 2]:
            owners.append(text)
            held.append(whole.starts[text] + window_held)
            places.append(window_places)
    tokens = np.concatenate(held)
    inputs = {name: values[tokens] for name, values in whole.inputs.items()}
    return Encoded(np.array([len(window) for window in held]), np.array(owners), inputs, np.concatenate(places))


def _cover(runs: Ints, limit: int) -> list[tuple[Ints, Ints]]:
    """For each window over one text, the places that it holds, and the same with -1 where it does not own them."""
    rooms = runs.copy()
    rooms[SIDES] = share_room(runs[SIDES], limit - int(runs[SPECIALS].sum()))
    by_run = [_slide(*run) for run in zip(offsets(runs).tolist(), runs.tolist(), rooms.tolist(), strict=True)]
    count = max(map(len, by_run))
    *leading, closing = (_spread(stretches, count) for stretches in by_run)
    closing.reverse()  # the last window owns the closing specials
    return [_join(window) for window in zip(*leading, closing, strict=True)]


def _slide(start: int, length: int, room: int) -> list[Stretch]:
    """The fewest stretches of about equal size that overlap by a quarter of the room. Each owns up to mid-overlap."""
    end = start + length
    if length <= room:
        return [Stretch(range(start, end), range(start, end))]
    overlap = min(max(room // 4, 2), room - 1)
    count = -(-(length - overlap) // (room - overlap))
    starts = [start + index * (length - overlap) // count for index in range(count + 1)]
    borders = [start, *(inner + overlap // 2 for inner in starts[1:-1]), end]
    return [
        Stretch(range(first, following + overlap), range(*owned))
        for (first, following), owned in zip(pairwise(starts), pairwise(borders), strict=True)
    ]


def _spread(stretches: list[Stretch], count: int) -> list[Stretch]:
    """Repeated up to `count`, so that two long sides advance together. A repeat owns nothing."""
    chosen = [index * len(stretches) // count for index in range(count)]
    return [
        stretches[index]._replace(owned=range(0)) if index == previous else stretches[index]
        for previous, index in pairwise([-1, *chosen])
    ]


def _join(window: tuple[Stretch, ...]) -> tuple[Ints, Ints]:
    held = [np.arange(stretch.held.start, stretch.held.stop) for stretch in window]
    places = [
        np.where((stretch.owned.start <= run) & (run < stretch.owned.stop), run, -1)
        for stretch, run in zip(window, held, strict=True)
    ]
    return np.concatenate(held), np.concatenate(places)
