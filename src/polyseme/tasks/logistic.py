"""Logistic regression on sparse rows, for every label in one pass, by coordinate descent on the dual problem.

The result is scikit-learn's with liblinear, which takes a second to import and reads the rows anew for each label.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from polyseme.kernels.cpu.launch import Array, Kernel
from polyseme.packing import Floats

_MOST_EPOCHS = 100
_SETTLED = 0.005  # the mean change in the rows' shares, over their mean
_NEWTON_STEPS, _NEWTON_SETTLED = 30, 0.01


def with_intercept(parts: Sequence[sparse.csr_array]) -> sparse.csr_array:
    """Side by side, and then a column of ones."""
    return sparse.hstack([*parts, sparse.csr_array(np.ones((parts[0].shape[0], 1), np.float32))], "csr")


def logistic_weights(rows: sparse.csr_array, is_given: NDArray[np.bool_], costs: NDArray[np.float64]) -> Floats:
    """(features, labels). They minimise half their squares plus the loss of each (row, label) times its cost."""
    weights, shares = torch.zeros(rows.shape[1], is_given.shape[1], dtype=torch.float32), np.zeros(is_given.shape)
    signed = np.ascontiguousarray(np.where(is_given, costs, -costs))
    starts, columns, random = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), np.random.default_rng(0)
    for _ in range(_MOST_EPOCHS):
        before = shares.copy()
        _epoch(weights, shares, signed, starts, columns, rows.data, random.permutation(len(shares)), work=1)
        if abs(shares - before).sum() <= _SETTLED * abs(shares).sum():
            break
    return weights.numpy()


@Kernel
def _epoch(
    part: int, parts: int, weights: Array, shares: Array, costs: Array, starts: Array, columns: Array, values: Array,
    order: Array,
) -> None:  # fmt: skip
    """The weights stay the sum of the rows times their `shares`. Shares and costs are below 0 where a label is absent.

    At the optimum a share is its cost times the chance of a mistake, so each row in turn is given the share for which
    that holds. It has only one part, since every row moves the same weights.
    """
    labels = weights.shape[1]
    sums = np.empty(labels, np.float32)
    for row in order:
        sums[:], square = 0, 0.0
        for at in range(starts[row], starts[row + 1]):
            column, value = columns[at], values[at]
            square += value * value
            for label in range(labels):
                sums[label] += value * weights[column, label]
        for label in range(labels):
            cost, share = costs[row, label], shares[row, label]
            margin, pull = math.copysign(1.0, cost) * (sums[label] - share * square), abs(cost) * square
            odds = min(0.0, -margin)  # from here, Newton's method never overshoots
            for _ in range(_NEWTON_STEPS):
                chance = 1 / (1 + math.exp(-odds))
                step = (odds + margin + pull * chance) / (1 + pull * chance * (1 - chance))
                odds -= step
                if abs(step) < _NEWTON_SETTLED:
                    break
            shares[row, label] = cost * (chance - step * chance * (1 - chance))
            sums[label] = shares[row, label] - share
        for at in range(starts[row], starts[row + 1]):
            column, value = columns[at], values[at]
            for label in range(labels):
                weights[column, label] += value * sums[label]
