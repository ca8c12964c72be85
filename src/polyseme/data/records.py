"""Tables from Python objects and from JSON."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from os import PathLike
from typing import Any

from polyseme.data.table import EMPTY_ROW, Skipped, Table, distinct_names, listed
from polyseme.errors import DataError

# Numbers stay as they were spelled.
_parse = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode


def as_text(value: object) -> str:
    if isinstance(value, str):
        # Half an emoji, left by a cut in UTF-16, is text that no tokenizer or file takes.
        return value.encode(errors="replace").decode()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def read_objects(data: Any) -> Table:
    if hasattr(data, "features") and hasattr(data, "to_list"):
        return _from_records("the dataset", "dataset", None, enumerate(_with_class_names(data), 1))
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
        return _from_records("the list", "records", None, enumerate(items, 1))
    if items and isinstance(items[0], PathLike):
        raise DataError("The data is a list of paths. Pass each file on its own, not in a list.")
    return _from_texts("the list", "texts", None, items)


def is_json(text: str) -> bool:
    """Even under a comment or a code fence, which is then reported as a bad line."""
    return re.match(r'\s*+(?:(?://|#|```).*\n)*+\s*+(?:\{\s*["}]|\[\s*+(?:[{\]]|\[?\s*"))', text) is not None


def read_json(name: str, encoding: str, text: str) -> Table:
    try:
        document = _parse(text)
    except json.JSONDecodeError as error:
        table = _from_records(name, "jsonl", encoding, _parsed_lines(text))
        if text.lstrip().startswith("[") or 2 * len(table.rows) < sum(row.malformed for row in table.skipped):
            raise DataError(
                f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}). "
                "Mend it, or pass --text 0 if each line is a text."
            ) from None
        lines = text.split("\n")
        return replace(table, json_lines=[lines[line - 1] for line in table.lines])
    items = document if isinstance(document, list) else _wrapped_rows(document)
    if any(isinstance(item, Mapping) for item in items):
        table = _from_records(name, "json", encoding, enumerate(items, 1))
        return replace(table, json_lines=[text]) if items[0] is document else table
    return _from_texts(name, "json", encoding, items)


def _wrapped_rows(document: dict[str, Any]) -> list[Any]:
    """The rows of `{"data": [...]}`. Any other object is itself one row."""
    lists = [value for value in document.values() if value and isinstance(value, list) and isinstance(value[0], dict)]
    return lists[0] if len(lists) == 1 else [document]


def _parsed_lines(text: str) -> Iterator[tuple[int, object]]:
    for line, part in enumerate(text.rstrip().split("\n"), 1):
        try:
            yield line, _parse(part) if part.strip() else Skipped(line, EMPTY_ROW)
        except json.JSONDecodeError:
            yield line, Skipped(line, "not valid JSON", malformed=True)


def _from_records(name: str, format: str, encoding: str | None, items: Iterable[tuple[int, object]]) -> Table:
    records, skipped = {}, []
    for line, item in items:
        if isinstance(item, Mapping):
            records[line] = dict(_flattened(item))
        else:
            skipped.append(item if isinstance(item, Skipped) else Skipped(line, "no named fields", malformed=True))
    keys = dict.fromkeys(key for record in records.values() for key in record)
    rows = [[record.get(key, "") for key in keys] for record in records.values()]
    return Table(name, format, encoding, distinct_names(keys), True, rows, list(records), skipped)


def _flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", as_text(value)


def _with_class_names(dataset: Any) -> Iterator[dict[str, Any]]:
    """A ClassLabel column holds positions in its list of names, and -1 for none."""
    classes = {key: dict(enumerate(kind.names)) for key, kind in dataset.features.items() if hasattr(kind, "names")}
    for record in dataset.to_list():
        yield record | {key: names.get(record[key]) for key, names in classes.items()}


def _from_frame(names: Sequence[object], values: Iterable[Sequence[object]]) -> Table:
    has_header = list(names) != list(range(len(names)))
    columns = distinct_names(str(name) if has_header else "" for name in names)
    rows = [[as_text(value) for value in row] for row in values]
    return Table("the data frame", "frame", None, columns, has_header, rows, list(range(1, len(rows) + 1)), [])


def _from_texts(name: str, format: str, encoding: str | None, items: Sequence[Any]) -> Table:
    rows = [
        list(item) if isinstance(item, Collection) and not isinstance(item, str | Mapping) else [item] for item in items
    ]
    columns = ("text", "text_pair") if rows and len(rows[0]) == 2 else ("text",)
    for position, row in enumerate(rows, 1):
        if len(row) != len(columns) or not all(isinstance(cell, str) for cell in row):
            raise DataError(
                f"Item {position} of {name} is {items[position - 1]!r:.60}. "
                "Pass only texts, only pairs of texts, or dicts with a text and a label."
            )
    cells = [[as_text(cell) for cell in row] for row in rows]
    return Table(name, format, encoding, columns, True, cells, list(range(1, len(rows) + 1)), [])
