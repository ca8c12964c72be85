"""Reads any data into a table. A file's content decides its format, never its name."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import chardet

from polyseme.data import delimited, excel, labelled, records
from polyseme.data.formulas import unguarded
from polyseme.data.grid import tabulate
from polyseme.data.labels import fold
from polyseme.data.table import Data, Skipped, Table
from polyseme.errors import DataError
from polyseme.options import ReadOptions


def read_table(data: Data, options: ReadOptions, names: Iterable[str | int | None] = ()) -> Table:
    """`names` are columns to expect besides those in `options`: a row that holds them is the header."""
    if not isinstance(data, str | os.PathLike):
        return records.read_objects(data)
    name = os.fspath(data)
    content = _read_bytes(name)
    asked = [*names, *text_option(options), options.get("label")]
    expected = {fold(column) for column in asked if isinstance(column, str) and not column.isdecimal()}
    if excel.is_workbook(content):
        table = excel.read_workbook(name, content, options.get("sheet"), expected)
    else:
        text, encoding = _decode(name, content, options.get("encoding"))
        table = _read_text(name, encoding, text, options, expected)
    if not table.columns:
        raise DataError(f"{table.name} is empty. Pass a file with a text in each row.")
    return table


def text_option(options: ReadOptions) -> list[str | int]:
    text = options.get("text", [])
    return list(text) if isinstance(text, list | tuple) else [text]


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
    except LookupError:
        raise DataError(f"Cannot read {name}: there is no encoding {encoding!r}. Try utf-8 or cp949.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(f"{name}, line {line}: this is not {encoding}. Pass --encoding with the right one.") from None
    # Joined files have a byte-order mark in the middle, and CSV written carelessly on Windows ends in two CRs.
    text = re.sub(r"\r\r?\n|\r", "\n", text.replace("\ufeff", "")).removesuffix("\x1a")
    return text.removesuffix("\n") + "\n", encoding.lower()


def _read_text(name: str, encoding: str, text: str, options: ReadOptions, expected: Collection[str]) -> Table:
    if records.is_json(text):
        return records.read_json(name, encoding, text)
    if labelled.is_fasttext(text):
        return _labelled_table(name, encoding, text, labelled.split_fasttext)
    declared = re.match(r'"?sep=([\t;,|])"?[\t;,|]*\n', text, re.IGNORECASE)
    if separator := declared[1] if declared else delimited.find_separator(text, expected):
        rows = unguarded(delimited.split_rows(text, separator))
        return tabulate(name, delimited.FORMATS[separator], encoding, rows[1:] if declared else rows, expected)
    lines = delimited.split_lines(text, expected)
    table = tabulate(name, "lines", encoding, unguarded(lines), expected)
    asked = str(options.get("label")) == "1" or list(map(str, text_option(options))) == ["2"]
    if table.rows and not table.has_header and (asked or labelled.starts_with_labels(lines)):
        return _labelled_table(name, encoding, text, labelled.split_label)
    return table


def _labelled_table(name: str, encoding: str, text: str, split: Callable[[str], list[str]]) -> Table:
    lines = list(enumerate(text.rstrip().split("\n"), 1))
    rows = {line: split(part) for line, part in lines if part.strip()}
    skipped = [Skipped(line, "empty row") for line, _ in lines if line not in rows]
    return Table(name, "label text", encoding, ("label", "text"), False, list(rows.values()), list(rows), skipped)
