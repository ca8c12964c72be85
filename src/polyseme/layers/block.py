"""The one attention, feed-forward layer and block."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from polyseme.kernels.attention import Relative, Scores
from polyseme.kernels.plain import Kernels, Norm, Turns
from polyseme.layers.cache import Keys
from polyseme.layers.run import Run
from polyseme.packing import Ints, Layout
from polyseme.spec import AttentionSpec, DisentangledPositions, FeedForwardSpec, NormSpec, StackSpec


class Packed(NamedTuple):
    states: Tensor  # (rows, width)
    layout: Layout

    def select(self, rows: Ints | None, run: Run) -> "Packed":
        if rows is None:
            return self
        rounded = run.kernels.round_rows(len(rows))
        picked = run.kernels.tensor(np.pad(rows, (0, rounded - len(rows))))
        return Packed(self.states.index_select(0, picked), self.layout.select(rows).extended(rounded))


class Distances(NamedTuple):
    """The vectors of disentangled positions, before a layer has projected them."""

    vectors: Packed
    rows: Tensor  # as in `Relative`


@dataclass(frozen=True)
class Sight:
    """How one layer's tokens see each other."""

    scores: Scores
    turns: Turns | None = None  # per row
    distances: Distances | None = None


def make_norm(spec: NormSpec, width: int) -> Norm:
    return nn.RMSNorm(width, spec.eps) if spec.kind == "rms" else nn.LayerNorm(width, spec.eps, bias=spec.biased)


class Branch(nn.Module):
    """A residual branch, whose norm comes before it or after the sum."""

    def __init__(self, norm: Norm | None, norm_first: bool, dropout: float) -> None:
        super().__init__()
        self.norm, self.norm_first, self.output_dropout = norm, norm_first, dropout

    def enter(self, stream: Packed, run: Run) -> Packed:
        return (
            Packed(run.kernels.add_norm(stream.states, None, self.norm), stream.layout) if self.norm_first else stream
        )

    def leave(self, stream: Packed, branch: Tensor, run: Run) -> Packed:
        drop = run.drop(self.output_dropout, stream.layout, "output")
        norm = None if self.norm_first else self.norm
        return Packed(run.kernels.add_norm(stream.states, branch, norm, drop), stream.layout)


class Attention(Branch):
    def __init__(self, stack: StackSpec, spec: AttentionSpec, normed: bool = True) -> None:
        norm = make_norm(stack.norm, stack.width) if normed else None
        super().__init__(norm, stack.final_norm is not None, spec.output_dropout)
        self.dropout, inner = spec.dropout, spec.heads * spec.head_width
        self.query = nn.Linear(stack.width, inner, "query" in spec.biased)
        self.key = nn.Linear(stack.width, inner, "key" in spec.biased)
        self.value = nn.Linear(stack.width, inner, "value" in spec.biased)
        self.output = nn.Linear(inner, stack.width, "output" in spec.biased)
        self.relative = relative = stack.relative
        if isinstance(relative, DisentangledPositions) and relative.own_projections:
            if relative.for_queries:
                self.distance_key = nn.Linear(stack.width, inner, relative.key_biased)
            if relative.for_keys:
                self.distance_query = nn.Linear(stack.width, inner)

    def forward(self, asking: Packed, tokens: Packed | None, sight: Sight, run: Run, read: Ints | None) -> Tensor:
        """What `asking` finds among `tokens` and the cache. `read` says which of the tokens it is, if not all."""
        query, keys = self._projected(asking, tokens, run.kernels)
        if sight.turns:
            query = run.kernels.rotate(query, sight.turns.at(read, len(query)))
            keys = keys and keys._replace(key=run.kernels.rotate(keys.key, sight.turns))
        if run.cache:
            keys = run.cache.joined(run.site, keys)
        assert keys
        scores = sight.scores
        if sight.distances:
            scores = replace(scores, relative=self._relative(sight.distances, run))
        drop = run.drop(self.dropout, asking.layout, "weights")
        mixed = run.kernels.attend(query, keys.key, keys.value, asking.layout, keys.layout, scores, drop, keys.slots)
        return run.kernels.project(mixed, self.output)

    def _projected(self, asking: Packed, tokens: Packed | None, kernels: Kernels) -> tuple[Tensor, Keys | None]:
        """There are no tokens where a decoding step brings no new source: the cache holds them all."""
        if tokens is None:
            return kernels.project(asking.states, self.query), None
        if tokens is asking:
            query, key, value = kernels.project_each(tokens.states, (self.query, self.key, self.value))
        else:
            query = kernels.project(asking.states, self.query)
            key, value = kernels.project_each(tokens.states, (self.key, self.value))
        return query, Keys(key, value, tokens.layout)

    def _relative(self, distances: Distances, run: Run) -> Relative:
        spec, (vectors, layout) = self.relative, distances.vectors
        assert isinstance(spec, DisentangledPositions)
        vectors = run.kernels.drop(vectors, run.drop(spec.dropout, layout, "distances"))

        def projected(name: str) -> Tensor:
            return run.kernels.project(vectors, getattr(self, f"distance_{name}" if spec.own_projections else name))

        return Relative(
            distances.rows,
            keys=projected("key") if spec.for_queries else None,
            queries=projected("query") if spec.for_keys else None,
        )


class FeedForward(Branch):
    def __init__(self, spec: FeedForwardSpec, width: int, norm: NormSpec | None, norm_first: bool) -> None:
        super().__init__(make_norm(norm, width) if norm else None, norm_first, spec.output_dropout)
        self.spec = spec
        self.add_module("gate" if spec.gated else "up", nn.Linear(width, spec.width, spec.biased))
        self.gated = nn.Linear(width, spec.width, spec.biased) if spec.gated else None
        self.down = nn.Linear(spec.width, width, spec.biased)

    def forward(self, entered: Packed, run: Run) -> Tensor:
        drop = run.drop(self.spec.dropout, entered.layout, "hidden")
        activated: Any = self.gate if self.spec.gated else self.up
        return run.kernels.feed_forward(entered.states, activated, self.down, self.spec.activation, drop, self.gated)


class Block(nn.Module):
    def __init__(self, spec: StackSpec, index: int) -> None:
        super().__init__()
        self.parallel, norm_first = spec.parallel, spec.final_norm is not None
        self.attention = Attention(spec, spec.attentions[index], normed=spec.first_norm or index > 0)
        self.cross_attention = Attention(spec, spec.attentions[index]) if spec.cross_attends else None
        self.feed_forward = FeedForward(spec.feed_forward, spec.width, None if spec.parallel else spec.norm, norm_first)

    def forward(
        self, stream: Packed, sight: Sight, run: Run, source: Packed | None, read: Ints | None,
        askers: Packed | None = None,
    ) -> Packed:  # fmt: skip
        """With `read`, only those rows ask and come back. `askers` are states that ask in their place."""
        attention, here = self.attention, run.at("attention")
        tokens = attention.enter(stream, here)
        asking = attention.enter(askers, here) if askers else tokens.select(read, here)
        stream = askers or stream.select(read, here)
        stream = attention.leave(stream, attention(asking, tokens, sight, here, read), here)
        if cross := self.cross_attention:
            here, whole = run.across(), Sight(Scores(sight.scores.heads, sight.scores.scale))
            stream = cross.leave(stream, cross(cross.enter(stream, here), source, whole, here, None), here)
        feed_forward, here = self.feed_forward, run.at("feed-forward")
        entered = asking if self.parallel else feed_forward.enter(stream, here)
        return feed_forward.leave(stream, feed_forward(entered, here), here)
