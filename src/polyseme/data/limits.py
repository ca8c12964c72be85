"""The most that data may hold. Past these, a small file or a single row could take all of a machine's memory."""

from collections.abc import Sequence
from itertools import chain

from polyseme.data.table import Table
from polyseme.errors import DataError

LONGEST_TEXT = 10_000_000  # characters: three times War and Peace
LONGEST_LABEL = 10_000
MOST_COLUMNS = 20_000
MOST_EMPTY_CELLS = 100_000_000  # that a file leaves out, and a table has to hold
DEEPEST = 100  # levels of lists and objects
TOO_DEEP = f"nested over {DEEPEST} levels deep"

_MOST_EXPANSION = 200
_ALWAYS_UNPACKED, _ALWAYS_UNPACKED_ROWS = 1 << 28, 2_000_000


def require_short(table: Table, texts: Sequence[Sequence[str]], kind: str = "text", most: int = LONGEST_TEXT) -> None:
    """`texts` are each row's."""
    if max(map(len, chain.from_iterable(texts)), default=0) > most:
        longest = (max(map(len, text), default=0) for text in texts)
        line, length = next(row for row in zip(table.lines, longest, strict=True) if row[1] > most)
        raise DataError(
            f"{table.name}, line {line}: a {kind} has {length:,} characters, and the limit is {most:,}. "
            "Shorten it, or split it into several rows."
        )


def require_narrow(name: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise DataError(
            f"{name} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Keep those that hold texts and labels, and list a row's labels in one cell."
        )


def require_filled(name: str, empty_cells: int) -> None:
    if empty_cells > MOST_EMPTY_CELLS:
        raise DataError(
            f"{name} would make a table with {empty_cells:,} empty cells, and the limit is {MOST_EMPTY_CELLS:,}. "
            "Delete the columns or fields that few rows have."
        )


def require_modest(name: str, packed: int, unpacked: int, rows: int = 0) -> None:
    """`packed` bytes of a compressed file have given `unpacked` bytes. A row takes room however short it is."""
    if unpacked > _MOST_EXPANSION * packed and (unpacked > _ALWAYS_UNPACKED or rows > _ALWAYS_UNPACKED_ROWS):
        size = f"{_ALWAYS_UNPACKED >> 20} MiB" if unpacked > _ALWAYS_UNPACKED else f"{_ALWAYS_UNPACKED_ROWS:,} rows"
        raise DataError(
            f"{name} unpacks to over {_MOST_EXPANSION} times its size and over {size}, which is the limit. "
            "If you trust it, save its content as plain CSV or JSON Lines."
        )
