"""A spreadsheet runs a CSV cell that starts with = + - or @, unless an apostrophe comes first."""

import re

from polyseme.data.labels import is_number
from polyseme.data.table import Row

# Apostrophes that were there already get one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def guarded(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not is_number(cell) else cell


def unguarded(rows: list[Row]) -> list[Row]:
    """Takes the guards off, if every cell that needs one has one. Otherwise the apostrophes are text."""
    risky = {cell for row in rows for cell in row.cells if _FORMULA.match(cell) and not is_number(cell)}
    if not risky or any(guarded(cell[1:]) != cell for cell in risky):
        return rows
    return [Row(line, [cell[1:] if cell in risky else cell for cell in cells]) for line, cells in rows]
