"""An architecture as data. A family turns a checkpoint's config into a `Spec`; `networks` builds it."""

from dataclasses import dataclass
from typing import Literal

Activation = Literal["gelu", "gelu-tanh", "relu", "silu", "tanh"]


@dataclass(frozen=True)
class NormSpec:
    eps: float
    kind: Literal["layer", "rms"] = "layer"
    first: bool = False  # before each branch and once at the end, rather than after each sum


@dataclass(frozen=True)
class LearnedPositions:
    """A table whose rows are added to the embeddings."""

    rows: int
    offset: int = 0  # the row of position 0


@dataclass(frozen=True)
class BucketedPositions:
    """A bias on attention scores for each head and range of distances, shared by the stack's layers."""

    buckets: int
    max_distance: int


@dataclass(frozen=True)
class EmbeddingSpec:
    segments: int = 0  # rows of the segment table
    normed: bool = True
    dropout: float = 0.0


@dataclass(frozen=True)
class AttentionSpec:
    heads: int
    head_width: int
    scale: float
    biased: bool = True
    dropout: float = 0.0  # on the attention weights
    output_dropout: float = 0.0


@dataclass(frozen=True)
class FeedForwardSpec:
    width: int
    activation: Activation
    gated: bool = False
    biased: bool = True
    dropout: float = 0.0  # between the two multiplies
    output_dropout: float = 0.0


@dataclass(frozen=True)
class StackSpec:
    layers: int
    width: int
    embedding: EmbeddingSpec
    positions: LearnedPositions | BucketedPositions
    attention: AttentionSpec
    feed_forward: FeedForwardSpec
    norm: NormSpec
    causal: bool = False
    cross_attends: bool = False
    final_dropout: float = 0.0

    @property
    def token_limit(self) -> int | None:
        return self.positions.rows - self.positions.offset if isinstance(self.positions, LearnedPositions) else None


@dataclass(frozen=True)
class TransformerSpec:
    vocabulary: int
    stack: StackSpec  # reads the user's text: an encoder, or a decoder that stands alone
    decoder: StackSpec | None = None  # the second stack of an encoder-decoder


@dataclass(frozen=True)
class SequenceHeadSpec:
    """The first token's state, a dense layer and its activation, then a logit per label."""

    activation: Activation
    dropout: float
    input_dropout: float = 0.0


@dataclass(frozen=True)
class LanguageHeadSpec:
    """An optional dense layer, activation and norm, then a logit per vocabulary row."""

    activation: Activation | None = None  # None: no dense layer and no norm
    biased: bool = True
    tied: bool = True
    scale: float = 1.0  # on the states, before the projection


@dataclass(frozen=True)
class Spec:
    backbone: TransformerSpec
    language_head: LanguageHeadSpec
    sequence_head: SequenceHeadSpec | None = None
