"""Tables from Python objects, and from the records of any format that names its fields."""

import json
import math
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from os import PathLike
from typing import Any

from polyseme.data.limits import DEEPEST, MOST_EMPTY_CELLS, TOO_DEEP, require_filled, require_narrow
from polyseme.data.table import Parts, Skipped, Table, distinct_names, listed
from polyseme.errors import DataError


class _TooDeepError(DataError):
    pass


class SpelledFloat(float):
    """A number whose cell reads as its file spelled it."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def as_text(value: object) -> str:
    if type(value) is str and value.isascii():
        return value
    if isinstance(value, SpelledFloat):
        return value.spelling
    value = as_plain(value)
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        # Half an emoji, left by a cut in UTF-16, is text that no tokenizer or file takes.
        return value.encode(errors="replace").decode()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).lower()


def as_plain(value: object, depth: int = 0) -> Any:
    """The value in the types that JSON has."""
    if isinstance(value, str | int) or value is None or (type(value) is float and math.isfinite(value)):
        return value
    _require_shallow(depth)
    if hasattr(value, "tolist"):
        return as_plain(value.tolist(), depth)
    if isinstance(value, Mapping):
        return {str(key): as_plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, Sequence) else sorted(value, key=str)
        return [as_plain(item, depth + 1) for item in items]
    if type(value).__name__ == "NAType" or value != value:
        return None
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def read_objects(data: Any) -> Table:
    if hasattr(data, "features") and hasattr(data, "to_list"):
        features = data.features.to_dict()
        named = (with_class_names(record, features) for record in data.to_list())
        return from_records("the dataset", "dataset", None, enumerate(named, 1))
    if hasattr(data, "itertuples"):
        return _from_frame(list(data.columns), data.itertuples(index=False, name=None))
    if hasattr(data, "iter_rows"):
        return _from_frame(data.columns, data.iter_rows())
    if isinstance(data, Mapping):
        raise DataError(f"The data is a dict of {listed(map(repr, data), 5)}. Pass one split, or a list of dicts.")
    if isinstance(data, bytes | set) or not isinstance(data, Iterable):
        raise DataError(f"Cannot read data of type {type(data).__name__}. Pass a path, a list or a data frame.")
    items = list(data)
    if items and isinstance(items[0], Mapping):
        return from_records("the list", "records", None, enumerate(items, 1))
    if items and isinstance(items[0], PathLike):
        raise DataError("The data is a list of paths. Pass each file on its own, not in a list.")
    return from_texts("the list", "texts", None, items)


def from_records(name: str, format: str, encoding: str | None, items: Iterable[tuple[int, object]]) -> Table:
    """An item is a line and what was there: a record, a `Skipped`, or something of no use."""
    return from_record_parts(name, format, encoding, Parts.of(list(items))).first


def from_record_parts(
    name: str, format: str, encoding: str | None, parts: Parts[list[tuple[int, object]]]
) -> Parts[Table]:
    keys: dict[str, object] = {}
    for items in parts:  # a field may first occur in the last record
        for record in (item for _, item in items if isinstance(item, Mapping)):
            try:  # noqa: SIM105 (`suppress` would double the time)
                keys.update(_flattened(record))
            except _TooDeepError:
                pass
        require_narrow(name, len(keys))
    places = {key: place for place, key in enumerate(keys)}

    def tabulate(items: list[tuple[int, object]]) -> Table:
        rows, lines, skipped, records = [], [], [], []
        sizes = (sum(1 for _ in _flattened(item)) for _, item in items if isinstance(item, Mapping))
        if len(items) * len(places) > MOST_EMPTY_CELLS:
            require_filled(name, sum(len(places) - size for size in sizes))
        for line, item in items:
            if not isinstance(item, Mapping):
                skipped.append(item if isinstance(item, Skipped) else Skipped(line, "no named fields", malformed=True))
            elif (row := _row(item, places)) is None:
                skipped.append(Skipped(line, TOO_DEEP, malformed=True))
            else:
                rows.append(row)
                lines.append(line)
                records.append(item)
        return Table(name, format, encoding, distinct_names(places), True, rows, lines, skipped, records)

    return parts.map(tabulate)


def _row(record: Mapping[Any, Any], places: Mapping[str, int]) -> list[str] | None:
    row = [""] * len(places)
    try:
        for key, value in _flattened(record):
            row[places[key]] = as_text(value)
    except _TooDeepError:
        return None
    return row


def _flattened(record: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, object]]:
    _require_shallow(depth)
    for key, value in record.items():
        # Lists side by side, such as the texts and starts of answers, make sense only together.
        if isinstance(value, Mapping) and not (value and all(map(_is_list, value.values()))):
            yield from _flattened(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value


def _require_shallow(depth: int) -> None:
    if depth >= DEEPEST:
        raise _TooDeepError(f"The data is {TOO_DEEP}. Flatten it.")


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def with_class_names(value: Any, kind: Any) -> Any:
    """`kind` is a feature of the datasets library, as a dict. A ClassLabel is a position in its names, or -1."""
    if isinstance(kind, list) and kind:
        kind = {"feature": kind[0]}
    if not isinstance(kind, dict):
        return value
    if kind.get("_type") == "ClassLabel" and isinstance(value, int):
        return kind["names"][value] if 0 <= value < len(kind["names"]) else None
    if isinstance(value, list):
        return [with_class_names(item, kind.get("feature")) for item in value]
    if isinstance(value, dict):
        return {key: with_class_names(item, kind.get(key)) for key, item in value.items()}
    return value


def _from_frame(names: Sequence[object], values: Iterable[Sequence[object]]) -> Table:
    has_header = list(names) != list(range(len(names)))
    columns = distinct_names(str(name) if has_header else "" for name in names)
    records = (dict(zip(columns, row, strict=True)) for row in values)
    table = from_records("the data frame", "frame", None, enumerate(records, 1))
    return replace(table, columns=table.columns or columns, has_header=has_header)


def from_texts(name: str, format: str, encoding: str | None, items: Sequence[Any]) -> Table:
    if all(isinstance(item, str) for item in items):
        cells = [[as_text(item)] for item in items]
        return Table(name, format, encoding, ("text",), True, cells, list(range(1, len(items) + 1)), [])
    rows = [
        list(item) if isinstance(item, Collection) and not isinstance(item, str | Mapping) else [item] for item in items
    ]
    columns = ("text", "text_pair") if rows and len(rows[0]) == 2 else ("text",)
    for position, row in enumerate(rows, 1):
        if len(row) != len(columns) or not all(isinstance(cell, str) for cell in row):
            raise DataError(
                f"Item {position} of {name} is {reprlib.repr(items[position - 1]):.60}. "
                "Pass only texts, only pairs of texts, or dicts with a text and a label."
            )
    cells = [[as_text(cell) for cell in row] for row in rows]
    return Table(name, format, encoding, columns, True, cells, list(range(1, len(rows) + 1)), [])
