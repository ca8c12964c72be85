"""From token ids to a stack's first states."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from polyseme.layers.block import make_norm
from polyseme.layers.run import Run
from polyseme.packing import Batch, Ints, Layout
from polyseme.spec import LearnedPositions, StackSpec


class Embedding(nn.Module):
    """Positions, segments and a norm. The token table belongs to the backbone, whose stacks and head share it."""

    def __init__(self, spec: StackSpec) -> None:
        super().__init__()
        self.dropout = spec.embedding.dropout
        learned = spec.positions if isinstance(spec.positions, LearnedPositions) else None
        self.offset = learned.offset if learned else 0
        self.positions = nn.Parameter(torch.empty(learned.rows, spec.width)) if learned else None
        segments = spec.embedding.segments
        self.segments = nn.Parameter(torch.empty(segments, spec.width)) if segments else None
        self.norm = make_norm(spec.norm, spec.width) if spec.embedding.normed else None

    def forward(self, tokens: Tensor, batch: Batch, layout: Layout, run: Run) -> Tensor:
        """`layout` is the batch's, perhaps with a gap at the end."""

        def look_up(table: Tensor, indices: Ints) -> Tensor:
            return functional.embedding(run.kernels.tensor(np.pad(indices, (0, layout.rows - len(indices)))), table)

        ids = batch.inputs["ids"]
        added = None if self.positions is None else look_up(self.positions, layout.positions + self.offset)
        if self.segments is not None:
            segments = look_up(self.segments, batch.inputs.get("segments", np.zeros_like(ids)))
            added = segments if added is None else added + segments
        states = run.kernels.add_norm(look_up(tokens, ids), added, self.norm).to(run.kernels.dtype)
        return run.kernels.drop(states, run.drop(self.dropout, layout, "embedding"))
