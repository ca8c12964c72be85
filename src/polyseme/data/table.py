"""Rows of text cells: what every format is read into."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from os import PathLike
from typing import Any, NamedTuple, Protocol


class Frame(Protocol):
    """A pandas or polars frame, or a `datasets.Dataset`."""

    @property
    def shape(self) -> Any: ...


type Data = str | PathLike[str] | Iterable[Any] | Frame

EMPTY_ROW = "empty row"
PART_ROWS = 4096


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True, order=True)
class Skipped:
    line: int
    reason: str
    malformed: bool = False
    """The row holds data that could not be read, unlike a title or an empty row."""


@dataclass(frozen=True)
class Table:
    name: str
    format: str
    encoding: str | None
    columns: tuple[str, ...]
    """Distinct names, made up where there is no header."""
    has_header: bool
    rows: list[list[str]]
    """Each as wide as `columns`."""
    lines: list[int]
    """Where each row starts in its file. In a JSON array or a frame, its position from 1."""
    skipped: list[Skipped]
    records: Sequence[Mapping[Any, Any]] = ()
    """Each row with its types and nesting, where the data had them."""
    uncut: bool = False
    """The lines looked somewhat like columns, but were left whole."""
    notes: Sequence[str] = ()
    """What reading chose, for the user to know."""
    batches: Sequence[Any] = ()
    """The rows as a Parquet file held them."""

    @property
    def shape(self) -> tuple[str, int]:
        return self.format, len(self.columns)

    @cached_property
    def places(self) -> dict[str, int]:
        """Each column's, from 0."""
        return {name: place for place, name in enumerate(self.columns)}


class Parts[Part]:
    """One or more parts that can be gone through again and again. Only the first is kept."""

    def __init__(self, read: Callable[[], Iterable[Part]], is_whole: bool | None = None) -> None:
        """`is_whole` tells whether there is only one, where that is known without reading a second."""
        self._read = read
        self.first, *more = islice(read(), 2 if is_whole is None else 1)
        self.is_whole: bool = not more if is_whole is None else is_whole

    @staticmethod
    def of[Other](whole: Other) -> "Parts[Other]":
        return Parts(lambda: [whole])

    def __iter__(self) -> Iterator[Part]:
        yield self.first
        if not self.is_whole:
            yield from islice(self._read(), 1, None)

    def map[Other](self, change: Callable[[Part], Other]) -> "Parts[Other]":
        return Parts(lambda: map(change, self), self.is_whole)


def joined(parts: Iterable[Table]) -> Table:
    tables = list(parts)
    return replace(
        tables[0],
        rows=[row for table in tables for row in table.rows],
        lines=[line for table in tables for line in table.lines],
        skipped=[row for table in tables for row in table.skipped],
        records=[record for table in tables for record in table.records],
        batches=[batch for table in tables for batch in table.batches],
    )


def sliced(table: Table, most: int) -> Iterator[Table]:
    """Parts of at most that many rows, and at most `PART_ROWS`. A table from Parquet has one batch."""
    most = min(most, PART_ROWS)
    if len(table.rows) <= most:
        yield table
        return
    for start in range(0, len(table.rows), most):
        span = slice(start, start + most)
        yield replace(
            table,
            rows=table.rows[span],
            lines=table.lines[span],
            records=table.records[span],
            skipped=[] if start else table.skipped,
            batches=[batch[span] for batch in table.batches],
        )


def distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name.strip() or f"column {position}"
        while name in taken:
            name = f"{name} ({position})"
        taken[name] = None
    return tuple(taken)


def summarise(skipped: Iterable[Skipped]) -> str:
    lines = defaultdict(list)
    for row in skipped:
        lines[row.reason].append(row.line)
    reasons = [
        f"{reason} (line {found[0]})" if len(found) == 1 else f"{reason} ({len(found):,}: lines {listed(found, 3)})"
        for reason, found in lines.items()
    ]
    return listed(reasons, 4, "; ")


def listed(items: Iterable[object], most: int = 15, separator: str = ", ") -> str:
    shown = [str(item) for item in items]
    return separator.join(shown if len(shown) <= most else [*shown[:most], "..."])
