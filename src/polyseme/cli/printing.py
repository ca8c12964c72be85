"""Results on stdout, for people or as JSON."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from polyseme.data.table import Skipped, summarise
from polyseme.reports.terminal import duration, printable
from polyseme.results import Prediction, Report

_MOST_LABELS = 20
_FEW_VALIDATION_ROWS = 100


def inspection(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return _json(found)
    skipped = [Skipped(row["line"], row["reason"]) for row in found["skipped"]]
    _fields(
        format=", ".join(filter(None, [found["format"], found["encoding"]])),
        rows=f"{found['rows']:,}",
        skipped=skipped and summarise(skipped),
        columns=", ".join(found["columns"]),
        text=", ".join(map(str, found["text"] or [])),
        label=found["label"],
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
        return _json({"out": str(out), **vars(run)})
    print(f"Saved {printable(str(out))} after {duration(run.seconds)}. On {run.validation_rows:,} validation rows:\n")
    print(f"{'':12}" + "".join(f"{name:>10}" for name in run.scores))
    for name, row in (("this model", run.scores), ("TF-IDF", run.baseline)):
        print(f"{name:12}" + "".join(f"{score:>10.3f}" for score in row.values()))
    print(*["", *run.warnings], sep="\n")
    if run.validation_rows < _FEW_VALIDATION_ROWS:
        print("So few rows give only a rough score.")
    elif run.scores["accuracy"] < run.baseline["accuracy"]:
        print("TF-IDF is ahead. More --epochs or a larger --model may change that.")
    folder = os.path.join(os.curdir, out) if str(out).startswith("-") else str(out)  # noqa: PTH118 (Path drops the dot)
    command = ["polyseme", "predict", folder, "new.csv", "--out", "labelled.csv"]
    print("Next:", printable(subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)))
    return None


def scores(metrics: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return _json(metrics)
    return _fields(**{name: f"{value:,}" if name == "rows" else f"{value:.4f}" for name, value in metrics.items()})


def predictions(rows: Iterable[Prediction], as_json: bool) -> None:
    for row in rows:
        if as_json:
            _json(vars(row))
        else:
            print(printable(row.label), f"{row.score:.3f}", *map(printable, row.input), sep="\t")


def written(rows: int, out: Path, as_json: bool) -> None:
    if as_json:
        return _json({"rows": rows, "out": str(out)})
    return print(f"Wrote {rows:,} row{'s' * (rows != 1)} to {printable(str(out))}.")


def _fields(**fields: object) -> None:
    for name, value in fields.items():
        if value:
            print(f"{name:9}  {printable(str(value))}")


def _json(value: object) -> None:
    """Hangul stays readable where the stream can carry everything; otherwise JSON's own escapes keep it valid."""
    text = json.dumps(value, ensure_ascii=False)
    is_safe = text.isprintable() and (sys.stdout.encoding or "").lower() == "utf-8"
    print(text if is_safe else json.dumps(value))
