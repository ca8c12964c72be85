"""The one attention, feed-forward layer and block."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from polyseme.kernels.plain import Norm, Scores
from polyseme.layers.run import Run
from polyseme.packing import Ints, Layout
from polyseme.spec import NormSpec, StackSpec


class Packed(NamedTuple):
    states: Tensor  # (rows, width)
    layout: Layout

    def select(self, rows: Ints, run: Run) -> "Packed":
        rounded = run.kernels.round_rows(len(rows))
        picked = run.kernels.tensor(np.pad(rows, (0, rounded - len(rows))))
        return Packed(self.states.index_select(0, picked), self.layout.select(rows).extended(rounded))


def make_norm(spec: NormSpec, width: int) -> Norm:
    return (nn.RMSNorm if spec.kind == "rms" else nn.LayerNorm)(width, eps=spec.eps)


class Branch(nn.Module):
    """A residual branch, whose norm comes before it or after the sum."""

    def __init__(self, spec: StackSpec, dropout: float) -> None:
        super().__init__()
        self.norm, self.norm_first, self.output_dropout = make_norm(spec.norm, spec.width), spec.norm.first, dropout

    def enter(self, stream: Packed, run: Run) -> Packed:
        return (
            Packed(run.kernels.add_norm(stream.states, None, self.norm), stream.layout) if self.norm_first else stream
        )

    def leave(self, stream: Packed, branch: Tensor, run: Run) -> Packed:
        drop = run.drop(self.output_dropout, stream.layout, "output")
        norm = None if self.norm_first else self.norm
        return Packed(run.kernels.add_norm(stream.states, branch, norm, drop), stream.layout)


class Attention(Branch):
    def __init__(self, spec: StackSpec) -> None:
        super().__init__(spec, spec.attention.output_dropout)
        inner, biased = spec.attention.heads * spec.attention.head_width, spec.attention.biased
        self.dropout = spec.attention.dropout
        # Queries stand apart because they may come from other rows than keys and values do.
        self.query = nn.Linear(spec.width, inner, biased)
        self.key_value = nn.Linear(spec.width, 2 * inner, biased)
        self.output = nn.Linear(inner, spec.width, biased)

    def forward(
        self, stream: Packed, scores: Scores, run: Run, source: Packed | None = None, read: Ints | None = None
    ) -> Packed:
        """Attends to `source`, or to the stream itself. With `read`, only those rows ask and come back."""
        asking = self.enter(stream, run)
        key_value, keys = self._own_keys(asking, run) if source is None else self._source_keys(source, run)
        if read is not None:
            asking, stream = asking.select(read, run), stream.select(read, run)
        query = run.kernels.project(asking.states, self.query)
        drop = run.drop(self.dropout, asking.layout, "weights")
        mixed = run.kernels.attend(query, key_value, asking.layout, keys, scores, drop)
        return self.leave(stream, run.kernels.project(mixed, self.output), run)

    def _own_keys(self, tokens: Packed, run: Run) -> tuple[Tensor, Layout]:
        key_value = run.kernels.project(tokens.states, self.key_value)
        return run.cache.extend(run.site, key_value, tokens.layout) if run.cache else (key_value, tokens.layout)

    def _source_keys(self, source: Packed, run: Run) -> tuple[Tensor, Layout]:
        return run.once(lambda: run.kernels.project(source.states, self.key_value)), source.layout


class FeedForward(Branch):
    def __init__(self, spec: StackSpec) -> None:
        super().__init__(spec, spec.feed_forward.output_dropout)
        self.spec = inner = spec.feed_forward
        if inner.gated:
            self.gated_up = nn.Linear(spec.width, 2 * inner.width, inner.biased)
        else:
            self.up = nn.Linear(spec.width, inner.width, inner.biased)
        self.down = nn.Linear(inner.width, spec.width, inner.biased)

    def forward(self, stream: Packed, run: Run) -> Packed:
        up = self.gated_up if self.spec.gated else self.up
        drop = run.drop(self.spec.dropout, stream.layout, "hidden")
        branch = run.kernels.feed_forward(self.enter(stream, run).states, up, self.down, self.spec.activation, drop)
        return self.leave(stream, branch, run)


class Block(nn.Module):
    def __init__(self, spec: StackSpec) -> None:
        super().__init__()
        self.attention = Attention(spec)
        self.cross_attention = Attention(spec) if spec.cross_attends else None
        self.feed_forward = FeedForward(spec)

    def forward(self, stream: Packed, scores: Scores, run: Run, source: Packed | None, read: Ints | None) -> Packed:
        stream = self.attention(stream, scores, run.at("attention"), read=read)
        if self.cross_attention:
            stream = self.cross_attention(stream, Scores(scores.heads, scores.scale), run.at("cross"), source)
        output: Packed = self.feed_forward(stream, run.at("feed-forward"))
        return output
