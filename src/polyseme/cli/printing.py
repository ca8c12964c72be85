"""Results on stdout, for people or as JSON."""

import json
import math
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from polyseme.cli.scores import show, table
from polyseme.data.table import Skipped, summarise
from polyseme.reports.course import CHART
from polyseme.reports.scores import pretraining_grid
from polyseme.reports.terminal import duration, printable, say
from polyseme.results import (
    Answer,
    Choice,
    Estimate,
    Filling,
    Forecast,
    Labelling,
    Logprob,
    Neighbor,
    Prediction,
    PretrainingReport,
    Report,
    Tags,
    VectorsForecast,
    VectorsReport,
    Writing,
    as_record,
)

_MOST_LABELS = 20
_FEW_VALIDATION_ROWS = 100


def inspection(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return json_line(found)
    skipped = [Skipped(row["line"], row["reason"]) for row in found["skipped"]]
    _fields(
        format=", ".join(filter(None, [found["format"], found["encoding"]])),
        rows=f"{found['rows']:,}",
        skipped=skipped and summarise(skipped),
        columns=", ".join(found["columns"]),
        text=", ".join(map(str, found["text"] or [])),
        label=", ".join(map(str, label)) if isinstance(label := found["label"], list | tuple) else label,
        task=found["task"],
        note=found.get("note"),
    )
    labels = sorted(found["labels"].items(), key=lambda item: -item[1])
    for label, count in labels[:_MOST_LABELS]:
        print(f"{count:>9,}  {printable(label)}")
    if len(labels) > _MOST_LABELS:
        print(f"and {len(labels) - _MOST_LABELS:,} more labels; --json lists them all")
    return None


def report(run: Report, out: Path, as_json: bool) -> None:
    if as_json:
        return json_line({"out": str(out), **vars(run)})
    print(f"Saved {printable(str(out))} after {duration(run.seconds)}. On {run.validation_rows:,} validation rows:\n")
    widths = {name: max(10, len(name) + 2) for name in run.scores}
    print(f"{'':14}" + "".join(f"{name:>{width}}" for name, width in widths.items()))
    for model, row in run.contenders().items():
        print(f"{model:14}" + "".join(f"{row.get(name, math.nan):>{width}.3f}" for name, width in widths.items()))
    print(*["", *run.warnings], sep="\n")
    headline = next(iter(run.scores))
    if run.validation_rows < _FEW_VALIDATION_ROWS:
        print("So few rows give only a rough score.")
    elif run.baseline and run.scores[headline] < run.baseline[headline]:
        print("TF-IDF is ahead. More --epochs or a larger --model may change that.")
    return suggest("predict", out, "new.csv", "--out", "labelled.csv")


def pretraining(run: PretrainingReport, out: Path, has_task: bool, as_json: bool) -> None:
    if as_json:
        return json_line({"out": str(out), **vars(run)})
    print(
        f"Saved {printable(str(out))} after {duration(run.seconds)}: {run.parameters:,} parameters, {run.tokens:,} "
        f"tokens at {run.tokens_per_second:,.0f} a second. On held-out passages:"
    )
    table(pretraining_grid(run.scores, run.previous))
    print(*["", *run.warnings, f"The loss is charted in {printable(str(out / CHART))}."], sep="\n")
    if has_task:
        return suggest("predict", out, "new.csv")
    return suggest("finetune", "data.csv", "--model", out, "--out", "tuned")


def vectors(run: VectorsReport, out: Path, as_json: bool) -> None:
    if as_json:
        return json_line({"out": str(out), **vars(run)})
    print(
        f"Saved {printable(str(out))} after {duration(run.seconds)} and {run.epochs:.3g} epochs: vectors of "
        f"{run.width:,} for {run.words:,} words, which cover {run.coverage:.1%} of the {run.corpus_tokens:,} tokens.",
        *run.warnings,
        sep="\n",
    )
    return suggest("neighbors", out, "WORD")


def forecast(run: Forecast, as_json: bool) -> None:
    if as_json:
        return json_line(vars(run))
    verdict = "fits in" if run.bytes_per_device <= run.bytes_available else "is more than"
    length = {"steps": f"{run.steps:,} of {run.batch_size:,} sequences"}
    if isinstance(run, VectorsForecast):
        length = {"words": f"{run.words:,}", "epochs": f"{run.epochs:.3g}"}
    return _fields(
        parameters=f"{run.parameters:,}",
        **length,
        tokens=f"{run.tokens:,}",
        FLOPs=f"{run.flops:.2e}",
        memory=f"{run.bytes_per_device / 1e9:,.1f} GB per device, which {verdict} the "
        f"{run.bytes_available / 1e9:,.1f} GB here",
        time=f"about {duration(run.seconds)} on {run.devices:,} device{'s' * (run.devices > 1)} like this one",
    )


def suggest(*words: str | Path) -> None:
    def spelled(word: str | Path) -> str:
        is_like_flag = isinstance(word, Path) and str(word).startswith("-")
        return os.path.join(os.curdir, word) if is_like_flag else str(word)  # noqa: PTH118 (Path drops the dot)

    command = ["polyseme", *map(spelled, words)]
    print("Next:", printable(subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)))


def scores(metrics: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return json_line(metrics)
    return show(metrics)


def predictions(rows: Iterable[Any], as_json: bool) -> None:
    for index, row in enumerate(rows):
        if as_json:
            json_line(as_record(row))
        elif isinstance(row, Filling):
            _candidates(row, is_first=not index)
        else:
            _line(*_cells(row))


def _cells(result: Prediction | Labelling | Estimate | Tags | Answer | Choice | Writing) -> Sequence[str]:
    match result:
        case Prediction():
            return result.label or "", f"{result.score:.3f}", *result.input
        case Labelling():
            return ", ".join(f"{label} {result.scores[label]:.3f}" for label in result.labels), *result.input
        case Estimate():
            return f"{result.score:.3f}", *result.input
        case Tags():
            return "; ".join(f"{span.text} ({span.label})" for span in result.spans), *result.input
        case Answer() | Choice():
            return result.text, f"{result.score:.3f}", result.input[0]
        case Writing():
            return (result.text,)


def neighbors(found: Iterable[Neighbor], as_json: bool) -> None:
    for neighbor in found:
        if as_json:
            json_line(vars(neighbor))
        else:
            _line(neighbor.word, f"{neighbor.score:.3f}")


def pieces(stream: Iterable[str]) -> None:
    for piece in stream:
        print(*map(printable, piece.split("\n")), sep="\n", end="", flush=True)
    print()


def generated(prompts: Sequence[tuple[str, ...]], texts: Sequence[str], as_json: bool) -> None:
    for prompt, text in zip(prompts, texts, strict=True):
        if as_json:
            json_line({"text": text, "input": prompt})
        else:
            _line(text)


def logprobs(rows: Iterable[Logprob], as_json: bool, document: str | None) -> None:
    """A `document`'s name is shown in place of all its text."""
    for row in rows:
        shown = (document,) if document else row.input
        if as_json:
            json_line({"logprob": row, "tokens": row.tokens, "perplexity": row.perplexity, "input": shown})
        else:
            _line(f"{row:.3f}", str(row.tokens), f"{row.perplexity:.2f}" if row.tokens else "-", *shown)


def overall_perplexity(rows: Sequence[Logprob], are_lines: bool) -> None:
    total = Logprob(sum(rows), sum(row.tokens for row in rows))
    if total.tokens:
        sys.stdout.flush()  # so that this comes last where both streams go to one place
        may_join = are_lines and len(rows) > 1 and len(rows[0].input) == 1
        mend = f" The {len(rows):,} texts were read apart; --whole reads them as one document." * may_join
        say(f"Perplexity {total.perplexity:,.2f} over {total.tokens:,} token{'s' * (total.tokens > 1)}.{mend}")


def written(rows: int, out: Path, as_json: bool) -> None:
    if as_json:
        return json_line({"rows": rows, "out": str(out)})
    return print(f"Wrote {rows:,} row{'s' * (rows != 1)} to {printable(str(out))}.")


def _candidates(row: Filling, is_first: bool) -> None:
    """A paragraph for each mask."""
    for index, mask in enumerate(row.masks):
        if index or not is_first:
            print()
        for candidate in mask.candidates:
            _line(candidate.token.strip(" "), f"{candidate.score:.3f}", candidate.text)


def _line(*cells: str) -> None:
    print("\t".join(map(printable, cells)))


def _fields(**fields: object) -> None:
    for name, value in fields.items():
        if value:
            print(f"{name:{max(map(len, fields))}}  {printable(str(value))}")


def json_line(value: object) -> None:
    """Hangul stays readable where the stream can carry everything; otherwise JSON's own escapes keep it valid."""
    text = json.dumps(value, ensure_ascii=False, default=vars)
    is_safe = text.isprintable() and (sys.stdout.encoding or "").lower() == "utf-8"
    print(text if is_safe else json.dumps(value, default=vars))
