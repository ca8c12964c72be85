"""Dropout, the residual sum and layer norm, a row at a time while it is in cache."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from polyseme.kernels.cpu.elementwise import add_to, dropped, mask_of, partial_sums
from polyseme.kernels.cpu.launch import Array, Kernel, share
from polyseme.kernels.cpu.vectors import LANES, load, splat, store, total
from polyseme.kernels.noise import Drop


@Kernel
def _forward(
    part: int, parts: int, stream: Array, branch: Array, weight: Array, bias: Array, eps: float,
    output: Array, standard: Array, scales: Array, keys: Array, threshold: int, gain: float,
) -> None:  # fmt: skip
    width = stream.shape[1]
    summed = np.empty(width, np.float32)
    for row in share(len(stream), part, parts):
        sums, squares = splat(0), splat(0)
        for column in range(0, width, LANES):
            x = load(stream, (row, column)) + dropped(load(branch, (row, column)), row, column, keys, threshold, gain)
            store(summed, column, x)
            sums += x
        mean = total(sums) / width
        for column in range(0, width, LANES):
            centred = load(summed, column) - mean
            squares += centred * centred
        scales[row] = scale = 1 / math.sqrt(total(squares) / width + eps)
        for column in range(0, width, LANES):
            x = (load(summed, column) - mean) * scale
            store(output, (row, column), x * load(weight, column) + load(bias, column))
            if len(standard):
                store(standard, (row, column), x)


@Kernel
def _backward(
    part: int, parts: int, gradient: Array, standard: Array, scales: Array, weight: Array,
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
        mean, along, scale = total(sums) / width, total(products) / width, scales[row]
        for column in range(0, width, LANES):
            weighted = load(gradient, (row, column)) * load(weight, column)
            outgoing = (weighted - mean - load(standard, (row, column)) * along) * scale
            store(to_stream, (row, column), outgoing)
            store(to_branch, (row, column), dropped(outgoing, row, column, keys, threshold, gain))


class AddNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, stream: Tensor, branch: Tensor, weight: Tensor, bias: Tensor, eps: float, drop: Drop | None,
        training: bool,
    ) -> Tensor:  # fmt: skip
        stream, branch = stream.contiguous(), branch.contiguous()
        output, scales = torch.empty_like(stream), torch.empty(len(stream))
        standard = torch.empty_like(stream if training else stream[:0])  # zero mean, unit variance
        context.mask = mask_of(drop)
        _forward(stream, branch, weight, bias, eps, output, standard, scales, *context.mask)
        context.save_for_backward(standard, scales, weight)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradient = gradient.contiguous()
        to_stream, to_branch = torch.empty_like(gradient), torch.empty_like(gradient)
        to_weight, to_bias = partial_sums(gradient.shape[1]), partial_sums(gradient.shape[1])
        _backward(gradient, *context.saved_tensors, to_stream, to_branch, to_weight, to_bias, *context.mask)
        return to_stream, to_branch, to_weight.sum(0), to_bias.sum(0), None, None, None
