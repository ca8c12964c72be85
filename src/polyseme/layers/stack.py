"""The one stack: an encoder or a decoder."""

from torch import Tensor, nn

from polyseme.kernels.plain import Scores
from polyseme.layers.block import Block, Packed, make_norm
from polyseme.layers.embedding import Embedding
from polyseme.layers.positions import BucketBias
from polyseme.layers.run import Run
from polyseme.packing import Batch
from polyseme.spec import BucketedPositions, StackSpec


class Stack(nn.Module):
    def __init__(self, spec: StackSpec) -> None:
        super().__init__()
        self.spec = spec
        self.embedding = Embedding(spec)
        self.bias = None
        if isinstance(spec.positions, BucketedPositions):
            self.bias = BucketBias(spec.positions, spec.attention.heads, spec.causal)
        self.blocks = nn.ModuleList(Block(spec) for _ in range(spec.layers))
        self.norm = make_norm(spec.norm, spec.width) if spec.norm.first else None

    def forward(self, tokens: Tensor, batch: Batch, run: Run, source: Packed | None = None) -> Tensor:
        """The last states of `batch.read`, or of every row. The last block computes no others."""
        rows = batch.layout.rows
        layout = batch.layout.extended(run.kernels.round_rows(rows))
        scores = Scores(self.spec.attention.heads, self.spec.attention.scale, self.spec.causal, self.bias)
        stream = Packed(self.embedding(tokens, batch, layout, run), layout)
        for depth, block in enumerate(self.blocks, start=1):
            if run.tap:
                run.tap(stream.states[:rows])
            stream = block(stream, scores, run.at(depth), source, batch.read if depth == len(self.blocks) else None)
        states = run.kernels.add_norm(stream.states, None, self.norm)
        states = run.kernels.drop(states, run.drop(self.spec.final_dropout, stream.layout, "final"))
        states = states[: rows if batch.read is None else len(batch.read)]
        if run.tap:
            run.tap(states)
        return states
