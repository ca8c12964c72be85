"""The CPU kernel set whose multiplies are our own, in fp32, bf16 or int8."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.kernels.cpu import panels, quantising
from polyseme.kernels.cpu.elementwise import FUSED
from polyseme.kernels.cpu.launch import NO_VECTOR, Array
from polyseme.kernels.cpu.multiply import Multiplier
from polyseme.kernels.cpu.product import product
from polyseme.kernels.cpu.tiles import PANEL
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.cpu.vectors import LANES
from polyseme.kernels.derived import Derived
from polyseme.spec import Activation

_LEAST_FOR_OWN_CALL = 128  # rows and columns


class Packed(NamedTuple):
    """Linear layers of one shape, side by side."""

    panels: Array
    frame: Array  # for quantising the rows
    bias: Array
    layers: int
    outputs: int  # of each

    @classmethod
    def of(cls, precision: torch.dtype, *weights_and_biases: Tensor | None) -> "Packed":
        weights, biases = [each for each in weights_and_biases[::2] if each is not None], weights_and_biases[1::2]
        outputs, joined = len(weights[0]), NO_VECTOR
        if any(bias is not None for bias in biases):
            joined = np.zeros((len(biases), -(-outputs // PANEL) * PANEL), np.float32)
            for layer, bias in enumerate(biases):
                joined[layer, :outputs] = 0 if bias is None else bias.detach().float().numpy()
        for_rows, own = quantising.frames(*weights) if precision == torch.int8 else (quantising.NO_FRAME,) * 2
        return cls(panels.pack(precision, *weights, frame=own), for_rows, joined.ravel(), len(weights), outputs)

    def applied(self, x: Tensor, dtype: torch.dtype, activation: Activation = "identity") -> Tensor:
        """Each layer's rows in turn."""
        outputs = torch.empty(self.layers * x.shape[0], self.outputs, dtype=dtype)
        if work := self.panels.size * x.shape[0] // LANES:
            rows = panels.as_stored(x, may_transpose=self.panels.itemsize > 1)
            product(self.panels, self.frame, self.bias, *rows, FUSED[activation], outputs, self.layers, work=work)
        elif x.shape[1] == 0:  # a weight's gradient, summed over no rows
            outputs.zero_()
        return outputs


def _centre(vocabulary: Tensor, bias: Tensor | None) -> tuple[Packed, Tensor]:
    """In bf16, less its mean row, and that as a column: some channels hardly vary, and meet very large states."""
    mean, centred = vocabulary[::64].float().mean(0), torch.empty_like(vocabulary, dtype=torch.bfloat16)
    for rows, place in zip(vocabulary.split(256), centred.split(256), strict=True):  # or fp32 would be held twice
        place.copy_(rows - mean)
    return Packed.of(torch.bfloat16, centred, bias), mean[:, None]


class _PanelMultiplier(Multiplier):
    def round_rows(self, rows: int) -> int:
        return rows

    def operand(self, weight: Tensor) -> Tensor:
        return weight  # packing casts it, so no second copy is kept

    def linear(self, x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
        return Packed.of(x.dtype, matrix, bias).applied(x, x.dtype)


class FusedKernels(CpuKernels):
    """With `int8`, inference quantises both factors of a linear layer. All between the layers stays in `dtype`.

    `library_trains` leaves the weights that are being trained to torch's BLAS: they must be packed anew in any case.
    """

    def __init__(self, dtype: torch.dtype = torch.float32, int8: bool = False, library_trains: bool = False) -> None:
        super().__init__(dtype)
        self.int8, self.library_trains = int8, library_trains
        self.multiplier = self.multiplier if library_trains else _PanelMultiplier(dtype)
        self._packed = Derived(partial(Packed.of, torch.int8 if int8 else dtype), replaces=True)
        self._centred = Derived(_centre, replaces=True)

    @property
    def precision(self) -> str:
        return "int8" if self.int8 else super().precision

    def forget(self) -> None:
        super().forget()
        self._packed.clear()
        self._centred.clear()

    def multiply(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not self._packs(x, weight, bias):
            return super().multiply(x, weight, bias)
        return self._packed(weight, bias).applied(x, self.dtype)

    def project_each(self, x: Tensor, linears: Sequence[nn.Linear]) -> Sequence[Tensor]:
        parameters = [each for linear in linears for each in (linear.weight, linear.bias)]
        if not self._packs(x, *parameters):
            return super().project_each(x, linears)
        return self._packed(*parameters).applied(x, self.dtype).tensor_split(len(linears))

    def activated(self, x: Tensor, linear: nn.Linear, activation: Activation) -> Tensor:
        weight, bias = linear.weight, linear.bias
        if activation not in FUSED or not self._packs(x, weight, bias):
            return super().activated(x, linear, activation)
        return self._packed(weight, bias).applied(x, self.dtype, activation)

    def logits(self, x: Tensor, vocabulary: Tensor, bias: Tensor | None) -> Tensor:
        if not self._packs(x, vocabulary, bias):
            return super().logits(x, vocabulary, bias)
        if self.precision != "bf16":
            return self._packed(vocabulary, bias).applied(x, torch.float32)
        packed, mean = self._centred(vocabulary, bias)
        return packed.applied(x, torch.float32).add_(x.float() @ mean)

    def multiply_each(
        self, left: Tensor, right: Tensor, base: Tensor | None = None, beta: float = 1.0, alpha: float = 1.0
    ) -> Tensor:
        # In bf16 torch's batched one is oneDNN's, and as fast. For small matrices, one call beats many.
        if self.dtype != torch.float32 or self.library_trains or min(left.shape[1:]) < _LEAST_FOR_OWN_CALL:
            return super().multiply_each(left, right, base, beta, alpha)
        products = torch.stack(list(map(self.multiplier.linear, left, right.mT)))
        return products if base is None else products.mul_(alpha).add_(base, alpha=beta)

    def _packs(self, x: Tensor, weight: Tensor, *others: Tensor | None) -> bool:
        """Not weights that are being trained, nor narrow ones under fp32, whose copy would be twice their size."""
        if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in (x, weight, *others)):
            return False
        return weight.itemsize == 4 or self.dtype != torch.float32 or self.int8
