"""Picking from a row of scores, without sorting the vocabulary. A banned token scores minus infinity."""

import numpy as np

from polyseme.generation.settings import Sampling
from polyseme.packing import Floats, Ints

_GROUPS = 1024
_BLOCK = 256
_LOWEST = np.finfo(np.float32).min
_COLDEST = 1e-10  # dividing by less could overflow, and this is greedy already


def best(scores: Floats, count: int) -> Ints:
    """The places of the highest scores, falling; the earlier place wins a tie. Fewer if the rest are banned."""
    groups = max(_GROUPS, 4 * count)
    if len(scores) < groups:
        places = np.flatnonzero(scores >= _LOWEST)
    else:  # the best of `count` groups are `count` scores, so no group that stays below them is needed
        whole = len(scores) // groups * groups
        peaks = scores[:whole].reshape(-1, groups).max(axis=0)
        floor = max(_LOWEST, np.partition(peaks, -count)[-count])
        in_groups = np.arange(0, whole, groups)[:, None] + np.flatnonzero(peaks >= floor)
        places = np.concatenate([in_groups.ravel(), np.arange(whole, len(scores))])
        places = places[scores[places] >= floor]
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def sampling_weights(scores: Floats, sampling: Sampling) -> Floats:
    """In proportion to each token's chance of being drawn."""
    kept = best(scores, sampling.top_k) if 0 < sampling.top_k < len(scores) else slice(None)
    weights: Floats = scores[kept] - scores[kept].max()
    weights /= max(sampling.temperature, _COLDEST)
    np.exp(weights, out=weights)
    if sampling.top_p < 1:
        _keep_nucleus(weights, sampling.top_p)
    if isinstance(kept, slice):
        return weights
    spread = np.zeros_like(scores)
    spread[kept] = weights
    return spread


def draw(weights: Floats, random: np.random.Generator) -> int:
    """A block of tokens, then a token in it, each by a race between random times.

    Rounding seldom changes a race's winner. It would often move a point on a running sum to the next rare token, and
    then a seeded result would depend on its batch mates.
    """
    block = _race(np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK)), random)
    return block * _BLOCK + _race(weights[block * _BLOCK : (block + 1) * _BLOCK], random)


def _race(weights: Floats, random: np.random.Generator) -> int:
    return int((weights / random.standard_exponential(len(weights))).argmax())


def _keep_nucleus(weights: Floats, share: float) -> None:
    """Zeroes all but the fewest tokens that hold `share` of the weight."""
    total = float(weights.sum())
    too_light = (1 - share) * total / len(weights)  # all such tokens together hold less than what is left out
    for floor in (100 * too_light, 10 * too_light, too_light):  # a higher floor leaves less to sort, and often serves
        heavy = weights.take(np.flatnonzero(weights >= min(floor, 1)))
        if heavy.sum() >= share * total:
            break
    falling = np.sort(heavy)[::-1]
    count = min(int(falling.cumsum(dtype=np.float64).searchsorted(share * total)) + 1, len(falling))
    lightest = falling[count - 1]
    weights *= weights >= lightest
    if surplus := np.count_nonzero(falling[count:] == lightest):
        weights[np.flatnonzero(weights == lightest)[-surplus:]] = 0
