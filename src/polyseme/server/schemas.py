"""The bodies of Polyseme's own routes. Only what is declared here can be asked for, and none of it is a path."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, FailFast, Field, model_validator

from polyseme import results

MOST_FIELDS = 100

type Texts = Annotated[list[str], FailFast()]
type Short = Annotated[str, Field(min_length=1, max_length=200)]
type Stops = Short | Annotated[list[Short], Field(max_length=16)]
type Row = str | Texts | Annotated[dict[str, str | Texts], FailFast()]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, given: object) -> object:
        """pydantic would take seconds to list a flood of unknown ones."""
        if isinstance(given, dict) and len(given) > MOST_FIELDS:
            raise ValueError(f"there are more than {MOST_FIELDS} fields")
        return given


class Options(Body):
    """Each is the option of that name in `polyseme predict`."""

    classes: Annotated[list[Short], Field(max_length=1000)] | None = None
    hypothesis: Short | None = None
    min_score: float | None = None
    top_k: int | None = None
    max_new_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: Stops | None = None
    source_language: Short | None = None
    target_language: Short | None = None


class PredictRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": ["A joy from start to end."]}]})

    inputs: Annotated[list[Row], FailFast(), Field(description="Texts, lists of texts, or objects with named texts.")]
    options: Options | None = None


class PredictReply(BaseModel):
    model: str
    results: list[
        results.Prediction
        | results.Labelling
        | results.Estimate
        | results.Tags
        | results.Answer
        | results.Choice
        | results.Writing
        | results.Filling
    ]
    warnings: list[str]


class Identity(BaseModel):
    status: Literal["ok"] = "ok"
    model: str
    fingerprint: str = Field(description="A hash of the weights.")
    family: str
    task: str | None = Field(description="What /predict does, if anything.")
    labels: list[str]
    fields: list[str] = Field(description="The texts that make one input.")
    may_pair: bool = Field(description="Whether a second text may follow, where the model does not say.")
    routes: list[str] = Field(description="Those that this model can answer.")
    precision: str
    device: str
    version: str
    limits: dict[str, int]


class Fault(BaseModel):
    message: str
    type: Literal["invalid_request_error", "server_error"]


class ErrorReply(BaseModel):
    """As OpenAI's clients expect it."""

    error: Fault
