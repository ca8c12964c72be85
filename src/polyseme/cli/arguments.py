"""How the commands spell their arguments and groups of options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from polyseme.options import (
    AbstainOptions,
    AimOptions,
    CarryOptions,
    DecodingOptions,
    HardwareOptions,
    LayerOptions,
    LengthOptions,
    NeighborOptions,
    NoiseOptions,
    OriginOptions,
    PlanOptions,
    ReadOptions,
    RecipeOptions,
    RevisionOptions,
    ScaleOptions,
    ScoringOptions,
    ShapeOptions,
    SourceOptions,
    SteeringOptions,
    TableOptions,
    TaskOptions,
    TemplateOptions,
    TrainingOptions,
    VectorOptions,
    ZeroShotOptions,
)

ModelName = Annotated[str, Parameter(help="A hub name, with @REVISION if it is pinned, or a folder.")]
DataFile = Annotated[str, Parameter(help="A table, JSON, CoNLL, lines of text, or aligned files as A,B.")]
OptionalFile = Annotated[str | None, Parameter(help="A file of texts, unless --input gives them.")]
Typed = Annotated[
    list[str] | None,
    Parameter(
        name="--input",
        consume_multiple=True,
        help="Texts instead of a file, two at a time for pairs, or a context and its choices. "
        "Write --input=TEXT if one starts with a hyphen.",
    ),
]
RowsOut = Annotated[Path | None, Parameter(help="A .csv, .tsv, .jsonl, .xlsx or .parquet file for rows and results.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
# A group must declare its options itself: cyclopts finds no help for those that it inherits.
Reading = Annotated[ReadOptions | None, Parameter(name="*", group="Reading the data")]
Length = Annotated[LengthOptions | None, Parameter(name="*", group="Reading the data")]
Training = Annotated[TrainingOptions | None, Parameter(name="*", group="Training")]
Purpose = Annotated[TaskOptions | None, Parameter(name="*", group="Reading the data")]
Recipe = Annotated[RecipeOptions | None, Parameter(name="*", group="Recipe", negative=None)]
Abstain = Annotated[AbstainOptions | None, Parameter(name="*", group="Classes")]
ZeroShot = Annotated[ZeroShotOptions | None, Parameter(name="*", group="Classes")]
Decoding = Annotated[DecodingOptions | None, Parameter(name="*", group="Decoding")]
Scoring = Annotated[ScoringOptions | None, Parameter(name="*", group="Long texts")]
Source = Annotated[SourceOptions | None, Parameter(name="*", group="Language")]
Steering = Annotated[SteeringOptions | None, Parameter(name="*", group="Language")]
Origin = Annotated[OriginOptions | None, Parameter(name="*", group="The model")]
Shape = Annotated[ShapeOptions | None, Parameter(name="*", group="The model")]
Table = Annotated[TableOptions | None, Parameter(name="*", group="Word vectors")]
Vector = Annotated[VectorOptions | None, Parameter(name="*", group="Word vectors")]
Carry = Annotated[CarryOptions | None, Parameter(name="*", group="Reading the data")]
Layer = Annotated[LayerOptions | None, Parameter(name="*", group="Parameters")]
Template = Annotated[TemplateOptions | None, Parameter(name="*", group="Classes")]
Search = Annotated[NeighborOptions | None, Parameter(name="*", group="The search")]
Aim = Annotated[AimOptions | None, Parameter(name="*", group="Objective")]
Noise = Annotated[NoiseOptions | None, Parameter(name="*", group="Objective")]
Plan = Annotated[PlanOptions | None, Parameter(name="*", group="Training")]
Scale = Annotated[ScaleOptions | None, Parameter(name="*", group="Hardware")]
Hardware = Annotated[HardwareOptions | None, Parameter(name="*", group="Hardware")]
Revision = Annotated[RevisionOptions | None, Parameter(name="*", group="Parameters")]


def given(*groups: Mapping[str, Any] | None) -> Any:
    return {name: value for group in groups for name, value in (group or {}).items()}
