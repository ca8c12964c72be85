"""Each command: a thin shell over the Python function of the same name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

import polyseme
from polyseme.cli import printing
from polyseme.errors import OptionError
from polyseme.options import HardwareOptions, LengthOptions, ReadOptions, TrainingOptions

app = App(
    name="polyseme",
    help="Fine-tune and run language models on the machine you have.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
)

ModelName = Annotated[str, Parameter(help="A hub name or a folder.")]
DataFile = Annotated[str, Parameter(help="CSV, TSV, JSON Lines, Excel, or lines of text.")]
OptionalFile = Annotated[str | None, Parameter(help="A file of texts, unless --input gives them.")]
Typed = Annotated[
    list[str] | None,
    Parameter(
        name="--input",
        consume_multiple=True,
        help="Texts instead of a file; two make a pair. Write --input=TEXT if one starts with a hyphen.",
    ),
]
AsJson = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group="Reading the data")]
Length = Annotated[LengthOptions | None, Parameter(name="*", group="Reading the data")]
Training = Annotated[TrainingOptions | None, Parameter(name="*", group="Training")]
Hardware = Annotated[HardwareOptions | None, Parameter(name="*", group="Hardware")]


@app.command(sort_key=0)
def inspect(data: DataFile, /, *, reading: Reading = None, as_json: AsJson = False) -> None:
    """Show how a file is read: encoding, rows, columns, task and labels."""
    printing.inspection(polyseme.inspect(data, **_given(reading)), as_json)


@app.command(sort_key=1)
def finetune(
    *data: DataFile,
    out: Annotated[Path, Parameter(help="The folder to save the model in.")],
    valid: Annotated[str | None, Parameter(help="Validation data. By default a share of DATA is held out.")] = None,
    training: Training = None,
    reading: Reading = None,
    length: Length = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Train a classifier on labelled rows. After an interruption, the same command resumes."""
    model = polyseme.finetune(*data, out=out, valid=valid, **_given(training, reading, length, hardware))
    assert model.report
    printing.report(model.report, out, as_json)


@app.command(sort_key=2)
def evaluate(
    model: ModelName,
    data: DataFile,
    /,
    *,
    reading: Reading = None,
    length: Length = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled rows."""
    printing.scores(polyseme.load(model, **_given(hardware)).evaluate(data, **_given(reading, length)), as_json)


@app.command(sort_key=3)
def predict(
    model: ModelName,
    data: OptionalFile = None,
    /,
    *,
    typed: Typed = None,
    out: Annotated[Path | None, Parameter(help="A .csv, .tsv, .jsonl or .xlsx file for the labelled rows.")] = None,
    reading: Reading = None,
    length: Length = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Label texts."""
    loaded, texts = _model_and_texts(model, data, typed, hardware)
    predictions = loaded.predict(texts, out, **_given(reading, length))
    if out:
        printing.written(len(predictions), out, as_json)
    else:
        printing.predictions(predictions, as_json)


@app.command(sort_key=4)
def embed(
    model: ModelName,
    data: OptionalFile = None,
    /,
    *,
    typed: Typed = None,
    out: Annotated[Path, Parameter(help="A .npy file for the vectors, a row for each text.")],
    reading: Reading = None,
    length: Length = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Turn texts into vectors."""
    loaded, texts = _model_and_texts(model, data, typed, hardware)
    printing.written(len(loaded.embed(texts, out, **_given(reading, length))), out, as_json)


def _given(*groups: Mapping[str, Any] | None) -> Any:
    return {name: value for group in groups for name, value in (group or {}).items()}


def _model_and_texts(
    name: str, data: str | None, typed: list[str] | None, hardware: HardwareOptions | None
) -> "tuple[polyseme.Model, Any]":
    if (data is None) == (not typed):
        raise OptionError("Give either a file of texts or --input TEXT.")
    model = polyseme.load(name, **_given(hardware))
    if not typed or not model.reads_pairs:
        return model, typed or data
    if len(typed) % 2:
        raise OptionError(f"{name} reads pairs, so --input needs two texts for each.")
    return model, list(zip(typed[::2], typed[1::2], strict=True))
