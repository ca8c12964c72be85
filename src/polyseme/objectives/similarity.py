"""Sentence vectors from pairs: cosines that rank as the scores do, or that pick each text's partner from the rest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from polyseme.layers.run import Run
from polyseme.networks.network import Network
from polyseme.networks.pooling import Pooler
from polyseme.packing import Batch, Floats, Ints
from polyseme.training.objective import Objective

_SHARPNESS = 20.0  # on the cosines


class Similarity(Objective):
    def __init__(self, network: Network, pooler: Pooler, pairs: Ints, scores: Floats | None) -> None:
        """`pairs` is (examples, 2) indices into the pooler's texts, which are all different."""
        super().__init__()
        self.network, self.pooler, self.pairs, self.scores, self.examples = network, pooler, pairs, scores, len(pairs)

    def token_ids(self) -> Ints:
        return self.pooler.texts.inputs["ids"]

    def counts(self, examples: Ints) -> dict[str, int]:
        return {"pairs": len(examples)}

    def batches(self, examples: Ints, token_budget: int) -> Iterator[Batch]:
        """One, whatever the budget: each pair is judged against the step's others."""
        texts = self.pooler.texts
        yield replace(texts.batch(texts.sequences_of(np.unique(self.pairs[examples]))), targets={"examples": examples})

    def forward(self, batch: Batch, run: Run) -> dict[str, Tensor]:
        examples, tensor = batch.targets["examples"], run.kernels.tensor
        chosen, places = np.unique(self.pairs[examples], return_inverse=True)
        vectors = functional.normalize(self.pooler.vectors(self.network.backbone, run, [batch], chosen))
        firsts, seconds = places.reshape(-1, 2).T
        cosines = _SHARPNESS * vectors[tensor(firsts)] @ vectors[tensor(seconds)].T
        if self.scores is not None:  # CoSENT: each two pairs whose cosines are in the wrong order cost something
            own, scores = cosines.diagonal(), self.scores[examples]
            excess = (own[:, None] - own).flatten()[tensor(np.flatnonzero(scores[:, None] < scores))]
            return {"pairs": functional.pad(excess, (0, 1)).logsumexp(0) * len(examples)}
        # Another pair's text is no rival if it is this pair's own, or has this pair's first text for a partner too.
        related = (firsts[:, None] == firsts) | (seconds[:, None] == seconds) | (firsts[:, None] == seconds)
        cosines = cosines.masked_fill(tensor(related & ~np.eye(len(examples), dtype=bool)), -torch.inf)
        return {"pairs": -(cosines.log_softmax(1) + cosines.log_softmax(0)).diagonal().sum() / 2}
