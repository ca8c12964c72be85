"""Each command: a thin shell over the Python function of the same name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

import polyseme
from polyseme.cli import printing
from polyseme.cli.arguments import (
    Abstain,
    Aim,
    AsJson,
    Carry,
    DataFile,
    Decoding,
    Hardware,
    Layer,
    Length,
    ModelName,
    Noise,
    OptionalFile,
    Origin,
    Plan,
    Purpose,
    Reading,
    Recipe,
    Revision,
    RowsOut,
    Scale,
    Scoring,
    Search,
    Shape,
    Source,
    Steering,
    Table,
    Template,
    Training,
    Typed,
    Vector,
    ZeroShot,
    given,
)
from polyseme.errors import OptionError
from polyseme.options import LoadOptions, ReadOptions
from polyseme.options.checking import only
from polyseme.results import Forecast, PretrainingReport, Report, VectorsReport
from polyseme.tasks.templates.template import parse

app = App(
    name="polyseme",
    help="Pre-train, fine-tune and run language models on the machine you have.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
)


@app.command(sort_key=0)
def inspect(data: DataFile, /, *, reading: Reading = None, task: Purpose = None, as_json: AsJson = False) -> None:
    """Show how a file is read: encoding, rows, columns, task and labels."""
    printing.inspection(polyseme.inspect(data, **given(reading, task)), as_json)


@app.command(sort_key=1)
def finetune(
    *data: DataFile,
    out: Annotated[Path, Parameter(help="The folder to save the model in.")],
    valid: Annotated[str | None, Parameter(help="Validation data. By default a share of DATA is held out.")] = None,
    training: Training = None,
    recipe: Recipe = None,
    table: Table = None,
    task: Purpose = None,
    reading: Reading = None,
    length: Length = None,
    source: Source = None,
    steering: Steering = None,
    scale: Scale = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on labelled rows. After an interruption, the same command resumes."""
    options = given(training, recipe, table, task, reading, length, source, steering, scale, revision, hardware)
    model = polyseme.finetune(*data, out=out, valid=valid, **options)
    assert isinstance(model.report, Report)
    if _is_first_process():
        printing.report(model.report, out, as_json)


@app.command(sort_key=2)
def evaluate(
    model: ModelName,
    data: DataFile,
    /,
    *,
    report: Annotated[Path | None, Parameter(help="An .html file for the confusions, curves and mistakes.")] = None,
    reading: Reading = None,
    length: Length = None,
    aim: Aim = None,
    abstain: Abstain = None,
    zero_shot: ZeroShot = None,
    template: Template = None,
    decoding: Decoding = None,
    source: Source = None,
    steering: Steering = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled rows, or a pre-trained one on raw text, word pairs or analogies."""
    options = given(reading, length, aim, abstain, zero_shot, template, decoding, source, steering)
    printing.scores(polyseme.load(model, **given(revision, hardware)).evaluate(data, report, **options), as_json)


@app.command(sort_key=3)
def predict(
    model: ModelName,
    data: OptionalFile = None,
    /,
    *,
    typed: Typed = None,
    out: RowsOut = None,
    reading: Reading = None,
    length: Length = None,
    pairs: Annotated[bool, Parameter(help="Take --input two at a time, as a cross-encoder needs.")] = False,
    abstain: Abstain = None,
    zero_shot: ZeroShot = None,
    template: Template = None,
    decoding: Decoding = None,
    source: Source = None,
    steering: Steering = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Run a model's task on texts, or fill in their masks."""
    loaded = _load(model, data, typed, given(revision, hardware))
    options = given(reading, length, abstain, zero_shot, template, decoding, source, steering)
    are_pairs, chooses = pairs or (loaded.reads_pairs and "classes" not in options), loaded.task == "choose"
    if "template" in options:
        form = parse(options["template"])
        are_pairs = pairs or form.reads_pairs
        chooses = form.task == "choose" if form.task or data else not _has_classes(options)
    texts = data or ([tuple(typed or ())] if chooses else _typed_texts(loaded, typed, are_pairs))
    predictions = loaded.predictions(texts, out, **options)
    if out:
        printing.written(sum(1 for _ in predictions), out, as_json)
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
    layer: Layer = None,
    carry: Carry = None,
    source: Source = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Turn texts into vectors."""
    loaded = _load(model, data, typed, given(revision, hardware))
    texts = data or _typed_texts(loaded, typed, loaded.reads_pairs and loaded.task not in ("answer", "embed"))
    vectors = loaded.embeddings(texts, out, **given(reading, length, layer, carry, source))
    printing.written(sum(map(len, vectors)), out, as_json)


@app.command(sort_key=5)
def generate(
    model: ModelName,
    data: OptionalFile = None,
    /,
    *,
    typed: Typed = None,
    out: RowsOut = None,
    decoding: Decoding = None,
    reading: Reading = None,
    source: Source = None,
    steering: Steering = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Write text after each prompt. One prompt's text appears as it is written; several get a line each."""
    loaded, options = _load(model, data, typed, given(revision, hardware)), given(decoding, source, steering)
    texts = data or _typed_texts(loaded, typed, are_pairs=False)
    if out:
        return printing.written(len(loaded.generate(texts, out, **options, **given(reading))), out, as_json)
    prompts = loaded.read(texts, **given(reading))
    match prompts:
        case [(prompt,)] if not as_json:
            return printing.pieces(loaded.stream(prompt, **options))
    return printing.generated(prompts, loaded.generate(prompts, **options), as_json)


@app.command(sort_key=6)
def logprob(
    model: ModelName,
    data: OptionalFile = None,
    /,
    *,
    typed: Typed = None,
    pairs: Annotated[bool, Parameter(help="Take --input two at a time, and score the second after the first.")] = False,
    out: RowsOut = None,
    scoring: Scoring = None,
    reading: Reading = None,
    source: Source = None,
    steering: Steering = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Give each text's log-probability, tokens and perplexity. With --whole, those of a whole document."""
    if pairs and data:
        raise OptionError("--pairs is for --input. For a file, name the two columns: --text FIRST --text SECOND.")
    loaded, options = _load(model, data, typed, given(revision, hardware)), given(scoring, reading, source, steering)
    logprobs = loaded.logprob(data or _typed_texts(loaded, typed, pairs or loaded.is_encoder_decoder), out, **options)
    if out:
        printing.written(len(logprobs), out, as_json)
    else:
        printing.logprobs(logprobs, as_json, document=data if options.get("whole") else None)
    printing.overall_perplexity(logprobs, are_lines=bool(data))


@app.command(sort_key=7)
def neighbors(
    model: ModelName,
    word: Annotated[str, Parameter(help="The word to start from.")],
    /,
    *,
    search: Search = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """List the words nearest to a word, with their cosines. For an analogy: king --plus woman --minus man."""
    printing.neighbors(polyseme.load(model, **given(revision, hardware)).neighbors(word, **given(search)), as_json)


@app.command(sort_key=8)
def pretrain(
    *corpus: Annotated[str, Parameter(help="A file or folder, or aligned files as A,B. NAME= in front names it.")],
    out: Annotated[Path | None, Parameter(help="The folder to save the model in.")] = None,
    valid: Annotated[list[str] | None, Parameter(help="A held-out corpus. By default, a share of CORPUS.")] = None,
    dry_run: Annotated[bool, Parameter(help="Print the parameters, FLOPs, memory and time, and stop.")] = False,
    origin: Origin = None,
    shape: Shape = None,
    table: Table = None,
    vector: Vector = None,
    aim: Aim = None,
    noise: Noise = None,
    plan: Plan = None,
    reading: Reading = None,
    scale: Scale = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on raw text. After an interruption, the same command resumes."""
    options = given(origin, shape, table, vector, aim, noise, plan, reading, scale, revision, hardware)
    result = polyseme.pretrain(*corpus, out=out, valid=tuple(valid or ()), dry_run=dry_run, **options)
    if not _is_first_process():
        return None
    if isinstance(result, Forecast):
        return printing.forecast(result, as_json)
    assert out
    if isinstance(result.report, VectorsReport):
        return printing.vectors(result.report, out, as_json)
    assert isinstance(result.report, PretrainingReport)
    return printing.pretraining(result.report, out, result.task is not None, as_json)


def _is_first_process() -> bool:
    from polyseme.training.ranks import is_first_process  # it imports torch

    return is_first_process()


def _load(name: str, data: str | None, typed: list[str] | None, loading: LoadOptions) -> "polyseme.Model":
    if bool(data) == bool(typed):
        raise OptionError("Give either a file of texts or --input TEXT.")
    return polyseme.load(name, **loading)


def _has_classes(options: Mapping[str, Any]) -> bool:
    """Without any for a template, --input is a context and its choices."""
    if "classes" in options or "examples" not in options:
        return "classes" in options
    return bool(polyseme.inspect(options["examples"], **only(options, ReadOptions))["task"] != "choose")


def _typed_texts(model: "polyseme.Model", typed: list[str] | None, are_pairs: bool) -> list[Any]:
    texts = typed or []
    if are_pairs and len(texts) % 2:
        raise OptionError(f"{model.description.name} reads pairs here, so --input needs two texts for each.")
    return list(zip(texts[::2], texts[1::2], strict=True)) if are_pairs else texts
