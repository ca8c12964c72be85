"""Heads: from a backbone's states to fp32 logits."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from polyseme.kernels.plain import ACTIVATIONS
from polyseme.layers.block import make_norm
from polyseme.layers.run import Run
from polyseme.networks.transformer import Transformer
from polyseme.packing import Batch, Ints
from polyseme.spec import LanguageHeadSpec, SequenceHeadSpec, TransformerSpec

_START_DEVIATION = 0.5  # where tanh is still nearly straight
_LARGEST_GAIN = 8.0  # or training's first moves would saturate it


class SequenceHead(nn.Module):
    """(sequences, labels)"""

    kind = "sequence"

    def __init__(self, spec: SequenceHeadSpec, width: int, labels: int) -> None:
        super().__init__()
        self.spec = spec
        self.dense = nn.Linear(width, width)
        self.output = nn.Linear(width, labels)

    def reads(self, batch: Batch) -> Ints | None:
        return batch.layout.starts

    @torch.no_grad()
    def standardise(self, states: Tensor) -> None:
        """Sets the dense layer to centre and scale each channel of states like these.

        A pre-trained model's first-token states differ little from text to text. A head that starts from them as they
        are spends most of a short run growing large enough to tell them apart.
        """
        dropout = self.spec.input_dropout
        variance = states.var(0, correction=0) + dropout / (1 - dropout) * states.square().mean(0)
        gains = (_START_DEVIATION / variance.sqrt()).clamp_max(_LARGEST_GAIN)
        self.dense.weight.copy_(gains.diag())
        self.dense.bias.copy_(-gains * states.mean(0))

    def forward(self, states: Tensor, batch: Batch, run: Run, backbone: Transformer) -> Tensor:
        layout = batch.layout.select(batch.layout.starts)
        states = run.kernels.drop(states.float(), run.drop(self.spec.input_dropout, layout, "input"))
        pooled = ACTIVATIONS[self.spec.activation](self.dense(states))
        logits: Tensor = self.output(run.kernels.drop(pooled, run.drop(self.spec.dropout, layout, "pooled")))
        return logits


class LanguageHead(nn.Module):
    """(rows read, vocabulary)"""

    kind = "language"

    def __init__(self, spec: LanguageHeadSpec, backbone: TransformerSpec) -> None:
        super().__init__()
        self.spec, width = spec, backbone.stack.width
        if spec.activation:
            self.dense = nn.Linear(width, width)
            self.norm = make_norm(backbone.stack.norm, width)
        self.projection = None if spec.tied else nn.Parameter(torch.empty(backbone.vocabulary, width))
        self.bias = nn.Parameter(torch.empty(backbone.vocabulary)) if spec.biased else None

    def reads(self, batch: Batch) -> Ints | None:
        return batch.read

    def forward(self, states: Tensor, batch: Batch, run: Run, backbone: Transformer) -> Tensor:
        states = states.float()
        if self.spec.activation:
            states = self.norm(ACTIVATIONS[self.spec.activation](self.dense(states)))
        projection = backbone.tokens if self.projection is None else self.projection
        return functional.linear(states * self.spec.scale, projection, self.bias)
