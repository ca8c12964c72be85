"""Which tokens may come next: the repetition penalty, bans, and forced tokens."""

import numpy as np

from polyseme.generation.settings import Settings
from polyseme.packing import Floats, Ints


class Rules:
    """The settings as they apply to one prompt. `context` bounds the prompt and the new tokens together."""

    def __init__(self, settings: Settings, prompt_length: int, context: int) -> None:
        least, most = settings.lengths.after(prompt_length)
        self.settings, self.prompt_length = settings, prompt_length
        self.least, self.most = least, min(most, context - prompt_length)  # new tokens
        self.is_cramped = self.most == context - prompt_length  # a higher limit would not help
        self._forced_steps = int(prompt_length == 1 and bool(settings.forced_first))
        self.only_bans = not (settings.forced_last or self._forced_steps or settings.repetition_penalty != 1)

    def apply(self, scores: Floats, history: Ints) -> None:
        """Edits `scores`, (sequences, vocabulary), given each sequence's tokens so far, its prompt included."""
        settings, written = self.settings, history.shape[1] - self.prompt_length
        if settings.forced_last and written == self.most - 1:
            return _force(scores, settings.forced_last)
        if written < self._forced_steps:
            return _force(scores, settings.forced_first)
        if settings.repetition_penalty != 1:
            _penalize(scores, history, settings.repetition_penalty)
        if settings.no_repeat_ngram:
            _ban_repeats(scores, history, settings.no_repeat_ngram)
        for *opening, last in settings.banned_phrases:
            if len(opening) <= history.shape[1]:
                scores[(history[:, -len(opening) :] == opening).all(axis=1), last] = -np.inf
        banned = settings.banned
        if written < self.least:
            banned += settings.end_tokens
        if written == self._forced_steps:
            banned += settings.banned_first
        for token in banned:
            scores[:, token] = -np.inf
        return None


def _force(scores: Floats, tokens: tuple[int, ...]) -> None:
    scores.fill(-np.inf)
    scores[:, tokens] = 0


def _penalize(scores: Floats, history: Ints, penalty: float) -> None:
    for row, tokens in zip(scores, history, strict=True):
        seen = row[tokens]
        row[tokens] = np.where(seen < 0, seen * penalty, seen / penalty)


def _ban_repeats(scores: Floats, history: Ints, size: int) -> None:
    """Bans the token that followed each earlier appearance of the last `size - 1` tokens."""
    runs = history.shape[1] - size + 1
    if runs > 0:
        matches = np.ones((len(history), runs), bool)  # by where the earlier run starts
        for offset in range(size - 1):
            matches &= history[:, offset : offset + runs] == history[:, runs + offset, None]
        sequences, starts = matches.nonzero()
        scores[sequences, history[sequences, starts + size - 1]] = -np.inf
