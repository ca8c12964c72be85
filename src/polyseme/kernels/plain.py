"""Every operation in plain PyTorch: right on any device, and the twin that each fast kernel is tested against."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from polyseme.kernels.noise import Drop, draw
from polyseme.packing import Ints, Layout
from polyseme.spec import Activation

Norm = nn.LayerNorm | nn.RMSNorm

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu-tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}


@dataclass(frozen=True)
class Scores:
    """How queries and keys become attention scores."""

    heads: int
    scale: float
    causal: bool = False
    bias: Callable[[Tensor], Tensor] | None = None  # key position - query position (...) -> (..., heads)


class AdamStep(NamedTuple):
    """One AdamW update, with clipping and both bias corrections folded in."""

    gradient_scale: float
    beta1: float
    beta2: float
    shrink: float  # weight decay, as a factor
    size: float
    eps: float


class Kernels:
    """Weights stay fp32 in their modules; activations are `(rows, width)` in `dtype`."""

    inference_tokens = 8192  # per batch
    training_tokens = 4096

    def __init__(self, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> None:
        self.device, self.dtype = torch.device(device), dtype

    @property
    def precision(self) -> str:
        return "bf16" if self.dtype == torch.bfloat16 else "fp32"

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def round_rows(self, rows: int) -> int:
        """The row count to run instead, where multiplies keep a compiled routine for each shape."""
        return rows

    def forget(self) -> None:
        """Drop whatever was derived from the weights."""

    def project(self, x: Tensor, linear: nn.Linear) -> Tensor:
        bias = None if linear.bias is None else linear.bias.to(x.dtype)
        return functional.linear(x, linear.weight.to(x.dtype), bias)

    def feed_forward(
        self, x: Tensor, up: nn.Linear, down: nn.Linear, activation: Activation, drop: Drop | None
    ) -> Tensor:
        """An `up` twice as wide as `down` is gated: its first half, activated, multiplies its second."""
        hidden, *linear_half = self.project(x, up).split(down.in_features, dim=1)
        hidden = ACTIVATIONS[activation](hidden)
        return self.project(self.drop(hidden * linear_half[0] if linear_half else hidden, drop), down)

    def add_norm(self, stream: Tensor, branch: Tensor | None, norm: Norm | None, drop: Drop | None = None) -> Tensor:
        total = stream if branch is None else stream + self.drop(branch, drop)
        return total if norm is None else norm(total.float()).to(stream.dtype)

    def drop(self, x: Tensor, drop: Drop | None) -> Tensor:
        if drop is None:
            return x
        return _dropped(x, drop, self.tensor(drop.keys)[:, None], torch.arange(x.shape[1], device=x.device))

    def attend(
        self, query: Tensor, key_value: Tensor, queries: Layout, keys: Layout, scores: Scores, drop: Drop | None
    ) -> Tensor:
        """`query` is (query rows, width), `key_value` is (key rows, 2 * width). Gaps come back as zeros."""
        output = torch.zeros_like(query)
        for sequences in _similar_lengths(queries, keys):
            query_rows, is_query = _grid(queries, sequences)
            key_rows, is_key = _grid(keys, sequences)
            # Each is (sequences, heads, longest, head width).
            q = query[self.tensor(query_rows)].unflatten(2, (scores.heads, -1)).transpose(1, 2)
            k, v = key_value[self.tensor(key_rows)].unflatten(2, (2, scores.heads, -1)).permute(2, 0, 3, 1, 4)
            mask = self._score_mask(queries.positions[query_rows], keys.positions[key_rows], is_key, scores).to(q.dtype)
            if drop is None:
                mixed = functional.scaled_dot_product_attention(q, k, v, mask, scale=scores.scale)
            else:
                weights = (q @ k.mT * scores.scale + mask).softmax(-1)
                channels = self.tensor(np.arange(k.shape[2] * scores.heads).reshape(-1, 1, scores.heads).T)
                mixed = _dropped(weights, drop, self.tensor(drop.keys[query_rows])[:, None, :, None], channels) @ v
            mixed = mixed.transpose(1, 2).flatten(2).flatten(0, 1)
            output[self.tensor(query_rows[is_query])] = mixed[self.tensor(np.flatnonzero(is_query))]
        return output

    def _score_mask(self, query_positions: Ints, key_positions: Ints, is_key: np.ndarray, scores: Scores) -> Tensor:
        """What is added to the scores: broadcasts to (sequences, heads, queries, keys)."""
        mask = torch.where(self.tensor(is_key), 0.0, -torch.inf)[:, None, None, :]
        if scores.causal or scores.bias:
            distance = self.tensor(key_positions)[:, None, :] - self.tensor(query_positions)[:, :, None]
            if scores.causal:
                mask = torch.where(distance[:, None] > 0, -torch.inf, mask)
            if scores.bias:
                mask = mask + scores.bias(distance).permute(0, 3, 1, 2)
        return mask

    def squared_norm(self, gradient: Tensor) -> Tensor:
        return torch.linalg.vector_norm(gradient, dtype=torch.float32).square()  # type: ignore[no-any-return]

    def adam(self, weight: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor, step: AdamStep) -> None:
        gradient = gradient.float() * step.gradient_scale
        mean.lerp_(gradient, 1 - step.beta1)
        variance.lerp_(gradient.square(), 1 - step.beta2)
        weight.mul_(step.shrink).addcdiv_(mean, variance.sqrt() + step.eps, value=-step.size)


def _dropped(x: Tensor, drop: Drop, keys: Tensor, channels: Tensor) -> Tensor:
    return torch.where(draw(keys, channels) < drop.threshold, 0.0, x * drop.gain)


def _similar_lengths(queries: Layout, keys: Layout) -> Iterator[Ints]:
    """Sequences whose key counts lie within a factor of two, so that a grid of them wastes little."""
    octaves = np.where(queries.lengths > 0, np.frexp(keys.lengths)[1], 0)
    for octave in np.unique(octaves[octaves > 0]):
        yield np.flatnonzero(octaves == octave)


def _grid(layout: Layout, sequences: Ints) -> tuple[Ints, np.ndarray]:
    """Rows as (sequences, longest), where a short sequence repeats its first, and which of them are real."""
    steps = np.arange(layout.lengths[sequences].max())
    real = steps < layout.lengths[sequences, None]
    return layout.starts[sequences, None] + steps * real, real
