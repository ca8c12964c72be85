"""Finds the table in rows of cells: its header, its width, and the rows that are not part of it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import ne
from statistics import median_low, mode

from polyseme.data.labels import is_number
from polyseme.data.limits import MOST_COLUMNS, require_filled, require_narrow
from polyseme.data.names import is_known
from polyseme.data.profiles import Profile, glimpse, is_code, profiles
from polyseme.data.table import EMPTY_ROW, Parts, Row, Skipped, Table, distinct_names

HEADER_DEPTH = 20


def tabulate(
    name: str, format: str, encoding: str | None, grids: Parts[list[Row]], expected: Collection[str]
) -> Parts[Table]:
    """`expected` holds folded names that the user or the model gave to columns."""
    rows = [row for row in grids.first if not _is_blank(row)]
    if not rows:
        return Parts.of(Table(name, format, encoding, (), False, [], [], []))
    require_narrow(name, median_low(len(row.cells) for row in rows))
    rows = [row for row in rows if len(row.cells) <= MOST_COLUMNS]  # the others have stray separators
    top = _find_header(rows, expected)
    header = [] if top is None else rows[top].cells
    start = 0 if top is None else rows[top].line
    body = (row for grid in grids for row in grid if row.line > start and not _is_blank(row))
    require_narrow(name, width := _width(header, body, format))
    columns = distinct_names(_fitted(header, width)) if header or width > 1 else ("text",)

    def tables() -> Iterator[Table]:
        empty: list[Skipped] = []  # these count only once a row follows them
        for grid in grids:
            kept, skipped = [], []
            for row in grid:
                if row.line <= start:
                    skipped += [Skipped(row.line, "above the header")] if row.line < start else []
                elif _is_blank(row):
                    # Lines come without the blank ones at the end, so an empty row there is a quoted, blank text.
                    (skipped if format == "lines" else empty).append(Skipped(row.line, EMPTY_ROW))
                else:
                    skipped += empty
                    empty.clear()
                    if len(row.cells) > width and _extent(row.cells) > width:
                        skipped.append(Skipped(row.line, f"more than {width} cells", malformed=True))
                    elif row.cells == header and width > 1:
                        skipped.append(Skipped(row.line, "the header again"))
                    else:
                        kept.append(row)
            require_filled(name, len(kept) * width - sum(len(row.cells) for row in kept))
            cells = [_fitted(row.cells, width) for row in kept]
            yield Table(name, format, encoding, columns, bool(header), cells, [row.line for row in kept], skipped)

    return Parts(tables, grids.is_whole)


def count_names(cells: Sequence[str], expected: Collection[str]) -> int:
    return len({cell for cell in cells if is_known(cell) or (expected and glimpse(cell) in expected)})


def _find_header(rows: Sequence[Row], expected: Collection[str]) -> int | None:
    top = rows[:HEADER_DEPTH]
    names = [count_names(row.cells, expected) for row in top]
    for at in sorted(range(len(top)), key=lambda at: -names[at]):
        if names[at] > 1 and _starts_table(rows, at):
            return at
    if max(map(_filled, top)) == 1:
        # In a list of texts, a lone word further down is a header only if an empty row sets it off from a title.
        starts = [at for at, row in enumerate(top[:4]) if at == 0 or row.line > top[at - 1].line + 1]
        spaced_out = len(starts) > 2
        return next((at for at in starts[: 1 if spaced_out else 2] if names[at]), None)
    usual = max(2, mode(map(_filled, rows)))
    first = next((at for at, row in enumerate(top) if _filled(row) > usual / 2), 0)
    if _heads(rows[first].cells, [row.cells for row in rows[first + 1 :]], named=names[first] > 0):
        return first
    # pandas leaves its index column unnamed, so a header may be as sparse as a title.
    return first - 1 if first and names[first - 1] else None


def _starts_table(rows: Sequence[Row], at: int) -> bool:
    """Whether a row of column names is the header, and not data such as `feedback,question`."""
    cells, above = rows[at].cells, [row.cells for row in rows[:at]]
    sample, folded = (row.cells for row in rows[at + 1 :: 1 + len(rows) // 1000]), list(map(glimpse, cells))
    body = [row for row in sample if len(row) != len(cells) or any(map(ne, map(glimpse, row), folded))]
    columns = list(zip(profiles(body, _extent(cells)), profiles(above, _extent(cells)), strict=True))
    alike = sum(
        _extent(row) == len(columns)
        and all(_fits(glimpse(cell), *pair) for cell, pair in zip(row, columns, strict=False))
        for row in above
    )
    return alike <= len(above) / 2 and _heads(cells, body, named=True)


def _fits(cell: str, below: Profile, above: Profile) -> bool:
    """Whether a cell above a supposed header could belong to the column below it."""
    if below.codes:
        return is_code(cell)
    if below.classes and cell in below.values:
        return True
    # In a sorted file, a class may occur only at the top.
    if below.classes and below.words < 2:
        return above.values[cell] > 1
    return bool(cell) and not is_code(cell) and below.words / 3 <= len(cell.split()) <= below.words * 3


def _heads(cells: Sequence[str], body: Sequence[Sequence[str]], named: bool) -> bool:
    """Whether a row differs from those below it as a header would."""
    described = zip(cells, profiles(body, len(cells)), strict=True)
    columns = [(glimpse(cell), column) for cell, column in described if cell]
    recurring = [cell for cell, column in columns if column.classes and cell in column.values]
    if named and not any(map(is_known, recurring)):
        return True
    if recurring or any(is_number(cell) for cell, _ in columns):
        return False
    terse = all(len(cell.split()) <= 3 and not cell.endswith((".", "!")) for cell, _ in columns)
    return any(_stands_out(cell, column, terse) for cell, column in columns)


def _stands_out(cell: str, column: Profile, terse: bool) -> bool:
    if column.mean(is_code) == 1:
        return not is_code(cell)
    return column.classes and (terse or min(column.values.values()) > 2)


def _width(header: Sequence[str], rows: Iterable[Row], format: str) -> int:
    if header and _extent(header) == len(header) and format != "excel":
        return len(header)
    extents: Counter[int] = Counter()
    lengths: Counter[int] = Counter()
    for row in rows:
        extents[_extent(row.cells)] += 1
        lengths[len(row.cells)] += 1
    if format == "excel":
        return max([_extent(header), *extents])
    if header:
        return max(_extent(header), min(len(header), max(extents, default=0)))
    # A few long rows have a stray separator. Many, in a tab-separated file, have optional columns.
    many = max(10, extents.total() / 100)
    optional = [extent for extent, count in extents.items() if format == "tsv" and count >= many]
    return max([min(lengths.most_common(1)[0][0], max(extents)), *optional])


def _is_blank(row: Row) -> bool:
    return not "".join(row.cells).strip()


def _filled(row: Row) -> int:
    return sum(1 for cell in row.cells if cell.strip())


def _extent(cells: Sequence[str]) -> int:
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def _fitted(cells: list[str], width: int) -> list[str]:
    return cells if len(cells) == width else cells[:width] + [""] * (width - len(cells))
