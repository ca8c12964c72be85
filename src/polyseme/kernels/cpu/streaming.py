"""Multiplying a few rows by a matrix that is read once, where it lies and in the precision that it has.

Such a multiply waits on memory. A library would first repack the matrix: in every call, or into a second copy.
"""

import numpy as np
import torch
from torch import Tensor

from polyseme.kernels.cpu.launch import NO_VECTOR, Array, Kernel, compiled, share
from polyseme.kernels.cpu.vectors import LANES, load, prefetch, splat, store, total

_FEWEST_FOR_LANES = {4: 7, 2: 4}  # rows of x, by the bytes of a weight: dots widen a narrow one again for each row
_TALLEST = 64  # rows of x at once, so that they stay in cache


@compiled
def _six(matrix: Array, group: int) -> tuple[int, int, int, int, int, int]:
    """A row from each sixth of the matrix: six far streams arrive faster than one. Past the end, the last again."""
    step, last = (len(matrix) + 5) // 6, len(matrix) - 1
    early = group, min(group + step, last), min(group + 2 * step, last)
    return (*early, min(group + 3 * step, last), min(group + 4 * step, last), min(group + 5 * step, last))


@Kernel
def _by_dots(part: int, parts: int, matrix: Array, x: Array, bias: Array, output: Array) -> None:
    """Six dot products at a time. The first row of x brings six rows into cache; the second asks for the next."""
    for group in share((len(matrix) + 5) // 6, part, parts):
        rows = _six(matrix, group)
        for row in range(len(x)):
            a = b = c = d = e = f = splat(0)
            for column in range(0, x.shape[1], LANES):
                if row == 1:
                    for stream in rows:
                        prefetch(matrix, (stream + 1, column))
                lanes = load(x, (row, column))
                a, b = a + lanes * load(matrix, (rows[0], column)), b + lanes * load(matrix, (rows[1], column))
                c, d = c + lanes * load(matrix, (rows[2], column)), d + lanes * load(matrix, (rows[3], column))
                e, f = e + lanes * load(matrix, (rows[4], column)), f + lanes * load(matrix, (rows[5], column))
            for index, sums in enumerate((a, b, c, d, e, f)):
                output[row, rows[index]] = total(sums) + (bias[rows[index]] if len(bias) else np.float32(0))


@Kernel
def _by_lanes(part: int, parts: int, matrix: Array, x: Array, bias: Array, output: Array) -> None:
    """A row of x to a lane, against six rows of the matrix that are widened to fp32 while the next six arrive."""
    depth = x.shape[1]
    six, sums = np.empty((depth // LANES, 6, LANES), np.float32), np.empty((6, LANES), np.float32)
    turned = np.empty((min(len(x) + LANES - 1, _TALLEST) // LANES, depth, LANES), np.float32)
    for top in range(0, len(x), _TALLEST):
        vectors = (min(len(x) - top, _TALLEST) + LANES - 1) // LANES
        for vector in range(vectors):
            for column in range(depth):
                for lane in range(LANES):
                    turned[vector, column, lane] = x[min(top + vector * LANES + lane, len(x) - 1), column]
        for group in share((len(matrix) + 5) // 6, part, parts):
            rows = _six(matrix, group)
            for chunk in range(len(six)):
                for index in range(6):
                    store(six, (chunk, index, 0), load(matrix, (rows[index], chunk * LANES)))
            for vector in range(vectors):
                a = b = c = d = e = f = splat(0)
                for chunk in range(len(six)):
                    for coming in range(vector, 6, vectors):
                        prefetch(matrix, (rows[coming] + 1, chunk * LANES))
                    for step in range(LANES):
                        lanes, w = load(turned, (vector, chunk * LANES + step, 0)), six[chunk, :, step]
                        a, b, c = a + w[0] * lanes, b + w[1] * lanes, c + w[2] * lanes
                        d, e, f = d + w[3] * lanes, e + w[4] * lanes, f + w[5] * lanes
                for index, lanes in enumerate((a, b, c, d, e, f)):
                    store(sums, (index, 0), lanes + (bias[rows[index]] if len(bias) else np.float32(0)))
                first = top + vector * LANES
                for lane in range(min(LANES, len(x) - first)):
                    for index in range(6):
                        output[first + lane, rows[index]] = sums[index, lane]


def multiply(x: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    """`x @ matrix.T + bias` in fp32. The matrix is contiguous, and may be bf16 or fp16."""
    output = np.empty((x.shape[0], matrix.shape[0]), np.float32)
    kernel = _by_dots if len(output) < _FEWEST_FOR_LANES[matrix.itemsize] else _by_lanes
    kernel(matrix, x.contiguous(), NO_VECTOR if bias is None else bias, output)
    return torch.from_numpy(output)
