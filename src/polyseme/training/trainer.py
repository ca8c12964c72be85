"""One step of training: gradients over batches and ranks, clipping, AdamW."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, distributed

from polyseme.kernels.noise import Noise
from polyseme.kernels.plain import AdamStep, Kernels
from polyseme.layers.run import Run
from polyseme.training.objective import Objective
from polyseme.training.schedule import Schedule

BETA1, BETA2, EPS = 0.9, 0.999, 1e-8
WEIGHT_DECAY = 0.01  # for the matrices of linear layers
LARGEST_NORM = 1.0


class Trainer:
    """With `across_ranks`, every process of torch's default group takes a share of each step."""

    def __init__(self, objective: Objective, schedule: Schedule, kernels: Kernels, across_ranks: bool = False) -> None:
        self.objective, self.schedule, self.kernels = objective, schedule, kernels
        self.rank, self.ranks = (distributed.get_rank(), distributed.get_world_size()) if across_ranks else (0, 1)
        self.weights = {name: weight for name, weight in objective.named_parameters() if weight.requires_grad}
        self.means = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.variances = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.step = 0

    def advance(self) -> float:
        """Returns the step's loss. If that or a gradient is not finite, nothing changes and the result is NaN."""
        try:
            with torch.enable_grad():
                loss = self._accumulate_gradients()
            gradients = {name: weight.grad for name, weight in self.weights.items() if weight.grad is not None}
            norm = math.sqrt(sum(map(self.kernels.squared_norm, gradients.values())))
            if not math.isfinite(loss + norm):
                return math.nan
            self._update(gradients, LARGEST_NORM / max(norm, LARGEST_NORM))
            return loss
        finally:
            for weight in self.weights.values():
                weight.grad, weight.grad_dtype = None, weight.dtype

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a resumed run needs, beside `step`."""
        groups: Mapping[str, Mapping[str, Tensor]] = {
            "weights": self.weights,
            "means": self.means,
            "variances": self.variances,
        }
        return {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}

    def _accumulate_gradients(self) -> float:
        examples = self.schedule.examples(self.step, self.objective.examples)
        counts = self.objective.counts(examples)
        batches = list(self.objective.batches(examples[self.rank :: self.ranks], self.kernels.training_tokens))
        if len(batches) == self.ranks == 1:  # nothing to add up, so a bf16 gradient need not be widened first
            for weight in self.weights.values():
                weight.grad_dtype = None
        run = Run(self.kernels, Noise(self.schedule.seed, self.step))
        loss = torch.zeros((), device=self.kernels.device)
        for batch in batches:
            share = torch.stack([term / counts[name] for name, term in self.objective(batch, run).items()]).sum()
            share.backward()
            loss += share.detach()
        if self.ranks > 1:
            self._sum_across_ranks(loss)
        return loss.item()

    def _sum_across_ranks(self, loss: Tensor) -> None:
        distributed.all_reduce(loss)
        for weight in self.weights.values():
            if weight.grad is None:  # this rank had no example
                weight.grad = torch.zeros_like(weight)
            distributed.all_reduce(weight.grad)

    @torch.no_grad()
    def _update(self, gradients: dict[str, Tensor], gradient_scale: float) -> None:
        rate = self.schedule.rate(self.step)
        self.step += 1
        mean_bias, deviation_bias = 1 - BETA1**self.step, math.sqrt(1 - BETA2**self.step)
        for name, gradient in gradients.items():
            weight, own_rate = self.weights[name], rate * self.objective.rate_factor(name)
            shrink = 1 - own_rate * WEIGHT_DECAY * (name.endswith(".weight") and weight.ndim == 2)
            size = own_rate * deviation_bias / mean_bias
            step = AdamStep(gradient_scale, BETA1, BETA2, shrink, size, EPS * deviation_bias)
            self.kernels.adam(weight, gradient, self.means[name], self.variances[name], step)
