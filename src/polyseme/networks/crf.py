"""A linear-chain conditional random field, over sequences laid end to end."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from polyseme.kernels.transfer import to_device
from polyseme.packing import Floats, Ints, Steps, offsets

_MOST_SUMS = 1 << 22  # of a path's score and a move's, held at once


class Rules(Protocol):
    """What decoding asks of the scores of moves, which need not be kept as a matrix."""

    @property
    def opening(self) -> Floats: ...

    @property
    def closing(self) -> Floats: ...

    def onward(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """From (paths, labels) `scores`, the best with which one more move reaches each label."""

    def into(self, tags: Ints) -> Floats:
        """(tags, labels): the score of the move from each label to each of `tags`."""


class Moves(NamedTuple):
    """What a path scores beside its emissions. Minus infinity forbids a move."""

    opening: Floats  # (labels,)
    transitions: Floats  # (from, to)
    closing: Floats  # (labels,)

    def plus(self, other: Rules) -> "Moves":
        transitions = other.into(np.arange(len(self.opening))).T
        return Moves(self.opening + other.opening, self.transitions + transitions, self.closing + other.closing)

    def onward(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        paths = max(1, _MOST_SUMS // self.transitions.size)
        parts = (scores[first : first + paths, :, None] + self.transitions for first in range(0, len(scores), paths))
        return np.concatenate([part.max(1) for part in parts])

    def into(self, tags: Ints) -> Floats:
        return self.transitions.T[tags]


class Crf(nn.Module):
    def __init__(self, labels: int) -> None:
        super().__init__()
        self.opening = nn.Parameter(torch.zeros(labels))
        self.transitions = nn.Parameter(torch.zeros(labels, labels))
        self.closing = nn.Parameter(torch.zeros(labels))

    def forward(self, emissions: Tensor, tags: Tensor, lengths: Ints) -> Tensor:
        """The negative log-likelihood of `tags`, summed over the sequences. `emissions` is (rows, labels)."""
        lengths = lengths[lengths > 0]
        starts = offsets(lengths)
        places = starts, np.setdiff1d(np.arange(len(tags)), starts, assume_unique=True), starts + lengths - 1
        firsts, later, lasts = (to_device(rows, tags.device) for rows in places)
        gold = emissions.gather(1, tags[:, None]).sum() + self.transitions[tags[later - 1], tags[later]].sum()
        gold = gold + self.opening[tags[firsts]].sum() + self.closing[tags[lasts]].sum()
        return self._log_partition(emissions, lengths) - gold

    def moves(self) -> Moves:
        parts = self.opening, self.transitions, self.closing
        return Moves(*(part.detach().float().cpu().numpy() for part in parts))

    def _log_partition(self, emissions: Tensor, lengths: Ints) -> Tensor:
        steps = Steps.of(offsets(lengths), lengths).each()
        by_step = emissions[to_device(np.concatenate(steps), emissions.device)]
        first, *rest = by_step.split([len(rows) for rows in steps])
        paths, ended = self.opening + first, []  # (sequences, labels): over all the paths that reach each label
        for emitted in rest:
            ended.append(paths[len(emitted) :])
            paths = (paths[: len(emitted), :, None] + self.transitions).logsumexp(1) + emitted
        return (torch.cat([paths, *ended]) + self.closing).logsumexp(1).sum()


def viterbi(emissions: Floats, lengths: Ints, moves: Rules) -> Ints:
    """Each row's tag on the best path through its sequence."""
    tags, best = np.zeros(len(emissions), np.int64), emissions.astype(np.float64)  # a long text sums many scores
    steps = Steps.of(offsets(lengths), lengths).each()
    for position, rows in enumerate(steps):
        best[rows] += moves.onward(best[rows - 1]) if position else moves.opening
    going_on = 0
    for rows in reversed(steps):
        onward = moves.into(tags[rows[:going_on] + 1])
        tags[rows[:going_on]] = (best[rows[:going_on]] + onward).argmax(1)
        tags[rows[going_on:]] = (best[rows[going_on:]] + moves.closing).argmax(1)
        going_on = len(rows)
    return tags
