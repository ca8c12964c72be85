"""From gradients to new weights. All that an optimiser remembers is tensors, so a snapshot can hold it."""

import math
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from polyseme.kernels.plain import AdamStep, Kernels
from polyseme.training.ranks import Ranks
from polyseme.training.schedule import Schedule


class Weight(NamedTuple):
    values: Tensor  # this rank's own rows
    shape: torch.Size  # the whole's
    rate_factor: float
    decays: bool
    is_hidden_matrix: bool
    turn: range = range(sys.maxsize)  # the steps that train it


class Step(NamedTuple):
    number: int  # from 1
    rate: float
    gradient_scale: float  # clipping, as a factor
    device_scale: Tensor | None = None  # in its place, where the host has not seen the norm; NaN skips the step


class Optimizer(ABC):
    has_device_scale = False  # whether it heeds a step's

    def __init__(self, weights: Mapping[str, Weight], schedule: Schedule, kernels: Kernels, ranks: Ranks) -> None:
        self.weights, self.schedule, self.kernels, self.ranks = weights, schedule, kernels, ranks
        self.memory = {name: self._blank(weight) for name, weight in weights.items()}

    def state(self) -> dict[str, Tensor]:
        return {f"{kind}/{name}": tensor for name, own in self.memory.items() for kind, tensor in own.items()}

    @abstractmethod
    def apply(self, gradients: Mapping[str, Tensor], step: Step) -> None:
        """A weight with no gradient is left alone."""

    @abstractmethod
    def _blank(self, weight: Weight) -> dict[str, Tensor]:
        """What it remembers of a weight, before the first step."""

    def _rate(self, weight: Weight, step: Step) -> float:
        return step.rate * weight.rate_factor * self.schedule.taper(step.number - 1, weight.turn)

    def _shrink(self, weight: Weight, step: Step) -> float:
        """Decoupled weight decay, as a factor."""
        return 1 - self._rate(weight, step) * self.schedule.weight_decay * weight.decays

    def _rms(self, own_rows: Tensor, weight: Weight) -> Tensor:
        return (self.ranks.over_shards(own_rows.square().sum()) / weight.shape.numel()).sqrt()


class OneByOne(Optimizer):
    @torch.no_grad()
    def apply(self, gradients: Mapping[str, Tensor], step: Step) -> None:
        for name, gradient in gradients.items():
            weight = self.weights[name]
            self._update(weight, gradient, self.memory[name], step._replace(number=step.number - weight.turn.start))

    @abstractmethod
    def _update(self, weight: Weight, gradient: Tensor, memory: dict[str, Tensor], step: Step) -> None: ...


class AdamW(Optimizer):
    has_device_scale = True

    @torch.no_grad()
    def apply(self, gradients: Mapping[str, Tensor], step: Step) -> None:
        alike = defaultdict(list)
        for name, gradient in gradients.items():
            weight, memory = self.weights[name], self.memory[name]
            alike[self._folded(weight, step)].append((weight.values, gradient, memory["means"], memory["variances"]))
        for folded, tensors in alike.items():
            self.kernels.adam_each(tensors, folded, step.device_scale)

    def _blank(self, weight: Weight) -> dict[str, Tensor]:
        return _zeros(weight, "means", "variances")

    def _folded(self, weight: Weight, step: Step) -> AdamStep:
        beta1, beta2, number = self.schedule.beta1, self.schedule.beta2, step.number - weight.turn.start
        mean_bias, deviation_bias = 1 - beta1**number, math.sqrt(1 - beta2**number)
        size, eps = self._rate(weight, step) * deviation_bias / mean_bias, self.schedule.eps * deviation_bias
        return AdamStep(step.gradient_scale, beta1, beta2, self._shrink(weight, step), size, eps)


class Muon(AdamW):
    """A hidden matrix moves along its Nesterov momentum with the singular values evened out. AdamW keeps the rest."""

    has_device_scale = False
    MOMENTUM = 0.95
    ADAM_RMS = 0.2  # of AdamW's usual update. Muon's is scaled to match, so the two share a rate.
    ELEMENTS_AT_ONCE = 1 << 21

    @torch.no_grad()
    def apply(self, gradients: Mapping[str, Tensor], step: Step) -> None:
        super().apply({name: each for name, each in gradients.items() if not self.weights[name].is_hidden_matrix}, step)
        by_shape = defaultdict(list)
        for name in gradients:
            if self.weights[name].is_hidden_matrix:
                by_shape[self.weights[name].shape].append(name)
        for shape, names in by_shape.items():
            at_once = max(1, self.ELEMENTS_AT_ONCE // shape.numel())
            for first in range(0, len(names), at_once):
                self._update_alike({name: gradients[name] for name in names[first : first + at_once]}, shape, step)

    def _update_alike(self, gradients: Mapping[str, Tensor], shape: torch.Size, step: Step) -> None:
        kernels, own_rows = self.kernels, self.ranks.own_rows
        directions = torch.empty(len(gradients), *shape, dtype=kernels.dtype, device=kernels.device)
        for (name, gradient), direction in zip(gradients.items(), directions, strict=True):
            momentum = self.memory[name]["means"]
            kernels.nesterov(gradient, momentum, own_rows(direction), step.gradient_scale, self.MOMENTUM)
            self.ranks.fill_in(direction)
        for name, direction in zip(gradients, orthogonalised(directions, kernels), strict=True):
            weight = self.weights[name]
            size = self._rate(weight, step) * self.ADAM_RMS * math.sqrt(max(shape))
            kernels.descend(weight.values, own_rows(direction), self._shrink(weight, step), size)

    def _blank(self, weight: Weight) -> dict[str, Tensor]:
        return _zeros(weight, "means") if weight.is_hidden_matrix else super()._blank(weight)

    def _rate(self, weight: Weight, step: Step) -> float:
        return super()._rate(weight, step) * (1 if weight.is_hidden_matrix else self.schedule.table_rate)


def orthogonalised(matrices: Tensor, kernels: Kernels) -> Tensor:
    """(count, rows, columns), with singular values near 1: five Newton-Schulz steps of Keller Jordan's quintic."""
    multiply, is_tall = kernels.multiply_each, matrices.shape[1] > matrices.shape[2]
    x: Tensor = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(5):
        gram = multiply(x.mT, x) if is_tall else multiply(x, x.mT)  # the smaller of the two
        curve = multiply(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = multiply(x, curve, x, beta=3.4445) if is_tall else multiply(curve, x, x, beta=3.4445)
    return x


class Lamb(OneByOne):
    """Adam's direction, at a length in proportion to the matrix's own. Vectors keep Adam's length."""

    def _blank(self, weight: Weight) -> dict[str, Tensor]:
        return _zeros(weight, "means", "variances")

    def _update(self, weight: Weight, gradient: Tensor, memory: dict[str, Tensor], step: Step) -> None:
        schedule, gradient = self.schedule, gradient.float() * step.gradient_scale
        mean = memory["means"].lerp_(gradient, 1 - schedule.beta1) / (1 - schedule.beta1**step.number)
        variance = memory["variances"].lerp_(gradient.square(), 1 - schedule.beta2) / (1 - schedule.beta2**step.number)
        direction = mean / (variance.sqrt() + schedule.eps) + schedule.weight_decay * weight.decays * weight.values
        if len(weight.shape) > 1:
            own, its = self._rms(weight.values, weight), self._rms(direction, weight)
            direction *= torch.where((own > 0) & (its > 0), own / its, 1.0)
        weight.values.sub_(direction, alpha=self._rate(weight, step))


class Adafactor(OneByOne):
    """No momentum, a variance for each row and column, and steps relative to the weight's size."""

    LEAST_SQUARE, LEAST_SCALE, FORGETTING = 1e-30, 1e-3, 0.8

    def _blank(self, weight: Weight) -> dict[str, Tensor]:
        if len(weight.shape) == 1:
            return _zeros(weight, "variances")
        values = weight.values
        return {"rows": values.new_zeros(len(values), 1), "columns": values.new_zeros(1, weight.shape[1:].numel())}

    def _update(self, weight: Weight, gradient: Tensor, memory: dict[str, Tensor], step: Step) -> None:
        gradient, news = gradient.float() * step.gradient_scale, step.number**-self.FORGETTING
        squares = gradient.square() + self.LEAST_SQUARE
        if len(weight.shape) == 1:
            direction = gradient * memory["variances"].lerp_(squares, news).rsqrt()
        else:
            rows = memory["rows"].lerp_(squares.flatten(1).mean(1, keepdim=True), news)
            column_sums = self.ranks.over_shards(squares.flatten(1).sum(0, keepdim=True))
            columns = memory["columns"].lerp_(column_sums / weight.shape[0], news)
            direction = (gradient.flatten(1) * rows.rsqrt() * (columns / columns.mean()).rsqrt()).view_as(gradient)
        scale = self._rms(weight.values, weight).clamp_min(self.LEAST_SCALE)
        direction *= scale / self._rms(direction, weight).clamp_min(1)
        self.kernels.descend(weight.values, direction, self._shrink(weight, step), self._rate(weight, step))


class Adagrad(OneByOne):
    def _blank(self, weight: Weight) -> dict[str, Tensor]:
        return {"squares": torch.full_like(weight.values, self.schedule.first_square)}

    def _update(self, weight: Weight, gradient: Tensor, memory: dict[str, Tensor], step: Step) -> None:
        gradient = gradient.float() * step.gradient_scale
        direction = gradient / (memory["squares"].addcmul_(gradient, gradient).sqrt() + self.schedule.eps)
        self.kernels.descend(weight.values, direction, self._shrink(weight, step), self._rate(weight, step))


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "adamw": AdamW,
    "muon": Muon,
    "lamb": Lamb,
    "adafactor": Adafactor,
    "adagrad": Adagrad,
}


def _zeros(weight: Weight, *kinds: str) -> dict[str, Tensor]:
    return {kind: torch.zeros_like(weight.values) for kind in kinds}
