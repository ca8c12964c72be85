"""Turning a trained head's outputs into probabilities and decisions, from the validation rows."""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from polyseme.packing import Floats, Ints

_TEMPERATURES = np.geomspace(0.25, 16, 121)
_THRESHOLDS = np.linspace(0.05, 0.95, 37)
_TRUSTED_ROWS = 30  # with this many of a label, its own threshold counts as much as the one shared by all


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(powers / powers.sum(1, keepdims=True))


def temperature(logits: Floats, true: Ints) -> float:
    """What to divide (rows, classes) logits by. A class that a row lacks is at minus infinity.

    As in Platt's method, the targets hold a little back: a few rows with no mistake do not prove certainty.
    """
    shifted = (logits - logits.max(1, keepdims=True))[true < logits.shape[1]].astype(np.float64)
    true, possible = true[true < logits.shape[1]], np.isfinite(shifted)
    doubt = 1 / (len(true) + 2)
    mean = np.where(possible, shifted, 0).sum(1) / possible.sum(1)
    target = ((1 - doubt) * shifted[np.arange(len(true)), true] + doubt * mean).sum()

    def loss(place: int) -> float:
        each = _TEMPERATURES[place]
        return float(np.log(np.exp(shifted / each).sum(1)).sum() - target / each + 1e-9 * np.log(each) ** 2)

    # The loss is convex in 1 / temperature, so it is least where it first stops falling.
    lowest = bisect_left(range(len(_TEMPERATURES) - 1), True, key=lambda place: loss(place + 1) >= loss(place))
    return float(_TEMPERATURES[lowest])


def thresholds(chances: Floats, present: NDArray[np.bool_]) -> list[float]:
    """For each label, the probability from which it is given: its best for F1, drawn toward the best for all."""
    right = 2 * np.stack([((chances >= least) & present).sum(0) for least in _THRESHOLDS])  # (thresholds, labels)
    total = np.stack([(chances >= least).sum(0) for least in _THRESHOLDS]) + present.sum(0) + 1e-9
    near_half = 1e-9 * abs(_THRESHOLDS - 0.5)  # breaks ties
    shared = _THRESHOLDS[np.argmax(right.sum(1) / total.sum(1) - near_half)]
    own = _THRESHOLDS[np.argmax(right / total - near_half[:, None], axis=0)]
    trust = present.sum(0) / (present.sum(0) + _TRUSTED_ROWS)
    return [round(float(each), 4) for each in trust * own + (1 - trust) * shared]
