"""The CPU kernel set. Each operation takes its fast form where that applies, and its plain twin's elsewhere."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from polyseme.kernels.attention import Scores
from polyseme.kernels.cpu import adam, attention, characters, muon, recurrence, softmax, streaming
from polyseme.kernels.cpu.elementwise import Dropout, biased_gelu, partial_sums
from polyseme.kernels.cpu.launch import Kernel, applied
from polyseme.kernels.cpu.multiply import Multiplier, Project
from polyseme.kernels.cpu.norm import add_norm
from polyseme.kernels.cpu.vectors import LANES
from polyseme.kernels.noise import Drop
from polyseme.kernels.plain import AdamStep, Kernels, Norm
from polyseme.kernels.recurrence import State, Walk
from polyseme.packing import Ints, Layout
from polyseme.spec import Activation

_NO_COPY = torch.empty(0, dtype=torch.bfloat16)


class CpuKernels(Kernels):
    training_tokens = 2048

    def __init__(self, dtype: torch.dtype = torch.float32, narrow: bool = False) -> None:
        super().__init__("cpu", dtype)
        self.inference_tokens = min(768 * torch.get_num_threads(), 8192)  # work for every core, but still in cache
        self.multiplier = Multiplier(dtype, narrow)

    @property
    def precision(self) -> str:
        return "bf16" if self.multiplier.narrow else super().precision

    def round_rows(self, rows: int) -> int:
        return self.multiplier.round_rows(rows)

    def forget(self) -> None:
        self.multiplier.forget()

    def multiply(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if torch.is_grad_enabled():
            return applied(Project, x, weight, bias, self.multiplier)
        return self.multiplier.infer(x, weight, bias)

    def logits(self, x: Tensor, vocabulary: Tensor, bias: Tensor | None) -> Tensor:
        if self.dtype == torch.float32 or torch.is_grad_enabled() or x.shape[1] % LANES:
            return super().logits(x, vocabulary, bias)
        return streaming.multiply(x.float(), self.multiplier.cast(vocabulary), bias)  # bf16 weights, fp32 sums

    def activated(self, x: Tensor, linear: nn.Linear, activation: Activation) -> Tensor:
        if activation not in ("gelu", "gelu-tanh") or linear.out_features % LANES:
            return super().activated(x, linear, activation)
        return biased_gelu(self.multiply(x, linear.weight, None), linear.bias, tanh_form=activation == "gelu-tanh")

    def add_norm(self, stream: Tensor, branch: Tensor | None, norm: Norm | None, drop: Drop | None = None) -> Tensor:
        if norm is None or stream.shape[1] % LANES:
            return super().add_norm(stream, branch, norm, drop)
        return add_norm(stream, branch, norm, drop)

    def drop(self, x: Tensor, drop: Drop | None) -> Tensor:
        return super().drop(x, drop) if drop is None or x.shape[1] % LANES else applied(Dropout, x, drop)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout, scores: Scores,
        drop: Drop | None = None, slots: Ints | None = None,
    ) -> Tensor:  # fmt: skip
        attend = attention.attend if attention.applies(query, scores) else super().attend
        return attend(query, key, value, queries, keys, scores, drop, slots)

    def recur(self, walks: Sequence[Walk], counts: Ints, truncation: int = 0) -> list[tuple[Tensor, State]]:
        if not recurrence.applies(walks, self.dtype):
            return super().recur(walks, counts, truncation)
        return recurrence.recur(walks, counts, truncation, self.multiplier)

    def strongest_matches(self, spellings: Ints, lengths: Ints, table: Tensor, filters: Sequence[nn.Linear]) -> Tensor:
        if any(each.out_features % LANES for each in filters):
            return super().strongest_matches(spellings, lengths, table, filters)
        return characters.strongest_matches(spellings, lengths, table, filters, self.dtype)

    def cross_entropy(self, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        if logits.shape[1] < LANES:
            return super().cross_entropy(logits, targets, smoothing)
        softmax.cross_entropy(logits, targets, float(smoothing), losses := torch.empty(len(targets)))
        return losses.sum()

    def squared_norm(self, *gradients: Tensor) -> Tensor:
        sums = partial_sums(LANES).double().numpy()
        for gradient in gradients:
            if gradient.numel() % LANES:
                sums[0, 0] += super().squared_norm(gradient).item()
            else:
                adam.add_squares(gradient.reshape(-1), sums)
        return torch.tensor(sums.sum(), dtype=torch.float32)

    def nesterov(self, gradient: Tensor, momentum: Tensor, direction: Tensor, scale: float, beta: float) -> None:
        if gradient.numel() % LANES:
            return super().nesterov(gradient, momentum, direction, scale, beta)
        return muon.nesterov(gradient.reshape(-1), momentum.view(-1), direction.view(-1), scale, beta)

    def descend(self, weight: Tensor, direction: Tensor, shrink: float, size: float) -> None:
        if weight.numel() % LANES:
            return super().descend(weight, direction, shrink, size)
        return self._rewrite(weight, muon.descend, [direction], shrink, size)

    def adam(self, weight: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor, step: AdamStep) -> None:
        if weight.numel() % LANES:
            return super().adam(weight, gradient, mean, variance, step)
        return self._rewrite(weight, adam.update, [gradient, mean, variance], *step)

    def _rewrite(self, weight: Tensor, kernel: Kernel, tensors: list[Tensor], *numbers: float) -> None:
        """Runs a kernel that writes a weight, and in the same pass its bf16 copy if it has one."""
        copy = self.multiplier.cast.held(weight) if self.dtype == torch.bfloat16 else None
        kernel(weight.view(-1), *map(Tensor.ravel, tensors), _NO_COPY if copy is None else copy.view(-1), *numbers)
        torch.autograd.graph.increment_version(weight)  # torch has not seen the write
        if copy is not None:
            self.multiplier.cast.keep(copy, weight)
