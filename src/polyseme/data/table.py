"""Rows of text cells: what every format is read into."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple, Protocol, TypeAlias


class Frame(Protocol):
    """A pandas or polars frame, or a `datasets.Dataset`."""

    @property
    def shape(self) -> Any: ...


Data: TypeAlias = str | PathLike[str] | Iterable[Any] | Frame

EMPTY_ROW = "empty row"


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
    json_lines: Sequence[str] = ()
    """Each row as a JSON Lines file spells it."""
    uncut: bool = False
    """The lines looked somewhat like columns, but were left whole."""

    @property
    def shape(self) -> tuple[str, int]:
        return self.format, len(self.columns)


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
