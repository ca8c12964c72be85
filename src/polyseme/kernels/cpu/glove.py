"""AdaGrad on GloVe's weighted least squares."""

import math
from typing import Any

import numpy as np

from polyseme.kernels.cpu.launch import Array, Kernel, compiled, share
from polyseme.kernels.cpu.vectors import LANES, load, prefetch, splat, store, total

BIAS, BIAS_SQUARES, VECTOR_SQUARES = range(3)  # a row's numbers. AdaGrad sums the squares of the gradients.
_WORD, _CONTEXT = range(2)
_AHEAD = 4  # cells
_STEEPEST = 100.0


@Kernel
def descend(
    part: int, parts: int, vectors: Array, numbers: Array, priors: Array, cells: Array, strangers: Array, seen: Array,
    turn: int, lr: float, ceiling: float, absent_weight: float,
) -> None:  # fmt: skip
    """A step on each cell, and one on its word with a context from `strangers`, unless those two have been `seen`.

    `vectors` are (words, 2, width) and `numbers` (words, 2, 3): as a word, then as a context. Threads share both with
    no lock, since they seldom meet in a row. A cell's words swap roles with each `turn`. With no `absent_weight`, the
    loss is the paper's.
    """
    mine = share(len(cells), part, parts)
    for at in mine:
        coming = min(at + _AHEAD, mine.stop - 1)
        word, context = _roles(cells, coming, turn)
        stranger = _roles(strangers, coming, turn)[1]
        prefetch(seen, _place(seen, word, stranger) >> 3)
        for channel in range(0, vectors.shape[2], LANES):
            prefetch(vectors, (word, _WORD, channel))
            prefetch(vectors, (context, _CONTEXT, channel))
            prefetch(vectors, (stranger, _CONTEXT, channel))
        (word, context), stranger, count = _roles(cells, at, turn), _roles(strangers, at, turn)[1], cells[at].count
        root = math.sqrt(min(1.0, count / ceiling))
        target = math.log(1 + count / (priors[word] * priors[context])) if absent_weight else math.log(count)
        _step(vectors, numbers, word, context, target, root * math.sqrt(root), lr)  # to the power 3/4
        place = _place(seen, word, stranger)
        if absent_weight and not seen[place >> 3] >> (place & 7) & 1:
            _step(vectors, numbers, word, stranger, 0.0, absent_weight, lr)


@Kernel
def mark(part: int, parts: int, seen: Array, cells: Array) -> None:
    """Sets a bit for each cell. Another pair may share it, and is then never drawn as an absent one."""
    for at in range(0 if part else len(cells)):  # threads would undo each other's bits
        place = _place(seen, *_roles(cells, at, 0))
        seen[place >> 3] |= 1 << (place & 7)


@compiled
def _roles(cells: Array, at: int, turn: int) -> tuple[Any, Any]:
    first, second = np.int64(cells[at].first), np.int64(cells[at].second)
    return (first, second) if (at + turn) & 1 else (second, first)


@compiled
def _place(seen: Array, one: int, other: int) -> int:
    """Of a pair's bit. The length of `seen` is a power of two."""
    mixed = (min(one, other) * 0x2545F4914F6CDD1D + max(one, other)) * 0x5851F42D4C957F2D
    return (mixed ^ mixed >> 32) & (8 * len(seen) - 1)


@compiled
def _step(vectors: Array, numbers: Array, word: int, context: int, target: float, weight: float, lr: float) -> None:
    products, own_squares, other_squares = splat(0), splat(0), splat(0)
    for channel in range(0, vectors.shape[2], LANES):
        own, other = load(vectors, (word, _WORD, channel)), load(vectors, (context, _CONTEXT, channel))
        products += own * other
        own_squares += own * own
        other_squares += other * other
    error = total(products) + numbers[word, _WORD, BIAS] + numbers[context, _CONTEXT, BIAS] - target
    slope = min(max(weight * error, -_STEEPEST), _STEEPEST)
    own_size = _adapted(numbers, word, _WORD, slope, total(other_squares), lr)
    other_size = _adapted(numbers, context, _CONTEXT, slope, total(own_squares), lr)
    for channel in range(0, vectors.shape[2], LANES):
        own, other = load(vectors, (word, _WORD, channel)), load(vectors, (context, _CONTEXT, channel))
        store(vectors, (word, _WORD, channel), own - other * own_size)
        store(vectors, (context, _CONTEXT, channel), other - own * other_size)


@compiled
def _adapted(numbers: Array, row: int, role: int, slope: float, partner_squares: float, lr: float) -> float:
    """Steps the bias, and returns how far the vector moves along its partner. A vector's channels share one rate."""
    numbers[row, role, BIAS_SQUARES] += slope * slope
    numbers[row, role, VECTOR_SQUARES] += slope * slope * partner_squares
    numbers[row, role, BIAS] -= lr * slope / math.sqrt(numbers[row, role, BIAS_SQUARES])
    return lr * slope / math.sqrt(numbers[row, role, VECTOR_SQUARES])
