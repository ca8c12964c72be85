"""Multiplies by a weight's bf16 copy, with the weight's own gradient in fp32."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def wide_product(left: Tensor, right: Tensor) -> Tensor:
    """Of bf16 matrices. The sums are fp32, and are not rounded."""
    return torch.mm(left, right, out_dtype=torch.float32)


class ByCopy(torch.autograd.Function):
    """`weight` and `bias` are there to receive the gradients."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, weight_copy: Tensor, bias_copy: Tensor | None
    ) -> Tensor:
        context.save_for_backward(x, weight_copy)
        return functional.linear(x, weight_copy, bias_copy)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight_copy), (wants_x, wants_weight, wants_bias, *_) = context.saved_tensors, context.needs_input_grad
        to_x = gradient @ weight_copy if wants_x else None
        to_weight = wide_product(gradient.T, x) if wants_weight else None
        return to_x, to_weight, gradient.sum(0, dtype=torch.float32) if wants_bias else None, None, None
