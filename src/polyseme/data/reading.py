"""Reads any data into a table. A file's content decides its format, never its name."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import chardet

from polyseme.data import delimited, excel, labelled, records
from polyseme.data.formulas import unguarded
from polyseme.data.grid import tabulate
from polyseme.data.hints import Hints
from polyseme.data.labels import fold
from polyseme.data.table import EMPTY_ROW, Data, Skipped, Table
from polyseme.errors import DataError, OptionError
from polyseme.options import ReadOptions

_NO_HINTS = Hints()


def read_table(data: Data, options: ReadOptions, hints: Hints = _NO_HINTS) -> Table:
    _require_types(options)
    if not isinstance(data, str | os.PathLike):
        return records.read_objects(data)
    name = os.fspath(data)
    content = _read_bytes(name)
    asked = [*text_option(options), options.get("label")]
    names = {fold(column) for column in asked if isinstance(column, str) and not column.isdecimal()}
    hints = replace(hints, names=hints.names | names)
    if excel.is_workbook(content):
        table = excel.read_workbook(name, content, options.get("sheet"), hints.names)
    else:
        text, encoding = _decode(name, content, options.get("encoding"))
        table = _read_text(name, encoding, text, options, hints)
    if not table.columns:
        raise DataError(f"{table.name} is empty. Pass a file with a text in each row.")
    return table


def text_option(options: ReadOptions) -> list[str | int]:
    text = options.get("text", [])
    return list(text) if isinstance(text, list | tuple) else [text]


def asks_only_for(options: ReadOptions, position: int) -> bool:
    return list(map(str, text_option(options))) == [str(position)]


def _require_types(options: ReadOptions) -> None:
    if not isinstance(encoding := options.get("encoding", ""), str):
        raise OptionError(f"--encoding must be a name such as utf-8 or cp949, not {encoding!r}.")
    given = {"text": text_option(options), "label": [options.get("label", 1)], "sheet": [options.get("sheet", 1)]}
    for flag, values in given.items():
        if wrong := [value for value in values if not isinstance(value, str | Integral)]:
            raise OptionError(f"--{flag} must be a name or a position from 1, not {wrong[0]!r}.")


def _read_bytes(name: str) -> bytes:
    path = Path(name)
    try:
        return path.expanduser().read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        if os.path.isdir(name):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            raise DataError(f"{name} is a folder. Pass a file in it.") from None
        if isinstance(error, PermissionError):
            raise DataError(f"{name} may not be read. Close it in other programs, or check its permissions.") from None
        if not re.search(r"\.\w{1,7}$", name) and (" " in name or not name.isascii()):
            raise DataError(
                f"There is no file {name!r:.80}. A bare string is a path; texts come in a list, or after --input."
            ) from None
        raise DataError(f"There is no file {name}. Check the name and the folder.") from None


def _decode(name: str, content: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding is None:
        # The two left out would claim plain ASCII that happens to hold their escapes.
        encoding = chardet.detect(
            content, prefer_superset=True, max_bytes=len(content) + 1, exclude_encodings=["utf-7", "hz"]
        )["encoding"]
    if encoding is None:
        raise DataError(f"{name} is not text or Excel. Save it as CSV or .xlsx; if it is text, pass --encoding.")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(f"{name}, line {line}: this is not {encoding}. Pass --encoding with the right one.") from None
    except (LookupError, ValueError):
        raise DataError(f"Cannot read {name}: there is no encoding {encoding!r}. Try utf-8 or cp949.") from None
    encoding = "ascii" if content.isascii() and len(text) == len(content) else encoding
    # Joined files have a byte-order mark in the middle, and CSV written carelessly on Windows ends in two CRs.
    text = re.sub(r"\r\r?\n|\r", "\n", text.replace("\ufeff", "")).removesuffix("\x1a")
    return text.removesuffix("\n") + "\n", encoding.lower()


def _read_text(name: str, encoding: str, text: str, options: ReadOptions, hints: Hints) -> Table:
    if asks_only_for(options, 0):
        rows = [[line] for line in text.rstrip().split("\n")]
        return Table(name, "lines", encoding, ("text",), False, rows, list(range(1, len(rows) + 1)), [])
    if records.is_json(text):
        return records.read_json(name, encoding, text)
    if labelled.is_fasttext(text):
        return _labelled_table(name, encoding, text, labelled.split_fasttext)
    declared = re.match(r'"?sep=([\t;,|])"?[\t;,|]*\n', text, re.IGNORECASE)
    if separator := declared[1] if declared else delimited.find_separator(text, hints.names):
        grid = unguarded(delimited.split_rows(text, separator))
        table = tabulate(name, delimited.FORMATS[separator], encoding, grid[1:] if declared else grid, hints.names)
        if declared or text_option(options) or "label" in options or hints.accept_cells(table, text):
            return table
    table = tabulate(name, "lines", encoding, unguarded(delimited.split_lines(text, hints.names)), hints.names)
    if not table.rows or table.has_header or asks_only_for(options, 1):
        return table
    split = _labelled_table(name, encoding, text, labelled.split_label)
    if str(options.get("label")) == "1" or asks_only_for(options, 2) or hints.accept_labels(split):
        return split
    return replace(table, uncut=bool(separator) or labelled.starts_with_labels(split.rows))


def _labelled_table(name: str, encoding: str, text: str, split: Callable[[str], list[str]]) -> Table:
    lines = list(enumerate(text.rstrip().split("\n"), 1))
    rows = {line: split(part) for line, part in lines if part.strip()}
    skipped = [Skipped(line, EMPTY_ROW) for line, _ in lines if line not in rows]
    return Table(
        name, labelled.LABEL_TEXT, encoding, ("label", "text"), False, list(rows.values()), list(rows), skipped
    )
