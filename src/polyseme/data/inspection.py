"""How a file is read, before any time is spent on it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Unpack

from polyseme.data.columns import asked_labels, asked_text, find_text
from polyseme.data.examples import labelled_rows, read_labelled_table, without_stray_stops
from polyseme.data.learnable import require_learnable
from polyseme.data.table import Data, Skipped
from polyseme.errors import DataError
from polyseme.options import InspectOptions
from polyseme.options.checking import checked


def inspect(data: Data, **options: Unpack[InspectOptions]) -> dict[str, Any]:
    """Report the format, encoding, rows, columns, task and labels of some data.

    Where it can be read but not trained on, `task` is None and `note` says why.
    """
    options = checked(options, InspectOptions)
    task = options.get("task")
    table = read_labelled_table(data, options, None, task)
    asked_text(table, options)  # a wrong flag is an error, not a note
    asked_labels(table, options)
    report: dict[str, Any] = {
        "rows": len(table.rows),
        "task": None,
        "labels": {},
        "format": table.format,
        "encoding": table.encoding,
        "columns": list(table.columns),
        "text": [],
        "label": None,
        "skipped": _plain(table.skipped),
        "note": None,
    }
    # Each step adds what it found, so the report shows how far reading got.
    with suppress(DataError):
        report["text"] = list(find_text(table, options, None, task))
    try:
        examples = without_stray_stops(labelled_rows(table, options, None, task))
        label = examples.columns.label
        report |= {"text": list(examples.columns.text), "label": list(label) if isinstance(label, tuple) else label}
        report |= {"rows": len(examples), "skipped": _plain(examples.skipped)}
        require_learnable(examples)
    except DataError as error:
        return report | {"note": str(error)}
    note = " ".join(examples.guesses) or None
    return report | {"task": examples.task, "labels": examples.label_counts(), "note": note}


def _plain(skipped: Iterable[Skipped]) -> list[dict[str, Any]]:
    return [{"line": row.line, "reason": row.reason} for row in skipped]
