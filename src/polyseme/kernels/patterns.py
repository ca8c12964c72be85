"""An attention pattern as data: runs of queries, each with the few ranges of keys that it has to score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.kernels.noise import WORD, draw
from polyseme.packing import Ints, Layout, spans
from polyseme.spec import Band, Blocks

_UNLIMITED = 1 << 30


class Tiles(NamedTuple):
    """In order of rows. A band's tile takes every key that any of its queries sees, so its corners need a mask."""

    sequences: Ints
    first_rows: Ints
    heights: Ints  # queries
    ranges: Ints  # (tiles, ranges, 2): the first key's position and the number of keys, which may be 0
    boosts: NDArray[np.float32]  # added to the first range's scores: the log of the number of times it counts
    droppable: NDArray[np.bool_]  # sparse sequences have no dropout

    @property
    def widths(self) -> Ints:
        """Keys per tile."""
        return np.asarray(self.ranges[:, :, 1].sum(1))

    def take(self, chosen: Ints | NDArray[np.bool_]) -> "Tiles":
        return Tiles._make(field[chosen] for field in self)


def limits(pattern: Band | Blocks) -> tuple[int, int]:
    """How far before its own position a query may look, and how far after."""
    before, after = (pattern.before, pattern.after) if isinstance(pattern, Band) else (None, None)
    return _UNLIMITED if before is None else before, _UNLIMITED if after is None else after


def band_range(pattern: Band | Blocks, firsts: Ints, lasts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """The first key that queries from `firsts` to `lasts` see among `lengths` keys, and how many they see."""
    before, after = limits(pattern)
    low = np.maximum(firsts - before, 0)
    return low, np.minimum(lasts + after + 1, lengths) - low


def tile(queries: Layout, keys: Layout, pattern: Band | Blocks, seed: int | None, height: int) -> Tiles:
    """Tiles of at most `height` queries. Queries with no keys are in none."""
    rows, sequences = queries.token_rows(), np.repeat(np.arange(len(queries)), queries.lengths)
    positions = queries.positions[rows]
    if isinstance(pattern, Blocks):
        sparse = keys.lengths > (5 + 2 * pattern.random) * pattern.size  # up to there, the pattern would save little
        stretches = positions // pattern.size * sparse[sequences]
    else:
        sparse = np.zeros(len(keys), bool)
        stretches = positions // (_UNLIMITED if pattern.before is None else height)
    firsts, heights = _cut(sequences * _UNLIMITED + stretches, height)
    sequences = sequences[firsts]
    lengths, is_sparse = keys.lengths[sequences], sparse[sequences]

    ranges = np.stack(band_range(pattern, positions[firsts], positions[firsts + heights - 1], lengths), axis=1)[:, None]
    boosts = np.zeros(len(firsts), np.float32)
    if isinstance(pattern, Blocks) and is_sparse.any():
        blocks = stretches[firsts]
        inner = is_sparse & (blocks > 0) & (blocks < (lengths - 1) // pattern.size)
        salts = None if seed is None else draw(seed & WORD, queries.identities[sequences[inner]])
        inner_ranges = _block_ranges(blocks[inner], lengths[inner], pattern, salts)
        ranges = np.pad(ranges, ((0, 0), (0, inner_ranges.shape[1] - 1), (0, 0)))
        ranges[inner] = inner_ranges
        if seed is None:  # every random block is the first
            boosts[inner] = np.log(1 + pattern.random)
    tiles = Tiles(sequences, rows[firsts], heights, ranges, boosts, ~is_sparse)
    return tiles.take(tiles.widths > 0)


def _cut(groups: Ints, height: int) -> tuple[Ints, Ints]:
    """The starts and lengths of runs of equal values, none longer than `height`."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    ranks = spans(np.zeros_like(starts), np.diff(starts, append=len(groups)))
    firsts = np.flatnonzero(ranks % height == 0)
    return firsts, np.diff(firsts, append=len(groups))


def _block_ranges(blocks: Ints, lengths: Ints, pattern: Blocks, salts: Ints | None) -> Ints:
    """For blocks that are neither first nor last: the first, their neighbourhood, the last, and any random ones."""
    last = (lengths - 1) // pattern.size
    near = np.maximum(blocks - 1, 1)
    near_count = np.minimum(blocks + 2, last) - near
    starts, counts = [np.zeros_like(blocks), near, last], [np.ones_like(blocks), near_count, np.ones_like(blocks)]
    if salts is not None:
        for pick in _distinct(draw(salts, blocks), last - 1 - near_count, pattern.random):
            starts.append(1 + pick + near_count * (1 + pick >= near))  # steps over the neighbourhood
            counts.append(np.ones_like(blocks))
    first_keys = np.stack(starts, axis=1) * pattern.size
    key_counts = np.minimum(np.stack(counts, axis=1) * pattern.size, lengths[:, None] - first_keys)
    return np.stack([first_keys, key_counts], axis=2)


def _distinct(salts: Ints, choices: Ints, count: int) -> list[Ints]:
    """For each salt, `count` different numbers below its `choices`."""
    picks: list[Ints] = []
    for turn in range(count):
        pick = draw(salts, turn) % (choices - turn)
        for taken in np.sort(picks, axis=0):
            pick += pick >= taken
        picks.append(pick)
    return picks
