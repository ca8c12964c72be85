"""Matrix multiplies by torch's libraries, for CPUs that our own tiles do not suit: Arm, and bf16 on Intel's AMX."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from polyseme.kernels.cpu import panels, streaming
from polyseme.kernels.cpu.vectors import LANES
from polyseme.kernels.derived import Derived

_FEW_ROWS = 96  # up to here, repacking the weight in every call is much of a BLAS multiply's time


class Multiplier:
    """`narrow` holds fp32 weights as bf16 for inference, although the arithmetic is fp32."""

    def __init__(self, dtype: torch.dtype, narrow: bool = False) -> None:
        self.dtype, self.narrow = dtype, narrow
        self.packs = dtype == torch.bfloat16 and _can_pack()
        self.cast = Derived(partial(_cast, dtype))
        self.packed = Derived(_pack, replaces=True)
        self.compact = Derived(partial(_compact, narrow), replaces=True)
        self.panels = Derived(partial(panels.pack, dtype))

    def forget(self) -> None:
        for derived in (self.cast, self.packed, self.compact, self.panels):
            derived.clear()

    def round_rows(self, rows: int) -> int:
        """bf16 goes to oneDNN, which compiles and keeps a routine for each shape, so it should meet few of them."""
        multiple = 1 if self.dtype == torch.float32 or rows <= 32 else 8 if rows <= 256 else 32
        return -(-rows // multiple) * multiple

    def infer(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """In fp32, narrow weights and few rows are streamed. The rest go to oneDNN packed, or to torch's BLAS."""
        if x.dtype == torch.float32:
            is_narrow = self.narrow or weight.itemsize < 4  # a widened copy would be twice the model's size
            if x.shape[1] % LANES == 0 and (is_narrow or x.shape[0] <= _FEW_ROWS):
                is_compact = weight.is_contiguous() and (weight.itemsize < 4 or not self.narrow)
                return streaming.multiply(x, weight if is_compact else self.compact(weight), bias)
        bias = None if bias is None else self.cast(bias)
        if self.packs:
            packed: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.packed(weight), bias, "none", [], "")
            return packed
        return functional.linear(x, self.cast(weight), bias)

    def operand(self, weight: Tensor) -> Tensor:
        """A weight that is being trained, as `linear` takes it."""
        return self.cast(weight)

    def linear(self, x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
        """`x @ matrix.T + bias` in the precision of `x`, for a matrix that changes with every step."""
        return functional.linear(x, matrix, None if bias is None else bias.to(x.dtype))


class Project(torch.autograd.Function):
    """A linear layer whose fp32 master weight gets its gradient straight from the multiply."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, multiplier: Multiplier) -> Tensor:
        matrix = multiplier.operand(weight)
        context.multiplier = multiplier
        context.save_for_backward(x, matrix)
        return multiplier.linear(x, matrix, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, matrix), linear = context.saved_tensors, context.multiplier.linear
        wants_x, wants_weight, wants_bias, _ = context.needs_input_grad
        return (
            linear(gradient, matrix.T) if wants_x else None,
            linear(gradient.T, x.T) if wants_weight else None,
            gradient.sum(0) if wants_bias else None,
            None,
        )


def _cast(dtype: torch.dtype, weight: Tensor) -> Tensor:
    return weight.to(dtype)


def _compact(narrow: bool, weight: Tensor) -> Tensor:
    return (weight.bfloat16() if narrow and weight.itemsize == 4 else weight).contiguous()


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16().contiguous(), None)  # type: ignore[no-any-return]


def _can_pack() -> bool:
    is_x86 = torch.cpu.get_capabilities()["architecture"] == "x86_64"
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return bool(is_x86 and has_onednn and torch.ops.mkldnn._is_mkldnn_bf16_supported())
