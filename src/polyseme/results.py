"""What the library returns."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

_LARGEST_EXPONENT = 709  # past it a float overflows


@dataclass(frozen=True)
class Prediction:
    label: str | None  # None where the score is under `min_score`
    score: float  # the likeliest label's probability
    scores: dict[str, float]  # every label's
    input: tuple[str, ...]  # the text, or the pair


@dataclass(frozen=True)
class Labelling:
    labels: list[str]  # those that reach their thresholds, likeliest first
    scores: dict[str, float]  # every label's own probability
    input: tuple[str, ...]


@dataclass(frozen=True)
class Estimate:
    score: float  # a regression's value, or the cosine of a pair's vectors
    input: tuple[str, ...]


@dataclass(frozen=True)
class Span:
    start: int  # code points into the input
    end: int
    text: str
    label: str
    score: float


@dataclass(frozen=True)
class Tags:
    spans: list[Span]  # from left to right
    input: tuple[str, ...]


@dataclass(frozen=True)
class Answer:
    text: str  # empty where the context has no answer, or the score is under `min_score`
    start: int  # code points into the context
    end: int
    score: float
    input: tuple[str, ...]  # the question and the context


@dataclass(frozen=True)
class Choice:
    index: int | None  # from 0; None where the score is under `min_score`
    text: str
    score: float
    scores: list[float]  # each choice's probability
    input: tuple[str, ...]  # the context, then the choices


@dataclass(frozen=True)
class Writing:
    text: str
    input: tuple[str, ...]


@dataclass(frozen=True)
class Candidate:
    token: str  # as the vocabulary decodes it alone, so perhaps with a space or a mark of continuation
    score: float  # its probability
    text: str  # the input with this one mask replaced


@dataclass(frozen=True)
class Mask:
    start: int  # code points into the input
    end: int
    candidates: list[Candidate]  # best first


@dataclass(frozen=True)
class Filling:
    text: str  # the input with each mask replaced by its best candidate
    masks: list[Mask]  # from left to right; never empty
    input: tuple[str, ...]

    @property
    def candidates(self) -> list[Candidate]:
        """The first mask's."""
        return self.masks[0].candidates


def as_record(result: object) -> dict[str, Any]:
    """As JSON holds it."""
    return vars(result) | ({"candidates": result.candidates} if isinstance(result, Filling) else {})


@dataclass(frozen=True)
class Neighbor:
    word: str
    score: float  # the cosine


class Logprob(float):
    """The natural logarithm of a text's probability."""

    tokens: int  # how many were scored
    input: tuple[str, ...]  # the text, or the pair

    def __new__(cls, value: float, tokens: int = 0, input: tuple[str, ...] = ()) -> Self:
        logprob = super().__new__(cls, value)
        logprob.tokens, logprob.input = tokens, input
        return logprob

    @property
    def perplexity(self) -> float | None:
        """None if no token was scored."""
        return math.exp(min(-self / self.tokens, _LARGEST_EXPONENT)) if self.tokens else None


@dataclass(frozen=True)
class Report:
    """How a fine-tuning run went. Scores are on the validation rows."""

    base_model: str
    training_rows: int
    validation_rows: int
    steps: int
    best_step: int
    batch_size: int
    lr: float
    seed: int
    precision: str
    seconds: float
    scores: dict[str, float]
    baseline: dict[str, float]  # TF-IDF's scores, for the tasks that it can do
    warnings: list[str]
    task: str = "classify"
    previous: dict[str, float] = field(default_factory=dict)  # the starting model's, if it already did this task
    losses: list[list[float]] = field(default_factory=list)  # [step, training loss], at most a few hundred
    checks: list[dict[str, float]] = field(default_factory=list)  # "step", and the scores then

    def contenders(self) -> dict[str, dict[str, float]]:
        """Each model's scores, by what to call it."""
        every = {"this model": self.scores, "the old model": self.previous, "TF-IDF": self.baseline}
        return {name: scores for name, scores in every.items() if scores}


@dataclass(frozen=True)
class PretrainingReport:
    """How a pre-training run went. Scores are on the held-out passages."""

    objective: str
    noise: dict[str, Any]  # the options that shaped its samples
    context: int
    base_model: str | None
    teacher: str | None
    parameters: int
    corpus_tokens: int
    tokens: int  # trained on, over all epochs
    tokens_per_second: float
    steps: int
    best_step: int
    batch_size: int
    optimizer: str
    lr: float
    seed: int
    precision: str
    seconds: float
    scores: dict[str, float]
    previous: dict[str, float]  # before the first step, for a model that had been trained
    warnings: list[str]
    losses: list[list[float]]  # [step, training loss], at most a few hundred
    checks: list[dict[str, float]]  # "step", "tokens", "seconds", and the scores then


@dataclass(frozen=True)
class VectorsReport:
    """How word vectors were trained. Nothing is held out, so there are no scores."""

    objective: str
    words: int
    width: int
    buckets: int  # for fastText's n-grams
    parameters: int
    corpus_tokens: int
    coverage: float  # the share of those that have a vector
    window: int
    min_count: int
    cased: bool
    jamo: bool
    epochs: float
    lr: float
    seed: int
    threads: int  # with one, the same seed gives the same vectors
    seconds: float
    warnings: list[str]


@dataclass(frozen=True)
class Forecast:
    """What a pre-training run would take."""

    parameters: int  # of the model that is saved
    steps: int
    batch_size: int
    tokens: int
    flops: float
    devices: int
    bytes_per_device: int
    bytes_available: int  # to each, on this machine
    seconds: float


@dataclass(frozen=True)
class VectorsForecast(Forecast):
    """A step learns from one word and its context."""

    words: int
    epochs: float
