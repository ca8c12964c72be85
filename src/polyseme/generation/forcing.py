"""How likely each of several given outputs is, with every prompt read once."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from polyseme.generation.batching import Budget
from polyseme.generation.decoder import Decoder, Prompt
from polyseme.packing import Floats, Ints

Question = tuple[Prompt, Sequence[Ints]]  # and its candidates, of a token or more each


def candidate_logprobs(decoder: Decoder, questions: Iterable[Question], budget: Budget) -> Iterator[Floats]:
    """For each question, each candidate's log-probability."""
    group, sequences, intake = list[Question](), 0, 0
    for prompt, candidates in questions:
        if group and (sequences + len(candidates) > budget.sequences or intake + prompt.tokens > budget.intake):
            yield from _together(decoder, group)
            group, sequences, intake = [], 0, 0
        group.append((prompt, candidates))
        sequences, intake = sequences + len(candidates), intake + prompt.tokens
    if group:
        yield from _together(decoder, group)


def _together(decoder: Decoder, questions: Sequence[Question]) -> Iterator[Floats]:
    """Candidates share a sequence for as long as they agree, and then fork as beams do."""
    counts = [len(candidates) for _, candidates in questions]
    candidates = [candidate for _, own in questions for candidate in own]
    lengths, totals = np.array(list(map(len, candidates))), np.zeros(len(candidates), np.float32)
    live, rows = np.arange(len(candidates)), np.repeat(np.arange(len(questions)), counts)  # each one's row of logits
    logits = decoder.step(live[:0], live[:0], [prompt for prompt, _ in questions])
    for place in range(lengths.max()):
        tokens = np.array([candidates[index][place] for index in live])
        totals[live] += logits.log_softmax(1).numpy()[rows, tokens]
        if (goes_on := lengths[live] > place + 1).any():
            forks, rows = np.unique(np.stack([rows, tokens])[:, goes_on], axis=1, return_inverse=True)
            live, rows, logits = live[goes_on], rows.ravel(), decoder.step(forks[0], forks[1])
    return iter(np.split(totals, np.cumsum(counts)[:-1]))
