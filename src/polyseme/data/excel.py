"""The sheets of a workbook, as rows of text."""

import re
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from typing import IO

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from polyseme.data.cells import without_total
from polyseme.data.grid import tabulate
from polyseme.data.labels import fold
from polyseme.data.limits import MOST_EMPTY_CELLS, require_modest
from polyseme.data.records import as_text
from polyseme.data.source import UnknownFormatError, starts_with
from polyseme.data.table import Parts, Row, Table, joined, listed
from polyseme.errors import DataError

_ZIP = b"PK\x03\x04"
_CHUNK = 1 << 22
_SHARED_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")
_SHARED_USE = re.compile(rb't="s"[^<>]{0,100}><(?:\w+:)?v>(\d{1,10})<')


def is_workbook(file: IO[bytes]) -> bool:
    return starts_with(file, _ZIP, b"\xd0\xcf\x11\xe0")


def read_workbook(name: str, file: IO[bytes], sheet: str | int | None, expected: Collection[str]) -> Table:
    try:
        if starts_with(file, _ZIP):
            _require_modest(name, file)
        book = CalamineWorkbook.from_filelike(file)
        titles = book.sheet_names if sheet is None else [_named_sheet(name, book.sheet_names, sheet)]
        tables = {title: _read_sheet(name, book, title, expected) for title in titles}
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        if "Cell limit" in str(error):
            raise _too_spread_out(name) from None
        raise UnknownFormatError(
            f"{name} is an archive, or a workbook that is damaged or has a password. "
            "Unpack it, or save it again as .xlsx without a password."
        ) from None
    if sheet is not None:
        return replace(tables[titles[0]], name=f"{name} (sheet {titles[0]!r})")
    filled = {title: table for title, table in tables.items() if table.columns}
    visible = {sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible}
    used = _data_sheets({title: table for title, table in filled.items() if title in visible} or filled)
    if not used:
        return tables[titles[0]]
    table = _together(name, used) if len(used) > 1 else next(iter(used.values()))
    if others := [title for title in filled if title not in used]:
        left_out = f"Read {_sheets(used)} of {name}, and not {_sheets(others)}. Pass --sheet for another."
        return replace(table, notes=[*table.notes, left_out])
    return table


def _read_sheet(name: str, book: CalamineWorkbook, title: str, expected: Collection[str]) -> Table:
    sheet, rows = book.get_sheet_by_name(title, load_merged_cells=False), []
    if sheet.start and sheet.end:
        if (sheet.end[0] + 1) * (sheet.end[1] + 1) > MOST_EMPTY_CELLS:
            raise _too_spread_out(name, f"Sheet {title!r}")
        margin = [""] * sheet.start[1]  # the rows come from the first, but without the empty columns on their left
        for line, values in enumerate(sheet.iter_rows(), 1):
            is_empty = values.count("") == len(values)
            rows.append(Row(line, [] if is_empty else margin + [as_text(value) for value in values]))
    return tabulate(name, "excel", None, Parts.of(rows), expected).first


def _too_spread_out(name: str, sheet: str = "A sheet") -> DataError:
    return DataError(
        f"{sheet} of {name} spans over {MOST_EMPTY_CELLS:,} cells, which is the limit. "
        "Delete stray cells far from the table (Ctrl+End goes to the last), or choose another with --sheet."
    )


def _require_modest(name: str, file: IO[bytes]) -> None:
    """A workbook is a zip file, in which any number of cells may stand for one shared string."""
    packed = file.seek(0, 2)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        require_modest(name, packed, size := sum(member.file_size for member in members))
        strings = (archive.read(each) for each in members if each.filename.lower().endswith("sharedstrings.xml"))
        lengths = dict(enumerate(map(len, _SHARED_END.split(next(strings, b"")))))
        for member in (each for each in members if "worksheets/" in each.filename):
            with archive.open(member) as sheet:
                while chunk := sheet.read(_CHUNK):
                    size += sum(lengths.get(int(index), 0) for index in _SHARED_USE.findall(chunk))
                    require_modest(name, packed, size)
    file.seek(0)


def _data_sheets(tables: dict[str, Table]) -> dict[str, Table]:
    """A few lines in one column, beside a longer table, are notes."""
    heights = {title: len(table.rows) + table.has_header for title, table in tables.items()}
    widest = max((heights[title] for title, table in tables.items() if len(table.columns) > 1), default=0)
    return {
        title: table for title, table in tables.items() if len(table.columns) > 1 or heights[title] > min(9, widest)
    }


def _together(name: str, tables: dict[str, Table]) -> Table:
    first = next(iter(tables.values()))
    header = list(map(fold, first.columns))
    parts, starts, above = [], [], 0
    for title, table in zip(tables, map(without_total, tables.values()), strict=True):
        names = list(map(fold, table.columns))
        if not table.has_header or sorted(names) != sorted(header):
            raise DataError(f"{name} has different tables in {_sheets(tables)}. Choose one with --sheet.")
        order = range(len(names)) if names == header else [names.index(column) for column in header]
        rows = [[row[at] for at in order] for row in table.rows]
        skipped = [replace(row, line=row.line + above) for row in table.skipped]
        parts.append(replace(table, rows=rows, lines=[line + above for line in table.lines], skipped=skipped))
        starts.append(f"{title!r} from line {above + 1:,}")
        above += max([*table.lines, *(row.line for row in table.skipped)], default=1)
    note = f"Read {len(tables)} sheets of {name} as one table: {listed(starts)}. Pass --sheet for just one."
    return replace(joined(parts), notes=[note])


def _sheets(titles: Collection[str]) -> str:
    return f"sheet{'s' * (len(titles) > 1)} {listed(map(repr, titles))}"


def _named_sheet(name: str, titles: list[str], sheet: str | int) -> str:
    by_position = {str(position): title for position, title in enumerate(titles, 1)}
    by_name = {fold(title): title for title in titles} if isinstance(sheet, str) else {}
    if title := (by_position | by_name).get(fold(str(sheet))):
        return title
    raise DataError(f"{name} has no sheet {sheet!r}. Pass --sheet with one of: {listed(map(repr, titles))}.")
