"""Losses on a sequence head: one or several classes, a number, or the best of several choices."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from polyseme.kernels.noise import Noise
from polyseme.kernels.plain import Kernels
from polyseme.layers.run import Run
from polyseme.networks.heads import sequence_means
from polyseme.networks.network import Network
from polyseme.networks.probing import average_in_last_layer, fit_output
from polyseme.networks.transformer import Transformer
from polyseme.packing import Batch, Encoded, Floats, Ints, Layout, offsets, spans, within_budget
from polyseme.training.objective import Objective

Loss = Callable[[Tensor, Tensor], Tensor]  # (rows, outputs) logits and the rows' targets -> a loss for each row

_HEAD_SAMPLE, _PROBE_SAMPLE = 128, 1024  # sequences


def one_class(logits: Tensor, classes: Tensor) -> Tensor:
    return functional.cross_entropy(logits, classes, reduction="none")


def several_labels(logits: Tensor, present: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, present.float(), reduction="none").sum(1)


def squared_error(logits: Tensor, values: Tensor) -> Tensor:
    return (logits[:, 0] - values).square()


class SequenceObjective(Objective):
    """Each window of a long text learns the text's target, and together they weigh as much as one short text."""

    def __init__(
        self, network: Network, texts: Encoded, targets: NDArray[Any], loss: Loss, weights: Floats | None = None
    ) -> None:
        super().__init__()
        self.network, self.texts, self.targets, self.loss, self.examples = network, texts, targets, loss, len(targets)
        self.weights = np.ones(len(targets), np.float32) if weights is None else weights
        self.windows = texts.window_counts()

    @torch.no_grad()
    def start_new_head(self, kernels: Kernels) -> None:
        head = self.network.head
        if head and head.can_standardise:
            run = Run(kernels, Noise(seed=0, step=-1))  # with dropout, as the head will see them
            head.standardise(self._pooled(self._sample(_HEAD_SAMPLE), run))

    @torch.no_grad()
    def start_as_probe(self, kernels: Kernels) -> None:
        """For classes, on a backbone that `can_average`."""
        backbone, head, run = self.network.backbone, self.network.head, Run(kernels)
        assert head and isinstance(backbone, Transformer)
        average_in_last_layer(backbone.stack)
        self.start_new_head(kernels)
        pooled = self._pooled(sample := self._sample(_PROBE_SAMPLE), run)
        features = head.entered(pooled, Layout.packed(np.ones_like(sample)), run).cpu()
        classes = self.targets[self.texts.owners[sample] * self.examples // self.texts.texts]  # both orders share one
        # Standardising has made the channels level, and those that varied little are mostly noise.
        importances = pooled.std(0, correction=0).cpu() / features.std(0, correction=0).clamp_min(1e-6)
        fit_output(head.output, features, importances, torch.from_numpy(classes))

    def _sample(self, most: int) -> Ints:
        return np.random.default_rng(0).permutation(len(self.texts.lengths))[:most]

    def _pooled(self, sequences: Ints, run: Run) -> Tensor:
        head, budget = self.network.head, run.kernels.inference_tokens
        assert head
        batches = map(self.texts.batch, within_budget(sequences, self.texts.lengths, budget))
        return torch.cat([head.pooled(self.network.states(batch, run), batch) for batch in batches])

    def token_ids(self) -> Ints:
        return self.texts.inputs["ids"]

    def counts(self, examples: Ints) -> dict[str, int]:
        return {"task": len(examples)}

    def batches(self, examples: Ints, token_budget: int) -> Iterator[Batch]:
        for sequences in within_budget(self.texts.sequences_of(examples), self.texts.lengths, token_budget):
            owners = self.texts.owners[sequences]
            weights = (self.weights[owners] / self.windows[owners]).astype(np.float32)
            yield replace(self.texts.batch(sequences), targets={"true": self.targets[owners], "weights": weights})

    def forward(self, batch: Batch, run: Run) -> dict[str, Tensor]:
        true, weights = (run.kernels.tensor(batch.targets[name]) for name in ("true", "weights"))
        return {"task": self.loss(self._logits(batch, run), true) @ weights}

    def _logits(self, batch: Batch, run: Run) -> Tensor:
        logits: Tensor = self.network(batch, run)
        return logits


class GroupObjective(SequenceObjective):
    """An example is `sizes` texts in a row, which are read in one batch. Its logits are the mean of theirs."""

    def __init__(
        self, network: Network, texts: Encoded, targets: NDArray[Any], loss: Loss, weights: Floats | None, sizes: Ints
    ) -> None:
        super().__init__(network, texts, targets, loss, weights)
        self.sizes, self.firsts = sizes, offsets(sizes)
        self.tokens = np.add.reduceat(np.bincount(texts.owners, texts.lengths), self.firsts).astype(np.int64)

    def batches(self, examples: Ints, token_budget: int) -> Iterator[Batch]:
        for some in within_budget(examples, self.tokens, token_budget):
            texts = spans(self.firsts[some], self.sizes[some])
            targets = {"true": self.targets[some], "weights": self.weights[some]}
            shape = {"sizes": self.sizes[some], "windows": self.windows[texts]}
            yield replace(self.texts.batch(self.texts.sequences_of(texts)), targets=targets | shape)

    def _logits(self, batch: Batch, run: Run) -> Tensor:
        return self._joined(sequence_means(self.network(batch, run), batch.targets["windows"]), batch.targets["sizes"])

    def _joined(self, logits: Tensor, sizes: Ints) -> Tensor:
        return sequence_means(logits, sizes)


class ChoiceObjective(GroupObjective):
    """Each of an example's texts has one logit, and they compete."""

    def _joined(self, logits: Tensor, sizes: Ints) -> Tensor:
        return side_by_side(logits, sizes)


def side_by_side(logits: Tensor, sizes: Ints) -> Tensor:
    """(texts, 1) -> (examples, most choices), with no chance for the choices that an example lacks."""
    return torch.nn.utils.rnn.pad_sequence(list(logits[:, 0].split(sizes.tolist())), True, -torch.inf)
