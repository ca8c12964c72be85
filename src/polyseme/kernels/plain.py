"""Every operation in plain PyTorch: right on any device, and the twin that each fast kernel is tested against."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from polyseme.kernels import attention, recurrence
from polyseme.kernels.attention import Scores
from polyseme.kernels.noise import Drop, draw
from polyseme.kernels.recurrence import State, Walk
from polyseme.kernels.transfer import to_device
from polyseme.packing import Ints, Layout
from polyseme.spec import Activation

Norm = nn.LayerNorm | nn.RMSNorm

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu-tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
    "identity": lambda x: x,
}


class Turns(NamedTuple):
    """The angles by which each row's pairs of channels turn, the same in every head."""

    cos: Tensor  # (rows, pairs)
    sin: Tensor
    head_width: int
    adjacent: bool  # as in `Rotation`

    def at(self, rows: Ints | None, count: int) -> "Turns":
        """Those of some rows, then of a gap up to `count`."""
        if rows is None:
            return self
        picked = to_device(np.pad(rows, (0, count - len(rows))), self.cos.device)
        return self._replace(cos=self.cos[picked], sin=self.sin[picked])


class AdamStep(NamedTuple):
    """One AdamW update, with clipping and both bias corrections folded in."""

    gradient_scale: float
    beta1: float
    beta2: float
    shrink: float  # weight decay, as a factor
    size: float
    eps: float


class Kernels:
    """Matrices stay in their modules as they were stored; activations are `(rows, width)` in `dtype`."""

    inference_tokens = 8192  # per batch
    training_tokens = 4096
    queues_work = False  # the host runs ahead of the device, and reading a value back makes it wait

    def __init__(self, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> None:
        self.device, self.dtype = torch.device(device), dtype

    @property
    def precision(self) -> str:
        return "bf16" if self.dtype == torch.bfloat16 else "fp32"

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.device)

    def round_rows(self, rows: int) -> int:
        """The row count to run instead, where multiplies keep a compiled routine for each shape."""
        return rows

    def forget(self) -> None:
        """Drop whatever was derived from the weights."""

    def multiply(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return functional.linear(x, weight.to(x.dtype), None if bias is None else bias.to(x.dtype))

    def project(self, x: Tensor, linear: nn.Linear) -> Tensor:
        return self.multiply(x, linear.weight, linear.bias)

    def project_each(self, x: Tensor, linears: Sequence[nn.Linear]) -> Sequence[Tensor]:
        """They have one shape."""
        return [self.project(x, linear) for linear in linears]

    def logits(self, x: Tensor, vocabulary: Tensor, bias: Tensor | None) -> Tensor:
        """fp32, for any number of rows. Logits may all lie near -100, where bf16's steps are a half."""
        if self.dtype == torch.float32:
            return self.multiply(functional.pad(x, (0, 0, 0, self.round_rows(len(x)) - len(x))), vocabulary, bias)[
                : len(x)
            ]
        return functional.linear(x.float(), vocabulary.float(), bias)

    def feed_forward(
        self, x: Tensor, up: nn.Linear, down: nn.Linear, activation: Activation, drop: Drop | None,
        gated: nn.Linear | None = None,
    ) -> Tensor:  # fmt: skip
        hidden = self.activated(x, up, activation)
        return self.project(self.drop(hidden * self.project(x, gated) if gated else hidden, drop), down)

    def activated(self, x: Tensor, linear: nn.Linear, activation: Activation) -> Tensor:
        return ACTIVATIONS[activation](self.project(x, linear))

    def rotate(self, x: Tensor, turns: Turns) -> Tensor:
        heads, pairs = x.unflatten(1, (-1, turns.head_width)), turns.cos.shape[1]
        axis, shape = (3, (pairs, 2)) if turns.adjacent else (2, (2, pairs))
        first, second = heads[..., : 2 * pairs].unflatten(2, shape).unbind(axis)
        cos, sin = turns.cos[:, None], turns.sin[:, None]
        turned = torch.stack([first * cos - second * sin, second * cos + first * sin], axis).flatten(2)
        return torch.cat([turned.to(x.dtype), heads[..., 2 * pairs :]], dim=2).flatten(1)

    def add_norm(self, stream: Tensor, branch: Tensor | None, norm: Norm | None, drop: Drop | None = None) -> Tensor:
        total = stream if branch is None else stream + self.drop(branch, drop)
        return total if norm is None else norm(total.float()).to(stream.dtype)

    def drop(self, x: Tensor, drop: Drop | None) -> Tensor:
        if drop is None:
            return x
        bits = draw(self.tensor(drop.keys)[:, None], torch.arange(x.shape[1], device=x.device))
        return attention.dropped(x, drop, bits)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout, scores: Scores,
        drop: Drop | None = None, slots: Ints | None = None,
    ) -> Tensor:  # fmt: skip
        return attention.attend(query, key, value, queries, keys, scores, drop, slots)

    def recur(self, walks: Sequence[Walk], counts: Ints, truncation: int = 0) -> list[tuple[Tensor, State]]:
        """Each LSTM's outputs, and the state that each sequence ends in. The walks do not depend on each other."""
        return [recurrence.walk(each, counts, truncation) for each in walks]

    def strongest_matches(self, spellings: Ints, lengths: Ints, table: Tensor, filters: Sequence[nn.Linear]) -> Tensor:
        """(words, all filters' channels): the largest value that each takes along a word.

        `spellings` is (words, longest) rows of `table`. From its length on, a word is one filler, which counts too.
        A filter takes a run of the table's rows, joined.
        """
        vectors, found = functional.embedding(self.tensor(spellings), table).to(self.dtype), []
        for each in filters:
            span = each.in_features // table.shape[1]
            runs = vectors[:, : int(lengths.max()) + span].unfold(1, span, 1).mT.flatten(2)  # the rest would repeat
            found.append(functional.linear(runs, each.weight.to(self.dtype), each.bias.to(self.dtype)).max(1).values)
        return torch.cat(found, dim=1)

    def cross_entropy(self, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        """Summed over the rows. The logits are overwritten with its slopes."""
        logs, true = logits.float().log_softmax(dim=1), targets[:, None]
        loss = -(1 - smoothing) * logs.gather(1, true).sum() - (smoothing and smoothing * logs.mean(1).sum())
        slopes = probabilities(logs).sub_(smoothing / logs.shape[1])
        logits.copy_(slopes.scatter_add_(1, true, slopes.new_full(true.shape, smoothing - 1)))
        return loss

    def squared_norm(self, *gradients: Tensor) -> Tensor:
        return torch.stack([torch.linalg.vector_norm(each, dtype=torch.float32) for each in gradients]).square().sum()

    def nesterov(self, gradient: Tensor, momentum: Tensor, direction: Tensor, scale: float, beta: float) -> None:
        """Moves the momentum, and writes to `direction` where one more such step would take it."""
        gradient = gradient.float() * scale
        direction.copy_(gradient.lerp(momentum.lerp_(gradient, 1 - beta), beta))

    def multiply_each(
        self, left: Tensor, right: Tensor, base: Tensor | None = None, beta: float = 1.0, alpha: float = 1.0
    ) -> Tensor:
        """`left @ right` for stacks of matrices. With a base, `beta * base + alpha * left @ right`."""
        return left @ right if base is None else torch.baddbmm(base, left, right, beta=beta, alpha=alpha)

    def descend(self, weight: Tensor, direction: Tensor, shrink: float, size: float) -> None:
        weight.mul_(shrink).sub_(direction, alpha=size)

    def adam(self, weight: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor, step: AdamStep) -> None:
        gradient = gradient.float() * step.gradient_scale
        mean.lerp_(gradient, 1 - step.beta1)
        variance.lerp_(gradient.square(), 1 - step.beta2)
        weight.mul_(step.shrink).addcdiv_(mean, variance.sqrt() + step.eps, value=-step.size)

    def adam_each(self, tensors: Sequence[Sequence[Tensor]], step: AdamStep, scale: Tensor | None = None) -> None:
        """`adam` for each weight, gradient, mean and variance. `scale` replaces the step's, and NaN skips it."""
        step = step if scale is None else step._replace(gradient_scale=scale.item())
        for weight, gradient, mean, variance in () if np.isnan(step.gradient_scale) else tensors:
            self.adam(weight, gradient, mean, variance, step)


def probabilities(logs: Tensor) -> Tensor:
    """In place. Smaller ones would make denormal products, which a CPU multiplies slowly."""
    return logs.clamp_min_(-50.0).exp_()
