"""A table's columns, looked up by name or position, with what each holds."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from polyseme.data import names
from polyseme.data.labels import fold
from polyseme.data.profiles import Profile, profiles, sampled
from polyseme.data.table import Table, listed
from polyseme.errors import DataError

type Key = str | int
"""A name where the table has a header, else a position from 1."""


@dataclass(frozen=True, eq=False)
class Column:
    key: Key
    name: str
    holds: Profile


def keys_of(table: Table) -> Sequence[Key]:
    return table.columns if table.has_header else range(1, len(table.columns) + 1)


def index_of(table: Table, column: Key) -> int:
    return column - 1 if isinstance(column, int) else table.places[column]


def name_of(table: Table, column: Key) -> str:
    return table.columns[index_of(table, column)]


def cells_of(table: Table, column: Key) -> list[str]:
    at = index_of(table, column)
    return [row[at] for row in table.rows]


def described(table: Table, column: Key) -> Column:
    at = index_of(table, column)
    (holds,) = profiles([(row[at],) for row in sampled(table.rows)], 1)
    return Column(column, name_of(table, column), holds)


def candidates(table: Table, taken: Collection[Key | None] = ()) -> list[Column]:
    """Those that are neither taken nor ids."""
    return [described(table, key) for key in _others(table, taken) if not names.is_id(name_of(table, key))]


def named(table: Table, column: Key | None) -> Key | None:
    if not isinstance(column, str):
        return None
    alike = (name for name in table.columns if fold(name) == fold(column))
    name = column if column in table.places else next(alike, None)
    return None if name is None else keys_of(table)[table.places[name]]


def first_called(table: Table, wanted: Iterable[str], taken: Collection[Key | None] = ()) -> Key | None:
    """The column with the earliest of these names, which are spelled as `names.plain` gives them."""
    keys = {names.plain(name_of(table, key)): key for key in reversed(_others(table, taken))}
    return next((keys[name] for name in wanted if name in keys), None)


def find(table: Table, column: Key | None) -> Key | None:
    by_position = (key for position, key in enumerate(keys_of(table), 1) if str(position) == str(column))
    return named(table, column) or next(by_position, None)


def resolve(table: Table, column: Key, flag: str) -> Key:
    if key := find(table, column):
        return key
    raise DataError(f"{table.name} has no column {column!r}. Pass {flag} with one that it has. {its_columns(table)}")


def best(columns: list[Column], rank: Callable[[str], int]) -> list[Column]:
    top = max((rank(column.name) for column in columns), default=0)
    return [column for column in columns if 0 < top == rank(column.name)]


def preferring(columns: list[Column], test: Callable[[Profile], bool]) -> list[Column]:
    return [column for column in columns if test(column.holds)] or columns


def _others(table: Table, taken: Collection[Key | None]) -> list[Key]:
    barred = set(taken)
    return [key for key in keys_of(table) if key not in barred]


def its_columns(table: Table) -> str:
    if table.has_header or not table.rows:
        return f"Its columns: {listed(map(repr, table.columns))}."
    return f"Its columns: {listed(f'{at} ({cell[:20]!r})' for at, cell in enumerate(table.rows[0], 1))}."
