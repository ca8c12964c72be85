"""Reads any data into a table. A file's content decides its format, never its name."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

from polyseme.data import conll, delimited, excel, folders, json_files, labelled, parquet, records
from polyseme.data.formulas import unguarded
from polyseme.data.grid import tabulate
from polyseme.data.hints import Hints
from polyseme.data.labels import fold
from polyseme.data.source import Piece, TextFile, opened
from polyseme.data.table import EMPTY_ROW, Data, Parts, Row, Skipped, Table, joined, summarise
from polyseme.errors import DataError, OptionError
from polyseme.options import ReadOptions

_NO_HINTS = Hints()


def read_table(data: Data, options: ReadOptions, hints: Hints = _NO_HINTS) -> Table:
    with table_parts(data, options, hints, math.inf) as parts:
        return joined(parts)


@contextmanager
def table_parts(data: Data, options: ReadOptions, hints: Hints, size: float) -> Iterator[Parts[Table]]:
    """Tables with the same columns, each from about `size` characters. The first of them decides the format."""
    require_types(options)
    if not isinstance(data, str | os.PathLike):
        yield Parts.of(records.read_objects(data))
        return
    name, encoding = os.fspath(data), options.get("encoding")
    hints = replace(hints, names=hints.names | asked_names(options))
    if folders.is_folder(name):
        yield Parts.of(folders.read_folder(name, encoding))
    elif pair := folders.aligned_names(name):
        yield Parts.of(folders.read_aligned(pair, encoding))
    else:
        with opened(name) as file:
            if excel.is_workbook(file):
                parts = Parts.of(excel.read_workbook(name, file, options.get("sheet"), hints.names))
            elif parquet.is_parquet(file):
                parts = parquet.read_parquet(name, file)
            else:
                parts = read_text(TextFile(name, file, encoding), size, options, hints)
            if not parts.first.columns and (unread := [row for row in parts.first.skipped if row.malformed]):
                raise DataError(f"No row of {parts.first.name} can be read: {summarise(unread)}. Mend them.")
            if not parts.first.columns:
                raise DataError(f"{parts.first.name} is empty. Pass a file with a text in each row.")
            yield parts


def text_option(options: ReadOptions) -> list[str | int]:
    return _as_list(options.get("text", []))


def asked_names(options: ReadOptions) -> frozenset[str]:
    """Folded. Positions are left out."""
    asked = [*text_option(options), *_as_list(options.get("label"))]
    return frozenset(fold(column) for column in asked if isinstance(column, str) and not column.isdecimal())


def asks_only_for(options: ReadOptions, position: int) -> bool:
    return list(map(str, text_option(options))) == [str(position)]


def _as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def require_types(options: ReadOptions) -> None:
    if not isinstance(encoding := options.get("encoding", ""), str):
        raise OptionError(f"--encoding must be a name such as utf-8 or cp949, not {encoding!r}.")
    given = {
        "text": text_option(options),
        "label": _as_list(options.get("label", 1)),
        "sheet": [options.get("sheet", 1)],
    }
    for flag, values in given.items():
        if wrong := [value for value in values if not isinstance(value, str | Integral)]:
            raise OptionError(f"--{flag} must be a name or a position from 1, not {wrong[0]!r}.")


def read_text(file: TextFile, size: float, options: ReadOptions, hints: Hints) -> Parts[Table]:
    name, encoding = file.name, file.encoding
    pieces = Parts(lambda: file.pieces(size))
    start = pieces.first.text
    if asks_only_for(options, 0):
        return pieces.map(lambda piece: _whole_lines(file, piece))
    if json_files.is_json(start):
        return json_files.read_json(name, encoding, pieces)
    if labelled.is_fasttext(start):
        return pieces.map(lambda piece: _labelled_lines(file, piece, labelled.split_fasttext))
    if conll.is_conll(start, hints.tags_tokens):
        return Parts.of(conll.read_conll(name, encoding, file.whole()))
    declared = re.match(r'"?sep=([\t;,|])"?[\t;,|]*\n', start, re.IGNORECASE)
    if separator := declared[1] if declared else delimited.find_separator(start, hints.names):

        def grids() -> Iterator[list[Row]]:
            for grid in delimited.split_rows(pieces, separator):
                yield unguarded(grid[1:] if declared and grid[0].line == 1 else grid)

        tables = tabulate(name, delimited.FORMATS[separator], encoding, Parts(grids), hints.names)
        if declared or text_option(options) or "label" in options or hints.accept_cells(tables.first, start):
            return tables
    lines = Parts(lambda: map(unguarded, delimited.split_lines(pieces, hints.names)))
    tables = tabulate(name, "lines", encoding, lines, hints.names)
    if not tables.first.rows or tables.first.has_header or asks_only_for(options, 1):
        return tables
    split = pieces.map(lambda piece: _labelled_lines(file, piece, labelled.split_label))
    is_asked = list(map(str, _as_list(options.get("label")))) == ["1"] or asks_only_for(options, 2)
    if is_asked or hints.accept_labels(split.first):
        return split
    uncut = bool(separator) or labelled.starts_with_labels(split.first.rows)
    return tables.map(lambda table: replace(table, uncut=uncut))


def _whole_lines(file: TextFile, piece: Piece) -> Table:
    lines = dict(piece.lines())
    rows = [[text] for text in lines.values()]
    return Table(file.name, "lines", file.encoding, ("text",), False, rows, list(lines), [])


def _labelled_lines(file: TextFile, piece: Piece, split: Callable[[str], list[str]]) -> Table:
    rows = {line: split(text) for line, text in piece.lines() if text.strip()}
    skipped = [Skipped(line, EMPTY_ROW) for line, _ in piece.lines() if line not in rows]
    return Table(
        file.name,
        labelled.LABEL_TEXT,
        file.encoding,
        ("label", "text"),
        False,
        list(rows.values()),
        list(rows),
        skipped,
    )
