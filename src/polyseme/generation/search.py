"""One prompt's search for its continuation: along a single path, or with beams."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from polyseme.generation.choosing import best, draw, sampling_weights
from polyseme.generation.rules import Rules
from polyseme.packing import Floats, Ints


class Search(ABC):
    def __init__(self, prompt: Ints, rules: Rules) -> None:
        self.rules, self.settings = rules, rules.settings
        self.parents: list[int] = []  # per live sequence, its row among the last logits; empty once the search is over
        self.tokens: list[int] = []  # per live sequence, its newest token
        self.is_cut = False  # the length limit ended it
        self._history = prompt[None]  # (live sequences, tokens so far)

    @abstractmethod
    def advance(self, logits: Floats, likeliest: int) -> list[int]:
        """Takes (live sequences, vocabulary) and overwrites it. Returns the tokens that have just become certain.

        `likeliest` is the first row's best token.
        """

    @property
    def _written(self) -> int:
        return len(self._history[0]) - self.rules.prompt_length

    def _extend(self, parents: list[int], tokens: list[int]) -> None:
        self.parents, self.tokens = parents, tokens
        newest = np.array(tokens, np.int64)[:, None]
        self._history = np.concatenate([self._history.take(parents, axis=0), newest], axis=1)

    def _end(self, output: Ints) -> None:
        self.parents, self.tokens = [], []
        if len(output) == self.rules.most:
            self.is_cut = bool(self.settings.forced_last) or output[-1] not in self.settings.end_tokens


class SinglePath(Search):
    """Takes the likeliest token, or draws one."""

    def __init__(self, prompt: Ints, rules: Rules, random: np.random.Generator) -> None:
        super().__init__(prompt, rules)
        self._random = random

    def advance(self, logits: Floats, likeliest: int) -> list[int]:
        self.rules.apply(logits, self._history)
        scores = logits[0]
        token = likeliest if self.rules.only_bans and scores[likeliest] > -np.inf else int(scores.argmax())
        if scores[token] == -np.inf:  # every token is banned
            self._end(self._history[0, self.rules.prompt_length :])
            return []
        if self.settings.sampling:
            token = draw(sampling_weights(scores, self.settings.sampling), self._random)
        self._extend([0], [token])
        if token in self.settings.end_tokens or self._written == self.rules.most:
            self._end(self._history[0, self.rules.prompt_length :])
        return [token]


class BeamSearch(Search):
    """Keeps the likeliest sequences. An ended one is rated by its log-probability over a power of its length."""

    def __init__(self, prompt: Ints, rules: Rules) -> None:
        super().__init__(prompt, rules)
        self._totals = np.zeros(1, np.float32)  # per live sequence, its log-probability; falling
        self._ratings: list[float] = []  # of the best ended sequences, falling; at most one for each beam
        self._winner: Ints | None = None  # the best of those, its prompt included
        self._certain = len(prompt)  # tokens that every sequence still in the running shares

    def advance(self, logits: Floats, likeliest: int) -> list[int]:
        beams, end_tokens, length = self.settings.beams, self.settings.end_tokens, self._written + 1
        vocabulary = logits.shape[1]
        totals, live = self._candidate_totals(logits), list[int]()
        # Enough candidates to refill the beams, should each of them offer every end token.
        for rank, place in enumerate(best(totals, beams * (1 + len(end_tokens))).tolist()):
            parent, token = divmod(place, vocabulary)
            if token in end_tokens or length == self.rules.most:
                if rank < beams:
                    self._retire(parent, token, self._rating(totals[place], length))
            elif len(live) < beams:
                live.append(place)
        fallback = self._history[0]  # serves if every token is banned before any sequence has ended
        self._extend([place // vocabulary for place in live], [place % vocabulary for place in live])
        self._totals = totals[live]
        if live and self._may_improve():
            return self._newly_shared()
        winner = fallback if self._winner is None else self._winner
        self._end(winner[self.rules.prompt_length :])
        return list(winner[self._certain :].tolist())

    def _candidate_totals(self, logits: Floats) -> Floats:
        """The log-probability of each live sequence followed by each token, flat."""
        _normalize(logits)
        self.rules.apply(logits, self._history)
        if self.settings.renormalize:
            _normalize(logits)
            logits[np.isnan(logits[:, 0])] = -np.inf  # a sequence with every token banned
        logits += self._totals[:, None]
        return logits.ravel()

    def _rating(self, total: np.float32, length: int) -> float:
        return float(float(total) / length**self.settings.length_penalty)

    def _retire(self, parent: int, token: int, rating: float) -> None:
        if not self._ratings or rating > self._ratings[0]:
            self._winner = np.append(self._history[parent], token)
        self._ratings = sorted([*self._ratings, rating], reverse=True)[: self.settings.beams]

    def _may_improve(self) -> bool:
        settings = self.settings
        if len(self._ratings) < settings.beams:
            return True
        if settings.early_stopping == "never":  # rate the best live sequence at its most favourable length
            length = self.rules.most if settings.length_penalty > 0 else self._written
        elif settings.early_stopping:
            return False
        else:
            length = self._written
        return self._rating(self._totals[0], length) > self._ratings[-1]

    def _newly_shared(self) -> list[int]:
        open_part = self._history[:, self._certain :]
        agree = (open_part == open_part[0]).all(axis=0)
        if self._winner is not None:
            rest = self._winner[self._certain :]
            agree = agree[: len(rest)] & (open_part[0, : len(rest)] == rest)
        shared = len(agree) if agree.all() else int(agree.argmin())
        self._certain += shared
        return list(open_part[0, :shared].tolist())


def _normalize(scores: Floats) -> None:
    """To log-probabilities, in place. This fused pass is faster than NumPy's exponential alone."""
    tensor = torch.from_numpy(scores)
    torch.log_softmax(tensor, dim=1, out=tensor)
