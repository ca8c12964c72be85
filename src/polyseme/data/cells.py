"""Cells that hold more than a text: lists, numbers and 0/1 marks."""

import ast
import json
import math
import re
import threading
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from polyseme.data.labels import is_number, label_key
from polyseme.data.limits import LONGEST_TEXT
from polyseme.data.table import Skipped, Table

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_NUMPY_ITEM = re.compile(rf"{_QUOTED}|-?\d+")
_NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED}|-?\d++)\s*+)++\]")
_BITS = {"0": False, "false": False, "1": True, "true": True}
_TOTALS = {"total", "totals", "grand total", "sum", "합계", "총계", "총합", "계"}
_PLAIN_SIGNS = str.maketrans("\N{MINUS SIGN}－＋．，", "--+.,")  # full-width digits are numbers as they are
_muting = threading.Lock()  # two threads at once would leave the process's warnings off for good


def as_value(cell: str) -> Any:
    """The list or dict that a cell spells as JSON, Python or NumPy would, else None."""
    cell = cell.strip()
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    try:
        return json.loads(cell, strict=False)
    except (ValueError, RecursionError):
        pass
    if len(cell) > LONGEST_TEXT:  # Python's parser takes hundreds of bytes for each item
        return None
    if _NUMPY_LIST.fullmatch(cell):  # it has no commas, so Python would glue its strings together
        cell = f"[{', '.join(_NUMPY_ITEM.findall(cell))}]"
    try:
        with _muting, warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def as_list(cell: str) -> list[Any] | None:
    return value if isinstance(value := as_value(cell), list) else None


def as_strings(cell: str) -> list[str] | None:
    """The items of a flat list."""
    items = as_list(cell)
    if items is None or any(isinstance(item, list | tuple | dict) for item in items):
        return None
    return ["" if item is None else str(item) for item in items]


def as_bit(cell: str) -> bool | None:
    return _BITS.get(label_key(cell))


def as_integer(value: object) -> int | None:
    spelled = label_key(str(value))
    return int(spelled) if re.fullmatch(r"-?[0-9]{1,18}", spelled) else None


def as_numbers(cells: Sequence[str]) -> list[float | None]:
    """A comma is a decimal point, unless the column as a whole shows that it groups thousands."""
    spelled = [cell.strip().translate(_PLAIN_SIGNS) for cell in cells]
    grouped = all(re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", cell) for cell in spelled if "," in cell)
    comma = "" if grouped and any(re.search(r"\.|,.*,|^[+-]?\d{3}$", cell) for cell in spelled) else "."
    plain = (cell.replace(",", comma) for cell in spelled)
    return [float(cell) if is_number(cell) and math.isfinite(float(cell)) else None for cell in plain]


def without_total(table: Table) -> Table:
    if not table.rows or not _ends_in_total(table.rows):
        return table
    skipped = [*table.skipped, Skipped(table.lines[-1], "a total")]
    return replace(table, rows=table.rows[:-1], lines=table.lines[:-1], records=table.records[:-1], skipped=skipped)


def _ends_in_total(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the last row calls itself a total, and holds the sum of a column above it."""
    if not any(len(cell) < 20 and label_key(cell).rstrip(": ") in _TOTALS for cell in rows[-1]):
        return False
    columns = (as_numbers([row[at] for row in rows]) for at, cell in enumerate(rows[-1]) if cell.strip())
    filled = ((list(filter(None, above)), last) for *above, last in columns if last)
    return any(len(above) > 1 and math.isclose(sum(above), last, rel_tol=1e-3) for above, last in filled)


def running_texts(word_lists: Sequence[Sequence[str]]) -> list[str]:
    """Words are joined by spaces. Characters bring their own."""
    words = {word for found in word_lists for word in found}
    characters = all(len(word) == 1 for word in words) and (" " in words or not "".join(words).isascii())
    return [("" if characters else " ").join(found) for found in word_lists]
