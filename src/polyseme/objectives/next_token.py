"""Each token of an output, given its prompt and the tokens before it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from polyseme.generation.decoder import Prompt
from polyseme.kernels.token_loss import cross_entropy
from polyseme.layers.run import Run
from polyseme.networks.heads import Head
from polyseme.networks.network import Network
from polyseme.objectives.regularising import language_states
from polyseme.packing import Batch, Ints, offsets, spans, within_budget
from polyseme.training.objective import Objective


def token_loss(head: Head, states: Tensor, tokens: Tensor, targets: Ints, run: Run, smoothing: float = 0.0) -> Tensor:
    """A language head's summed cross-entropy, for a target to each state. `tokens` is the backbone's table."""
    return cross_entropy(run.kernels, *head.operands(states, tokens, run), run.kernels.tensor(targets), smoothing)


class Lesson(NamedTuple):
    prompt: Prompt
    output: Ints  # every token that decoding should choose, the end token included

    @property
    def ids(self) -> Ints:
        """What the decoding stack reads. The last token is only predicted."""
        return np.concatenate([self.prompt.ids, self.output[:-1]])

    @property
    def languages(self) -> Ints | None:
        """For each of `ids`."""
        rows = self.prompt.languages
        return None if rows is None else np.repeat(np.array(rows), [len(self.prompt.ids), len(self.output) - 1])

    @property
    def size(self) -> int:
        return self.prompt.tokens + len(self.output) - 1


class NextToken(Objective):
    """An example is a lesson for each of its right outputs. Every output token of a step weighs the same."""

    head_rate = 1.0  # the head is as well trained as the rest

    def __init__(self, network: Network, examples: Sequence[Sequence[Lesson]]) -> None:
        super().__init__()
        self.network, self.examples = network, len(examples)
        self.lessons = [lesson for example in examples for lesson in example]
        self._counts = np.array(list(map(len, examples)))
        self._firsts = offsets(self._counts)
        self._sizes = np.array([lesson.size for lesson in self.lessons])

    def batches(self, examples: Ints, token_budget: int) -> Iterator[Batch]:
        return map(self._batch, within_budget(self._lessons_of(examples), self._sizes, token_budget))

    def counts(self, examples: Ints) -> dict[str, int]:
        return {"token": sum(len(self.lessons[index].output) for index in self._lessons_of(examples))}

    def forward(self, batch: Batch, run: Run) -> dict[str, Tensor]:
        network, (states, penalty) = self.network, language_states(self.network, batch, run)
        assert network.head
        return {
            "token": token_loss(network.head, states, network.backbone.tokens, batch.targets["next"], run) + penalty
        }

    def _lessons_of(self, examples: Ints) -> Ints:
        return spans(self._firsts[examples], self._counts[examples])

    def _batch(self, indices: Ints) -> Batch:
        lessons = [self.lessons[index] for index in indices]
        batch = Batch.of([lesson.ids for lesson in lessons], indices)
        if languages := [rows for lesson in lessons if (rows := lesson.languages) is not None]:
            batch.inputs["languages"] = np.concatenate(languages)
        written = np.array([len(lesson.output) for lesson in lessons])
        read = spans(batch.layout.starts + batch.layout.lengths - written, written)
        sources = [lesson.prompt.source for lesson in lessons if lesson.prompt.source is not None]
        return Batch(
            batch.layout,
            batch.inputs,
            read if len(read) < batch.layout.rows else None,
            Batch.of(sources, indices) if sources else None,
            {"next": np.concatenate([lesson.output for lesson in lessons])},
        )
