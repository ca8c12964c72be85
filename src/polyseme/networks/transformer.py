"""The Transformer backbone: a token table under one stack or two."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from polyseme.layers.block import Packed
from polyseme.layers.run import Run
from polyseme.layers.stack import Stack
from polyseme.packing import Batch
from polyseme.spec import TransformerSpec


class Transformer(nn.Module):
    def __init__(self, spec: TransformerSpec) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.empty(spec.vocabulary, spec.stack.width))
        self.stack = Stack(spec.stack)
        self.decoder = Stack(spec.decoder) if spec.decoder else None

    def forward(self, batch: Batch, run: Run) -> Tensor:
        """(rows read, width). A batch with a source goes to the decoder, and its source to the first stack."""
        if batch.source is None or self.decoder is None:
            states: Tensor = self.stack(self.tokens, batch, run)
            return states
        source, encoding = batch.source, replace(run, cache=None, tap=None)
        encoded = Packed(run.once(lambda: self.stack(self.tokens, source, encoding)), source.layout)
        decoded: Tensor = self.decoder(self.tokens, batch, run.at("decoder"), encoded)
        return decoded
