"""The optimiser's two passes over the gradients: one for their norm, one for everything else."""

from polyseme.kernels.cpu.launch import Array, Kernel, share
from polyseme.kernels.cpu.vectors import LANES, absolute, load, splat, sqrt, store, total, where

_BLOCK = 256  # vectors summed in fp32 before the sum moves to fp64


@Kernel
def add_squares(part: int, parts: int, gradient: Array, sums: Array) -> None:
    vectors = share(len(gradient) // LANES, part, parts)
    for first in range(vectors.start, vectors.stop, _BLOCK):
        squares = splat(0)
        for vector in range(first, min(first + _BLOCK, vectors.stop)):
            x = load(gradient, vector * LANES)
            squares += x * x
        sums[part, 0] += total(squares)


@Kernel
def update(
    part: int, parts: int, weight: Array, gradient: Array, mean: Array, variance: Array, copy: Array,
    gradient_scale: float, beta1: float, beta2: float, shrink: float, size: float, eps: float,
) -> None:  # fmt: skip
    """Clips, steps, and writes the bf16 `copy` unless it is empty."""
    for vector in share(len(weight) // LANES, part, parts):
        index = vector * LANES
        clipped = load(gradient, index) * gradient_scale
        first = load(mean, index) * beta1 + clipped * (1 - beta1)
        second = load(variance, index) * beta2 + clipped * clipped * (1 - beta2)
        stepped = load(weight, index) * shrink - size * first / (sqrt(second) + eps)
        store(mean, index, where(absolute(first) < 1e-30, 0, first))  # a rare word's mean would decay to subnormals
        store(variance, index, second)
        store(weight, index, stepped)
        if len(copy):
            store(copy, index, stepped)
