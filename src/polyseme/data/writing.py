"""Writes rows in the format that a file's suffix names."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import count
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from polyseme.data.formulas import guarded
from polyseme.data.parquet import parquet_file, require_pyarrow
from polyseme.data.records import as_plain, as_text
from polyseme.data.table import Data, Table, distinct_names
from polyseme.errors import OutputError
from polyseme.files import as_path, replacing

type Cell = str | float | Sequence[str] | Sequence[Mapping[str, Any]] | None
type Rows = Iterable[Sequence[Cell]]
type ResultColumns = Mapping[str, Callable[[Any], Cell]]
"""Each column's name, and how its cell follows from a result."""

_NO_TABLE = Table("", "", None, (), False, [], [], [])


@dataclass(frozen=True)
class _Part:
    """The user's rows, and the columns that are added to them."""

    table: Table
    names: Sequence[str]
    added: list[list[Any]]

    def header(self) -> tuple[str, ...]:
        return distinct_names([*self.table.columns, *self.names])

    def rows(self) -> list[list[Any]]:
        if self.table is _NO_TABLE:
            return self.added
        return [[*row, *more] for row, more in zip(self.table.rows, self.added, strict=True)]

    def names_after(self, taken: Iterable[str]) -> tuple[str, ...]:
        return distinct_names([*taken, *self.names])


type _Add = Callable[[_Part], None]


def check_output(path: str | PathLike[str], source: Data | None = None) -> None:
    if Path(path).is_dir():
        raise OutputError(f"{path} is a folder. Name a file, such as {Path(path) / 'predictions.csv'}.")
    if Path(path).suffix.lower() not in _WRITERS:
        raise OutputError(f"Cannot tell what to write to {path}. End the name in one of {', '.join(_WRITERS)}.")
    if Path(path).suffix.lower() == ".parquet":
        require_pyarrow(path, OutputError)
    # Other sheets, formatting and skipped rows would be lost. A file that cannot be found is at no risk.
    with suppress(OSError, ValueError, RuntimeError):
        if isinstance(source, str | PathLike) and Path(path).expanduser().samefile(Path(source).expanduser()):
            raise OutputError(f"{path} is the data itself, and would be replaced. Name another file with --out.")


@contextmanager
def results_file(
    path: str | PathLike[str], columns: ResultColumns
) -> Iterator[Callable[[Table, Sequence[object]], None]]:
    """Gives a function to call with each part of a table and its results. The file appears when the block ends."""
    with _output(path) as add:
        is_empty = True

        def write(table: Table, results: Sequence[object]) -> None:
            nonlocal is_empty
            is_empty = False
            added = [[_rounded(cell_of(result)) for cell_of in columns.values()] for result in results]
            add(_Part(table, list(columns), added))

        yield write
        if is_empty:
            write(_NO_TABLE, [])


def write_results(path: str | PathLike[str], table: Table, results: Sequence[object], columns: ResultColumns) -> None:
    """The user's own rows and columns, with a result added to each row."""
    with results_file(path, columns) as write:
        write(table, results)


def write_rows(path: str | PathLike[str], columns: Sequence[str], rows: Rows) -> None:
    with _output(path) as add:
        add(_Part(_NO_TABLE, columns, [as_plain(row) for row in rows]))


@contextmanager
def _output(path: str | PathLike[str]) -> Iterator[_Add]:
    check_output(path)
    try:
        with replacing(as_path(path)) as draft, _WRITERS[draft.suffix.lower()](draft) as add:
            yield add
    except _TooLargeError as error:
        raise OutputError(f"{path}: {error}. Write a .csv or .jsonl file instead.") from None


class _TooLargeError(Exception):
    pass


def _rounded(cell: Any) -> Any:
    """And in the types that JSON has."""
    if isinstance(cell, list):
        return list(map(_rounded, cell))
    if isinstance(cell, dict):
        return {key: _rounded(value) for key, value in cell.items()}
    plain = as_plain(cell)
    if isinstance(plain, (list, dict)):
        return _rounded(plain)
    return round(plain, 4) if isinstance(plain, float) else plain


def _flat(write_row: Callable[[list[Any]], object]) -> _Add:
    """For formats that have a header, and no lists in their cells."""
    parts = count()

    def add(part: _Part) -> None:
        if next(parts) == 0:
            write_row(list(part.header()))
        for row in part.rows():
            write_row([_list_text(cell) if isinstance(cell, list | dict) else cell for cell in row])

    return add


def _list_text(cell: list[Any] | dict[str, Any]) -> str:
    are_texts = isinstance(cell, list) and all(isinstance(item, str) for item in cell)
    return ", ".join(cell) if are_texts else as_text(json.dumps(cell, ensure_ascii=False))


@contextmanager
def _delimited(path: Path, separator: str) -> Iterator[_Add]:
    # Without the byte-order mark, Excel assumes the system's code page and garbles Korean.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        yield _flat(lambda row: writer.writerow([guarded(cell) if isinstance(cell, str) else cell for cell in row]))


@contextmanager
def _json_lines(path: Path) -> Iterator[_Add]:
    # Half an emoji becomes the JSON escape that it was read from.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        yield lambda part: file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in _records(part))


def _records(part: _Part) -> Iterator[dict[str, Any]]:
    if not part.table.records:
        header = part.header()
        return (dict(zip(header, row, strict=True)) for row in part.rows())
    # A column outer.inner stands for a field named outer.
    names = part.names_after(name.partition(".")[0] for name in part.table.columns)[-len(part.names) :]
    pairs = zip(part.table.records, part.added, strict=True)
    return (as_plain(record) | dict(zip(names, more, strict=True)) for record, more in pairs)


@contextmanager
def _parquet(path: Path) -> Iterator[_Add]:
    with parquet_file(path) as write:

        def add(part: _Part) -> None:
            if batches := part.table.batches:
                write(part.names_after(batches[0].schema.names), part.added, batches)
            else:
                write(part.header(), part.rows(), ())

        yield add


@contextmanager
def _workbook(path: Path) -> Iterator[_Add]:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    packed = BytesIO()  # on a full disk, a zip file that is written in place complains again as it is collected
    try:
        with (
            TemporaryDirectory() as scratch,
            Workbook(packed, {"constant_memory": True, "tmpdir": scratch}) as book,
        ):
            sheet, lines = book.add_worksheet(), count()
            yield _flat(lambda row: _write_sheet_row(sheet, next(lines), row))
    except FileCreateError as error:
        # It wraps the system's own error, which says what to mend.
        raise error.args[0] from None
    path.write_bytes(packed.getbuffer())


def _write_sheet_row(sheet: Any, line: int, row: list[Any]) -> None:
    for column, cell in enumerate(row):
        if cell is None:
            continue
        if not isinstance(cell, str):
            status = sheet.write_number(line, column, cell)
        elif cell.startswith("<r>") and cell.endswith("</r>"):
            # xlsxwriter would take this for markup of its own, unless it comes in three runs.
            status = sheet.write_rich_string(line, column, cell[0], cell[1], cell[2:])
        else:
            status = sheet.write_string(line, column, cell)
        if status:
            limit = "32,767 characters in a cell" if status == -2 else "1,048,576 rows and 16,384 columns"
            raise _TooLargeError(f"row {line + 1:,} does not fit, since Excel holds at most {limit}")


_WRITERS: dict[str, Callable[[Path], AbstractContextManager[_Add]]] = {
    ".csv": partial(_delimited, separator=","),
    ".tsv": partial(_delimited, separator="\t"),
    ".jsonl": _json_lines,
    ".xlsx": _workbook,
    ".parquet": _parquet,
}
