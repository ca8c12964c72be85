"""How a file is read, before any time is spent on it."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Unpack

from polyseme.data.columns import find_text, require_asked
from polyseme.data.examples import labelled_rows, require_classes
from polyseme.data.labels import label_order
from polyseme.data.reading import read_table
from polyseme.data.table import Data, Skipped
from polyseme.errors import DataError
from polyseme.options import ReadOptions, checked


def inspect(data: Data, **options: Unpack[ReadOptions]) -> dict[str, Any]:
    """Report the format, encoding, rows, columns, task and labels of some data.

    Where it can be read but not trained on, `task` is None and `note` says why.
    """
    options = checked(options, ReadOptions)
    table = read_table(data, options)
    require_asked(table, options)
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
    try:
        report["text"] = list(find_text(table, options))
        examples = labelled_rows(table, options)
        report |= {"rows": len(examples), "label": examples.columns.label, "skipped": _plain(examples.skipped)}
        require_classes(examples)
    except DataError as error:
        return report | {"note": str(error)}
    counts = Counter(examples.labels)
    return report | {"task": "classify", "labels": {label: counts[label] for label in label_order(counts)}}


def _plain(skipped: Iterable[Skipped]) -> list[dict[str, Any]]:
    return [{"line": row.line, "reason": row.reason} for row in skipped]
