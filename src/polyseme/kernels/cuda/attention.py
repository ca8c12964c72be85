"""FlashAttention over packed sequences, for the calls that it can express."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from polyseme.kernels.attention import Placement, Scores
from polyseme.kernels.patterns import band_range
from polyseme.kernels.transfer import to_device
from polyseme.packing import Ints, spans
from polyseme.spec import Band

_MOST_SEQUENCES = 65_535  # they are one side of the kernel's launch grid
_NO_LIMIT = -1


class _Side(NamedTuple):
    """The queries or the keys, as the routine takes them: end to end, with no gap and no empty sequence."""

    rows: Tensor | None  # those to gather; None if they already lie so
    bounds: Tensor  # int32 (sequences + 1,)
    longest: int

    def by_head(self, x: Tensor, heads: int) -> Tensor:
        return torch.unflatten(x if self.rows is None else x.index_select(0, self.rows), 1, (heads, -1))


class Plan(NamedTuple):
    queries: _Side
    keys: _Side
    window: tuple[int, int]


def plan_for(query: Tensor, key: Tensor, placement: Placement, scores: Scores) -> Plan | None:
    """None where the plain twin has to serve."""
    if scores.bias is not None or scores.relative is not None or not isinstance(scores.pattern, Band):
        return None
    if not (query.dtype == key.dtype == torch.bfloat16 and _has_flash(query.device, query.shape[1] // scores.heads)):
        return None
    return _plan(placement, scores.pattern, len(query), len(key), query.device)


def attend(query: Tensor, key: Tensor, value: Tensor, plan: Plan, scores: Scores) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn  # it imports torch's compiler, which takes a second

    (queries, keys, window), heads = plan, scores.heads
    mixed = varlen_attn(
        queries.by_head(query, heads), keys.by_head(key, heads), keys.by_head(value, heads),
        queries.bounds, keys.bounds, queries.longest, keys.longest, scale=scores.scale, window_size=window,
    )  # fmt: skip
    assert isinstance(mixed, Tensor)
    mixed = mixed.flatten(1)
    return mixed if queries.rows is None else query.new_zeros(query.shape).index_copy(0, queries.rows, mixed)


@cache
@torch.inference_mode(False)
@torch.enable_grad()
def _has_flash(device: torch.device, head_width: int) -> bool:
    """In this build, on this GPU, forward and backward. The question is for SDPA, which would pad other widths."""
    x = torch.empty(1, 1, 8, head_width, dtype=torch.bfloat16, device=device, requires_grad=True)
    question = torch.backends.cuda.SDPAParams(x, x, x, None, 0.0, False, False)
    return head_width % 8 == 0 and torch.backends.cuda.can_use_flash_attention(question)


@lru_cache(maxsize=8)  # every layer of a pass asks for the same few
@torch.inference_mode(False)  # training may use it later
def _plan(placement: Placement, band: Band, query_rows: int, key_rows: int, device: torch.device) -> Plan | None:
    queries, keys, slots = placement.queries, placement.keys, placement.slots
    present = np.flatnonzero(queries.lengths * keys.lengths)
    if not 0 < len(present) <= _MOST_SEQUENCES:
        return None
    starts, lengths = queries.starts[present], queries.lengths[present]
    firsts, lasts = queries.positions[starts], queries.positions[starts + lengths - 1]
    first_keys, key_counts = band_range(band, firsts, lasts, keys.lengths[present])
    if band == Band() or lengths.max() == 1:  # a lone query is given only the keys that it sees
        window = _NO_LIMIT, _NO_LIMIT
    elif np.array_equal(lasts - firsts + 1, lengths) and np.array_equal(first_keys + key_counts - 1, lasts):
        # The routine knows no positions: it counts back from the last query, which it sets at the last key.
        window = _NO_LIMIT if band.before is None else band.before, _NO_LIMIT if band.after is None else band.after
    else:
        return None
    seen = spans(keys.starts[present] + first_keys, key_counts)
    return Plan(
        _side(spans(starts, lengths), lengths, query_rows, device),
        _side(seen if slots is None else slots[seen], key_counts, key_rows, device),
        window,
    )


def _side(rows: Ints, lengths: Ints, all_rows: int, device: torch.device) -> _Side:
    gathered = None if np.array_equal(rows, np.arange(all_rows)) else to_device(rows, device)
    return _Side(gathered, to_device(np.append(0, lengths.cumsum()).astype(np.int32), device), int(lengths.max()))
