"""The one stack: an encoder or a decoder."""

from torch import Tensor, nn
from torch.nn import functional

from polyseme.kernels.attention import Scores
from polyseme.layers.block import Block, Packed, Sight, make_norm
from polyseme.layers.convolution import Convolution
from polyseme.layers.embedding import Embedding
from polyseme.layers.positions import BucketBias, DistanceTable, turns
from polyseme.layers.run import Run
from polyseme.packing import Batch, Layout
from polyseme.spec import BucketedPositions, DisentangledPositions, StackSpec


class Stack(nn.Module):
    def __init__(self, spec: StackSpec, token_width: int) -> None:
        super().__init__()
        self.spec, relative = spec, spec.relative
        self.embedding = Embedding(spec, token_width)
        self.bias = BucketBias(relative, spec) if isinstance(relative, BucketedPositions) else None
        self.distances = DistanceTable(relative, spec) if isinstance(relative, DisentangledPositions) else None
        self.blocks = nn.ModuleList(Block(spec, index) for index in range(spec.blocks or spec.layers))
        self.convolution = Convolution(spec.convolution, spec) if spec.convolution else None
        self.norm = make_norm(spec.final_norm, spec.width) if spec.final_norm else None

    def forward(self, tokens: Tensor, batch: Batch, run: Run, source: Packed | None = None) -> Tensor:
        """The last states of `batch.read`, or of every row. The last block computes no others."""
        rows, layers, blocks = batch.layout.rows, self.spec.layers, list(self.blocks)
        layout = batch.layout.extended(run.kernels.round_rows(rows))
        stream = embeddings = Packed(self.embedding(tokens, batch, layout, run), layout)
        for depth, sight in enumerate(self._sights(layout, run)):
            if run.tap:
                run.tap(stream.states[:rows])
            block, here = blocks[depth * len(blocks) // layers], run.at(depth + 1)
            read = batch.read if depth == layers - 1 else None
            if self.convolution and depth == 0:
                convolved = self.convolution(embeddings, block(stream, sight, here, source, None).states, here)
                stream = Packed(convolved, layout).select(read, run)
            elif run.late_positions is not None and depth == layers - 1:  # two passes over the same keys
                askers = _placed(stream.select(read, run), run.late_positions, run)
                askers = block(stream, sight, here, source, read, askers)
                stream = block(stream, sight, here.at("again"), source, read, askers)
            else:
                stream = block(stream, sight, here, source, read)
        states = run.kernels.add_norm(stream.states, None, self.norm)
        states = run.kernels.drop(states, run.drop(self.spec.final_dropout, stream.layout, "final"))
        states = states[: rows if batch.read is None else len(batch.read)]
        if run.tap:
            run.tap(states)
        return states

    def _sights(self, layout: Layout, run: Run) -> list[Sight]:
        bias = self.bias(run) if self.bias else None
        distances = self.distances(layout, run) if self.distances else None
        rotations = {each.rotation: each.head_width for each in self.spec.attentions if each.rotation}
        turned = {each: turns(each, width, run.kernels.tensor(layout.positions)) for each, width in rotations.items()}
        sights = []
        for depth, each in enumerate(self.spec.attentions):
            seed = run.noise.salt(f"{run.site}/{depth}/blocks") if run.noise else None
            scores = Scores(each.heads, each.scale, each.pattern, bias, seed=seed)
            sights.append(Sight(scores, turned[each.rotation] if each.rotation else None, distances))
        return sights


def _placed(rows: Packed, table: Tensor, run: Run) -> Packed:
    positions = functional.embedding(run.kernels.tensor(rows.layout.positions), table)
    return Packed(rows.states + positions.to(rows.states.dtype), rows.layout)
