"""Attention in plain PyTorch, for any device. Tiles of like size are padded into a grid and run together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from polyseme.kernels.noise import Drop, draw
from polyseme.kernels.patterns import Tiles, limits, tile
from polyseme.kernels.transfer import to_device
from polyseme.packing import Ints, Layout, spans
from polyseme.spec import Band, Blocks

_MOST_SCORES = 1 << 24  # in one grid, unless a single tile has more

Draw = Callable[[Tensor, Tensor], Tensor]  # `noise.draw`, or a faster form of it


class Relative(NamedTuple):
    """A vector for each distance, which queries and keys are scored against before `scale`."""

    rows: Tensor  # long (2 * reach + 1,): the table's row, by clamp(key position - query position) + reach
    keys: Tensor | None  # (table rows, width): adds query . keys[row]
    queries: Tensor | None  # (table rows, width): adds key . queries[row]


@dataclass(frozen=True)
class Scores:
    """How queries and keys become attention scores."""

    heads: int
    scale: float
    pattern: Band | Blocks = field(default_factory=Band)
    bias: Tensor | None = None  # fp32 (2 * reach + 1, heads), indexed as `Relative.rows` is; added after `scale`
    relative: Relative | None = None
    seed: int | None = None  # draws the random blocks in training; without one, each of them is the first block


@dataclass(frozen=True, eq=False)
class Placement:
    """A cache's key for what the layers of a pass share. Its parts compare by identity, and it keeps them alive."""

    queries: Layout
    keys: Layout
    slots: Ints | None = None

    def __hash__(self) -> int:
        return id(self.queries)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Placement):
            return NotImplemented
        return self.queries is other.queries and self.keys is other.keys and self.slots is other.slots


class _Grid(NamedTuple):
    """Tiles padded to one size. Padding repeats a tile's first query or key, so no other row is ever read."""

    droppable: bool
    query_rows: Tensor  # (tiles, queries)
    query_positions: Tensor
    real_places: Tensor  # among the flattened queries, those that are not padding
    real_rows: Tensor
    key_rows: Tensor  # (tiles, keys)
    key_positions: Tensor
    key_offsets: Tensor  # on the scores: a boost, or -inf for padding


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    queries: Layout,
    keys: Layout,
    scores: Scores,
    drop: Drop | None = None,
    slots: Ints | None = None,
    draw: Draw = draw,
) -> Tensor:
    """Each tensor is (rows, width), and gaps come back as zeros.

    A sequence's keys have the positions from 0 on. Key `j` of sequence `s` is row `keys.starts[s] + j`, or the row
    that `slots` holds there.
    """
    output, heads, device = torch.zeros_like(query), scores.heads, query.device
    seed = scores.seed if isinstance(scores.pattern, Blocks) else None  # each layer has its own, and a band needs none
    drop_keys = None if drop is None else to_device(drop.keys, device)
    for grid in _grids(Placement(queries, keys, slots), scores.pattern, seed, heads, device):
        q = _by_head(query, grid.query_rows, heads)
        k, v = _by_head(key, grid.key_rows, heads), _by_head(value, grid.key_rows, heads)
        added = _added_to_scores(q, k, grid, scores)
        if drop and drop_keys is not None and grid.droppable:
            weights = (q @ k.mT * scores.scale + added).softmax(-1)
            channels = grid.key_positions[:, None] * heads + torch.arange(heads, device=device)[:, None]
            bits = draw(drop_keys[grid.query_rows][:, None, :, None], channels[:, :, None])
            mixed = dropped(weights, drop, bits).to(v.dtype) @ v
        else:
            mask = added.to(q.dtype).contiguous()  # as the fused forms need it
            mixed = functional.scaled_dot_product_attention(q, k, v, mask, scale=scores.scale)
        output[grid.real_rows] = mixed.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, grid.real_places)
    return output


def dropped(x: Tensor, drop: Drop, bits: Tensor) -> Tensor:
    """`bits` are each unit's draw."""
    return torch.where(bits < drop.threshold, 0.0, x * drop.gain)


@lru_cache(maxsize=8)  # every layer of a pass asks for the same few
@torch.inference_mode(False)  # training may use them later
def _grids(
    placement: Placement, pattern: Band | Blocks, seed: int | None, heads: int, device: torch.device
) -> list[_Grid]:
    tiles = tile(placement.queries, placement.keys, pattern, seed, _height(pattern))
    return [_grid(alike, placement, device) for alike in _alike(tiles, heads)]


def _height(pattern: Band | Blocks) -> int:
    """Each tile takes a copy of its keys, so tiles are as tall as they can be without scoring much in vain."""
    if isinstance(pattern, Band) and pattern.before is not None:
        return 64
    return 256 if isinstance(pattern, Band) and pattern.after is not None else 1024


def _alike(tiles: Tiles, heads: int) -> Iterator[Tiles]:
    """Tiles whose sizes lie within a factor of two, so that a grid of them wastes little."""
    widths = tiles.widths
    octaves = np.frexp(np.maximum([tiles.heights, widths], 32) - 1)[1]  # below that, another grid costs more
    kinds = (octaves[0] * 64 + octaves[1]) * 2 + tiles.droppable
    for kind in np.unique(kinds):
        chosen = np.flatnonzero(kinds == kind)
        step = max(1, _MOST_SCORES // int(heads * tiles.heights[chosen].max() * widths[chosen].max()))
        for start in range(0, len(chosen), step):
            yield tiles.take(chosen[start : start + step])


def _grid(tiles: Tiles, placement: Placement, device: torch.device) -> _Grid:
    queries, keys, slots = placement.queries, placement.keys, placement.slots
    query_steps, key_steps = np.arange(tiles.heights.max()), np.arange(tiles.widths.max())
    is_query, is_key = query_steps < tiles.heights[:, None], key_steps < tiles.widths[:, None]
    query_rows = tiles.first_rows[:, None] + query_steps * is_query
    key_positions = np.repeat(tiles.ranges[:, :1, 0], len(key_steps), axis=1)
    key_positions[is_key] = spans(*tiles.ranges.reshape(-1, 2).T)
    key_rows = keys.starts[tiles.sequences, None] + key_positions
    key_rows = key_rows if slots is None else slots[key_rows]
    offsets = np.where(is_key, tiles.boosts[:, None] * (key_steps < tiles.ranges[:, :1, 1]), np.float32(-np.inf))
    of_queries = query_rows, queries.positions[query_rows], np.flatnonzero(is_query), query_rows[is_query]
    arrays = *of_queries, key_rows, key_positions, offsets
    return _Grid(bool(tiles.droppable[0]), *(to_device(array, device) for array in arrays))


def _by_head(x: Tensor, rows: Tensor, heads: int) -> Tensor:
    """(tiles, heads, queries or keys, head width)."""
    return x.index_select(0, rows.flatten()).view(*rows.shape, heads, -1).transpose(1, 2)


def _added_to_scores(q: Tensor, k: Tensor, grid: _Grid, scores: Scores) -> Tensor:
    """In fp32, after `scale`. It broadcasts to (tiles, heads, queries, keys)."""
    added = grid.key_offsets[:, None, None]
    banded = isinstance(scores.pattern, Band) and scores.pattern != Band()
    if not banded and scores.bias is None and scores.relative is None:
        return added
    distances = grid.key_positions[:, None, None] - grid.query_positions[:, None, :, None]
    if banded:
        before, after = limits(scores.pattern)
        added = torch.where((distances < -before) | (distances > after), -torch.inf, added)
    if scores.bias is not None:
        added = added + _by_distance(scores.bias, distances[:, 0]).permute(0, 3, 1, 2)
    if scores.relative is not None:
        added = added + _relative_scores(q, k, distances, scores.relative, scores.scale)
    return added


def _by_distance(table: Tensor, distances: Tensor) -> Tensor:
    reach = len(table) // 2
    rows = distances.clamp(-reach, reach) + reach
    return table.index_select(0, rows.flatten()).view(rows.shape + table.shape[1:])


def _relative_scores(q: Tensor, k: Tensor, distances: Tensor, relative: Relative, scale: float) -> Tensor | int:
    rows = _by_distance(relative.rows, distances)
    # Short texts reach a small part of the tables. Another device would have to be waited for, to learn which.
    first, last = map(int, rows.aminmax()) if rows.is_cpu else (0, None)
    rows = (rows - first).expand(-1, q.shape[1], -1, -1)

    def reached(table: Tensor) -> Tensor:  # (heads, rows, head width)
        return (
            (table[first : None if last is None else last + 1] * scale)
            .to(q.dtype)
            .view(-1, q.shape[1], q.shape[3])
            .transpose(0, 1)
        )

    terms = []
    if relative.keys is not None:
        terms.append(torch.einsum("thqc,hrc->thqr", q, reached(relative.keys)).gather(3, rows))
    if relative.queries is not None:
        terms.append(torch.einsum("thkc,hrc->thkr", k, reached(relative.queries)).gather(3, rows.mT).mT)
    return sum(terms)
