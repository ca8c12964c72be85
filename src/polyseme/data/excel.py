"""One sheet of a workbook, as rows of text."""

from collections.abc import Collection
from io import BytesIO

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from polyseme.data.grid import tabulate
from polyseme.data.labels import fold
from polyseme.data.records import as_text
from polyseme.data.table import Row, Table, listed
from polyseme.errors import DataError


def is_workbook(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read_workbook(name: str, content: bytes, sheet: str | int | None, expected: Collection[str]) -> Table:
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        title = _only_sheet(name, book) if sheet is None else _named_sheet(name, book.sheet_names, sheet)
        values = book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
    except CalamineError:
        raise DataError(
            f"{name} is an archive, or a workbook that is damaged or has a password. "
            "Unpack it, or save it again as .xlsx without a password."
        ) from None
    rows = [Row(line, [as_text(value) for value in row]) for line, row in enumerate(values, 1)]
    return tabulate(name if sheet is None else f"{name} (sheet {title!r})", "excel", None, rows, expected)


def _only_sheet(name: str, book: CalamineWorkbook) -> str:
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in visible]
    longest = max((sheet.height for sheet in sheets), default=0)
    # A few lines in one column, beside a longer table, are notes.
    has_table = any(sheet.height == longest and sheet.width > 1 for sheet in sheets)
    used = [
        sheet.name for sheet in sheets if sheet.height and not (has_table and sheet.width == 1 and sheet.height < 10)
    ]
    if len(used) > 1:
        raise DataError(f"{name} has data in several sheets: {listed(map(repr, used))}. Choose one with --sheet.")
    return (used or book.sheet_names)[0]


def _named_sheet(name: str, titles: list[str], sheet: str | int) -> str:
    by_position = {str(position): title for position, title in enumerate(titles, 1)}
    by_name = {fold(title): title for title in titles} if isinstance(sheet, str) else {}
    if title := (by_position | by_name).get(fold(str(sheet))):
        return title
    raise DataError(f"{name} has no sheet {sheet!r}. Pass --sheet with one of: {listed(map(repr, titles))}.")
