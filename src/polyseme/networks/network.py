"""A backbone under a head."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from polyseme.kernels.noise import Noise
from polyseme.kernels.plain import Kernels
from polyseme.layers.run import Run
from polyseme.networks.heads import LanguageHead, SequenceHead
from polyseme.networks.transformer import Transformer
from polyseme.packing import Batch


class Network(nn.Module):
    def __init__(self, backbone: Transformer, head: SequenceHead | LanguageHead | None = None) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    @property
    def head_kind(self) -> str | None:
        return None if self.head is None else self.head.kind

    def forward(self, batch: Batch, run: Run | None = None) -> Tensor:
        """The head's logits, or with no head the last states."""
        run = run or self._plain_run()
        if self.head is None:
            output: Tensor = self.backbone(batch, run)
            return output
        states = self.backbone(replace(batch, read=self.head.reads(batch)), run)
        logits: Tensor = self.head(states, batch, run.at("head"), self.backbone)
        return logits

    def _plain_run(self) -> Run:
        """As any torch module behaves: dropout in training mode, drawn from torch's generator."""
        noise = Noise(seed=int(torch.randint(2**31, ())), step=0) if self.training else None
        return Run(Kernels(self.backbone.tokens.device), noise)
