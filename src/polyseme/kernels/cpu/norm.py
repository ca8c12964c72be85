"""Dropout, the residual sum and the norm, a row at a time while it is in cache."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.kernels.cpu.elementwise import add_to, dropped, mask_of, partial_sums
from polyseme.kernels.cpu.launch import NO_VECTOR, Array, Kernel, applied, share
from polyseme.kernels.cpu.vectors import LANES, load, splat, store, total
from polyseme.kernels.noise import Drop
from polyseme.kernels.plain import Norm

_NO_ROWS = {torch.float32: np.zeros((0, 0), np.float32), torch.bfloat16: np.zeros((0, 0), np.int16)}


@Kernel
def _forward(
    part: int, parts: int, stream: Array, branch: Array, weight: Array, bias: Array, eps: float, centres: bool,
    output: Array, standard: Array, scales: Array, keys: Array, threshold: int, gain: float,
) -> None:  # fmt: skip
    width = stream.shape[1]
    summed = np.empty(width, np.float32)
    for row in share(len(stream), part, parts):
        sums, squares = splat(0), splat(0)
        for column in range(0, width, LANES):
            x = load(stream, (row, column))
            if len(branch):
                x += dropped(load(branch, (row, column)), row, column, keys, threshold, gain)
            store(summed, column, x)
            sums += x
        mean = total(sums) / width if centres else 0.0
        for column in range(0, width, LANES):
            centred = load(summed, column) - mean
            squares += centred * centred
        scale = 1 / math.sqrt(total(squares) / width + eps)
        if len(standard):
            scales[row] = scale
        for column in range(0, width, LANES):
            x = (load(summed, column) - mean) * scale
            store(output, (row, column), x * load(weight, column) + (load(bias, column) if len(bias) else splat(0)))
            if len(standard):
                store(standard, (row, column), x)


@Kernel
def _backward(
    part: int, parts: int, gradient: Array, standard: Array, scales: Array, weight: Array, centres: bool,
    to_stream: Array, to_branch: Array, to_weight: Array, to_bias: Array, keys: Array, threshold: int, gain: float,
) -> None:  # fmt: skip
    width = gradient.shape[1]
    for row in share(len(gradient), part, parts):
        sums, products = splat(0), splat(0)
        for column in range(0, width, LANES):
            incoming, x = load(gradient, (row, column)), load(standard, (row, column))
            add_to(to_weight, (part, column), incoming * x)
            add_to(to_bias, (part, column), incoming)
            sums += incoming * load(weight, column)
            products += incoming * load(weight, column) * x
        mean, along, scale = total(sums) / width if centres else 0.0, total(products) / width, scales[row]
        for column in range(0, width, LANES):
            weighted = load(gradient, (row, column)) * load(weight, column)
            outgoing = (weighted - mean - load(standard, (row, column)) * along) * scale
            store(to_stream, (row, column), outgoing)
            if len(to_branch):
                store(to_branch, (row, column), dropped(outgoing, row, column, keys, threshold, gain))


def add_norm(stream: Tensor, branch: Tensor | None, norm: Norm, drop: Drop | None) -> Tensor:
    centres = isinstance(norm, nn.LayerNorm)
    arguments = stream.contiguous(), branch, norm.weight, norm.bias if centres else None, norm.eps, centres, drop
    return applied(_AddNorm, *arguments) if torch.is_grad_enabled() else _normed(*arguments)


def _normed(
    stream: Tensor, branch: Tensor | None, weight: Tensor, bias: Any, eps: float | None, centres: bool,
    drop: Drop | None, kept: tuple[Tensor, Tensor] | None = None,
) -> Tensor:  # fmt: skip
    output, nothing = torch.empty_like(stream), _NO_ROWS[stream.dtype]
    added, shift = nothing if branch is None else branch.contiguous(), NO_VECTOR if bias is None else bias
    _forward(stream, added, weight, shift, eps, centres, output, *(kept or (nothing, NO_VECTOR)), *mask_of(drop))
    return output


class _AddNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, stream: Tensor, branch: Tensor | None, weight: Tensor, bias: Tensor | None, eps: float,
        centres: bool, drop: Drop | None,
    ) -> Tensor:  # fmt: skip
        kept = torch.empty_like(stream), torch.empty(len(stream))  # at zero mean and unit variance; the scales
        context.save_for_backward(*kept, weight)
        context.centres, context.drop = centres, drop
        return _normed(stream, branch, weight, bias, eps, centres, drop, kept)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradient, (_, wants_branch, _, wants_bias, *_) = gradient.contiguous(), context.needs_input_grad
        to_stream, to_branch = torch.empty_like(gradient), torch.empty_like(gradient if wants_branch else gradient[:0])
        to_weight, to_bias = partial_sums(gradient.shape[1]), partial_sums(gradient.shape[1])
        outputs = to_stream, to_branch, to_weight, to_bias
        _backward(gradient, *context.saved_tensors, context.centres, *outputs, *mask_of(context.drop))
        to_branch_and_weight = to_branch if wants_branch else None, to_weight.sum(0)
        return to_stream, *to_branch_and_weight, to_bias.sum(0) if wants_bias else None, None, None, None
