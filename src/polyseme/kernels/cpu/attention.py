"""Compiled attention: which kernel takes each sequence, and the arrays that describe its work."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from polyseme.kernels.attention import Placement, Scores
from polyseme.kernels.cpu import attention_rows, attention_tiles, launch
from polyseme.kernels.cpu.attention_tiles import SETTINGS, TILE, Plan
from polyseme.kernels.cpu.elementwise import mask_of
from polyseme.kernels.cpu.launch import Array
from polyseme.kernels.cpu.vectors import LANES
from polyseme.kernels.noise import Drop
from polyseme.kernels.patterns import band_range, limits, tile
from polyseme.packing import Ints, Layout
from polyseme.spec import Band, Blocks

_MOST_QUERIES_BY_ROW = 2  # per sequence; with more, copying a head's keys out pays for itself
_NO_SLOTS, _NO_BIAS = np.zeros(0, np.int64), np.zeros((0, 0), np.float32)


def applies(query: Tensor, scores: Scores) -> bool:
    return scores.relative is None and query.shape[1] % (scores.heads * LANES) == 0


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    queries: Layout,
    keys: Layout,
    scores: Scores,
    drop: Drop | None = None,
    slots: Ints | None = None,
) -> Tensor:
    """As its plain twin, except that `slots` is for inference only: no gradient flows through it."""
    training = torch.is_grad_enabled() and slots is None
    work = _work(Placement(queries, keys), scores.pattern, scores.seed, by_row=not training and drop is None)
    inputs = _readable(key), _readable(value), query.contiguous(), _NO_BIAS if scores.bias is None else scores.bias
    if training:
        return launch.applied(_Attend, *inputs, work, scores, drop)
    return _forward(*inputs, work, scores, drop, _NO_SLOTS if slots is None else slots)


class _Work(NamedTuple):
    plan: Plan | None  # for the kernels that take tiles
    jobs: Array  # for the one that takes a query at a time
    keys_read: int  # by those jobs
    filled: int | None  # the query rows that they write, if those are the first ones


@lru_cache(maxsize=8)  # every layer of a pass asks for the same few
def _work(placement: Placement, pattern: Band | Blocks, seed: int | None, by_row: bool) -> _Work:
    queries, keys = placement.queries, placement.keys
    lengths = queries.lengths * (keys.lengths > 0)
    few = lengths * (lengths <= (_MOST_QUERIES_BY_ROW if by_row and isinstance(pattern, Band) else 0))
    jobs = _jobs(replace(queries, lengths=few), keys, pattern) if few.any() else _NO_SLOTS
    plan = _plan(replace(queries, lengths=lengths - few), keys, pattern, seed) if (lengths > few).any() else None
    return _Work(plan, jobs, int(few @ keys.lengths), _leading(queries.starts, lengths))


def _jobs(queries: Layout, keys: Layout, pattern: Band | Blocks) -> Array:
    rows, sequences = queries.token_rows(), np.repeat(np.arange(len(queries)), queries.lengths)
    positions = queries.positions[rows]
    first, count = band_range(pattern, positions, positions, keys.lengths[sequences])
    return np.stack([rows, positions, keys.starts[sequences] + first, first, count], axis=1)


def _plan(queries: Layout, keys: Layout, pattern: Band | Blocks, seed: int | None) -> Plan:
    tiles = tile(queries, keys, pattern, seed, LANES)
    present = np.flatnonzero(queries.lengths)
    first, stop = (np.searchsorted(tiles.sequences, present, side) for side in ("left", "right"))
    sequences = np.stack([first, stop, keys.starts[present], keys.lengths[present]], axis=1)
    costs = np.append(0, np.cumsum(tiles.widths + LANES))  # setting a tile up costs about as much as that many keys
    positions = np.append(queries.positions, [0] * LANES).astype(np.float32)
    records = np.empty(len(tiles.heights), TILE)
    records["first_row"], records["height"] = tiles.first_rows, tiles.heights
    records["boost"], records["droppable"] = tiles.boosts, tiles.droppable
    return Plan(records, tiles.ranges, costs, sequences, positions, int(keys.lengths[present].max()))


def _forward(
    key: Tensor, value: Tensor, query: Tensor, bias: Tensor | Array, work: _Work, scores: Scores, drop: Drop | None,
    slots: Ints,
) -> Tensor:  # fmt: skip
    output = _zero_in_gaps(query, work.filled)
    if work.plan:
        attention_tiles.forward(key, value, query, bias, output, slots, *_arguments(work.plan, scores, drop))
    if len(work.jobs):
        arguments = key, value, query, bias, output, slots, work.jobs, scores.heads, float(scores.scale)
        attention_rows.forward(*arguments, work=work.keys_read * query.shape[1])
    return output


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, key: Tensor, value: Tensor, query: Tensor, bias: Tensor | Array, work: _Work, scores: Scores,
        drop: Drop | None,
    ) -> Tensor:  # fmt: skip
        context.save_for_backward(key, value, query)
        context.others = bias, work, scores, drop
        return _forward(key, value, query, bias, work, scores, drop, _NO_SLOTS)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (key, value, query), (bias, work, scores, drop) = context.saved_tensors, context.others
        plan, parts, head_width = work.plan, launch.most_parts(), query.shape[1] // scores.heads
        filled = _leading(*plan.sequences[:, 2:].T) if plan else 0
        gradients = _zero_in_gaps(key, filled), _zero_in_gaps(value, filled), _zero_in_gaps(query, work.filled)
        to_bias = torch.zeros(parts, *bias.shape)
        if plan:
            extras, extra_items = torch.empty(parts, 2, plan.longest, head_width), np.full(parts, -1)
            attention_tiles.backward(
                key, value, query, bias, gradient.contiguous(), *gradients, to_bias, extras, extra_items, _NO_SLOTS,
                *_arguments(plan, scores, drop),
            )  # fmt: skip
            for part in np.flatnonzero(extra_items >= 0):
                sequence, head = divmod(extra_items[part], scores.heads)
                first, count = plan.sequences[sequence, 2:]
                for total, extra in zip(gradients[:2], extras[part], strict=True):
                    total.unflatten(1, (scores.heads, -1))[first : first + count, head] += extra[:count]
        return *gradients, to_bias.sum(0) if len(bias) else None, None, None, None


def _arguments(plan: Plan, scores: Scores, drop: Drop | None) -> tuple[Any, ...]:
    """The last ones of both kernels that take tiles."""
    drop_keys, threshold, gain = mask_of(drop)
    settings = scores.heads, *limits(scores.pattern), plan.longest, threshold, gain, scores.scale
    return *plan[:-1], drop_keys, np.array([settings], SETTINGS)


def _readable(rows: Tensor) -> Tensor:
    """Rows may lie at any distance from each other, so a view of a cache is not copied."""
    return rows if rows.stride(1) == 1 else rows.contiguous()


def _leading(starts: Ints, lengths: Ints) -> int | None:
    """The number of rows in these runs, if no gap comes before any of them."""
    filled = int(lengths.sum())
    return filled if ((starts + lengths) * (lengths > 0)).max(initial=0) == filled else None


def _zero_in_gaps(like: Tensor, filled: int | None) -> Tensor:
    """Its first `filled` rows are left unset."""
    if filled is None:
        return like.new_zeros(like.shape)
    tensor = torch.empty_like(like, memory_format=torch.contiguous_format)
    if filled < like.shape[0]:
        tensor[filled:] = 0
    return tensor
