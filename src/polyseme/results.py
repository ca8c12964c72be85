"""What the library returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prediction:
    label: str
    score: float  # the label's probability
    scores: dict[str, float]  # every label's
    input: tuple[str, ...]  # the text, or the pair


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
    baseline: dict[str, float]  # TF-IDF's scores
    warnings: list[str]
