"""Which examples each step sees, and how it learns from them. All of it follows from the seed and the step alone."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from polyseme.options import Decay, Optimizer
from polyseme.packing import Ints

_SLANT = 32  # the peak rate over the lowest


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int  # the whole step's, over all ranks
    lr: float
    seed: int
    checks: int = 1  # validations
    warm_up: float = 0.1  # of the steps
    optimizer: Optimizer = "adamw"
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.01  # for the matrices of linear layers
    largest_norm: float = 1.0  # of the whole gradient; 0 for no clipping
    decay: Decay = "linear"
    hold: float = 0.0  # of the steps: those at the peak rate, between warm-up and decay
    checked_share: float = 2 / 3  # of the steps: the last ones, over which the checks are spread
    table_rate: float = 1.0  # under Muon, a factor on the rate of all that AdamW keeps
    first_square: float = 0.0  # where Adagrad's sums start
    layer_decay: float = 1.0  # divides the rate, for each layer farther from the head
    thaw: int = 0  # steps between one layer's first and that of the layer below it
    freeze: float = 0.0  # of the steps: the last ones, which the lowest layer sits out

    def turn(self, depth: int, deepest: int) -> range:
        """The steps that train a layer, by its depth below the highest that is trained. The top two run to the end."""
        share = 1 - self.freeze * max(0, depth - 1) / max(1, deepest - 1)
        return range(depth * self.thaw, round(share * self.steps))

    def taper(self, step: int, turn: range) -> float:
        """A factor on the rate, so that a layer's falls to 0 as its turn ends."""
        return (turn.stop - step) / turn.stop * self.steps / (self.steps - step) if turn.stop < self.steps else 1.0

    def rate(self, step: int) -> float:
        """Rises from 0 in a straight line, holds, and decays. Steps count from 0."""
        if self.decay == "slanted":
            top = max(1, math.floor(self.steps * self.warm_up))
            height = step / top if step < top else 1 - (step - top) / max(1, self.steps - top)
            return self.lr * (1 + (_SLANT - 1) * height) / _SLANT
        warm = max(1, round(self.steps * self.warm_up))
        held = min(self.steps, warm + round(self.steps * self.hold))
        if step < held:
            return self.lr * min((step + 1) / warm, 1.0)
        left = (self.steps - step) / (self.steps - held + 1)
        shares = {
            "linear": left,
            "cosine": (1 - math.cos(math.pi * left)) / 2,
            "inverse-sqrt": math.sqrt(held / (step + 1)),
            "constant": 1.0,
        }
        return self.lr * shares[self.decay]

    def draws(self, step: int) -> Ints:
        """The step's places in the series of all that the run draws."""
        return step * self.batch_size + np.arange(self.batch_size)

    def examples(self, step: int, count: int) -> Ints:
        """The next stretch of an endless series of shuffled epochs."""
        epochs, places = np.divmod(self.draws(step), count)
        return np.concatenate([_order(self.seed, epoch, count)[places[epochs == epoch]] for epoch in np.unique(epochs)])

    def is_check(self, steps_done: int) -> bool:
        gap = max(1, math.floor(round(self.checked_share * self.steps / self.checks, 6)))
        checks_left, off = divmod(self.steps - steps_done, gap)
        return not off and checks_left < self.checks


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> Ints:
    return np.random.default_rng([seed, epoch]).permutation(count)
