"""Which columns hold the text and the label: by flag, by a model's memory, by name, or by content."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

from polyseme.data import names
from polyseme.data.labels import fold, is_usual_label
from polyseme.data.profiles import Profile, profiles
from polyseme.data.reading import text_option
from polyseme.data.table import Table, listed
from polyseme.errors import DataError
from polyseme.options import ReadOptions


@dataclass(frozen=True)
class Columns:
    """Names where the file has a header, else positions from 1."""

    text: tuple[str | int, ...]
    label: str | int | None


@dataclass(frozen=True, eq=False)
class _Column:
    key: str | int
    name: str
    holds: Profile


def find_text(table: Table, options: ReadOptions, remembered: Columns | None = None) -> tuple[str | int, ...]:
    if asked := text_option(options):
        return tuple(_resolve(table, column, "--text") for column in asked)
    if remembered and all(known := [_named(table, column) for column in remembered.text]):
        return tuple(filter(None, known))
    label = options.get("label", remembered.label if remembered and isinstance(remembered.label, str) else None)
    text = _infer_text(table, _find(table, label))
    if remembered and len(text) != len(remembered.text) and (len(table.columns) > 1 or len(remembered.text) == 2):
        raise _mismatch(table, len(text), len(remembered.text))
    return text


def find_label(
    table: Table, text: Sequence[str | int], options: ReadOptions, remembered: Columns | None = None
) -> str | int:
    if "label" not in options:
        known = _named(table, remembered.label) if remembered else None
        return known if known and known not in text else _infer_label(table, text)
    label = _resolve(table, options["label"], "--label")
    if label in text:
        raise DataError(f"{table.name}: column {label!r} cannot be both text and label. {_choices(table)}")
    return label


def require_asked(table: Table, options: ReadOptions) -> None:
    for column in text_option(options):
        _resolve(table, column, "--text")
    if "label" in options:
        _resolve(table, options["label"], "--label")


def index_of(table: Table, column: str | int) -> int:
    return column - 1 if isinstance(column, int) else table.columns.index(column)


def _keys(table: Table) -> Sequence[str | int]:
    return table.columns if table.has_header else range(1, len(table.columns) + 1)


def _named(table: Table, column: str | int | None) -> str | int | None:
    """Positions are never recalled: in a file of another shape they would pick a wrong column unnoticed."""
    if not isinstance(column, str):
        return None
    keys = dict(zip(table.columns, _keys(table), strict=True))
    return keys.get(column) or next((key for name, key in keys.items() if fold(name) == fold(column)), None)


def _find(table: Table, column: str | int | None) -> str | int | None:
    by_position = {str(position): key for position, key in enumerate(_keys(table), 1)}
    return _named(table, column) or by_position.get(str(column))


def _resolve(table: Table, column: str | int, flag: str) -> str | int:
    if key := _find(table, column):
        return key
    raise DataError(f"{table.name} has no column {column!r}. Pass {flag} with one that it has. {_choices(table)}")


def _candidates(table: Table, taken: Sequence[str | int | None]) -> list[_Column]:
    described = zip(_keys(table), table.columns, profiles(table.rows, len(table.columns)), strict=True)
    return [_Column(key, name, holds) for key, name, holds in described if key not in taken and not names.is_id(name)]


def _infer_text(table: Table, label: str | int | None) -> tuple[str | int, ...]:
    if len(table.columns) == 1 and not names.is_id(table.columns[0]):
        return (_keys(table)[0],)
    columns = _candidates(table, [label])
    known = [column for column in columns if names.is_known(column.name)]
    pairs = [pair for pair in permutations(known, 2) if names.are_pair(pair[0].name, pair[1].name)]
    if len(pairs) == 1:
        return pairs[0][0].key, pairs[0][1].key
    found = _best(_preferring(columns, lambda holds: not holds.numbers), names.text_rank)
    if len(found) == 1 and names.text_rank(found[0].name) > 1:
        return (found[0].key,)
    if not any(names.text_rank(column.name) > 1 for column in found):
        found = _prose([column for column in columns if not names.label_rank(column.name)]) or found
        if len(found) == 1 or (len(found) == 2 and all(column.holds.words >= 3 for column in found)):
            return tuple(column.key for column in found)
    raise DataError(f"Cannot tell which column of {table.name} is the text. Pass --text. {_choices(table)}")


def _prose(columns: list[_Column]) -> list[_Column]:
    found = [column for column in columns if column.holds.values and not column.holds.codes]
    found = _preferring(found, lambda holds: holds.filled > 0.5 and holds.mean(is_usual_label) < 1)
    if all(column.holds.classes for column in found):
        return sorted(found, key=lambda column: (len(column.holds.values), column.holds.mean(len)))[-1:]
    return _preferring([column for column in found if not column.holds.classes], lambda holds: holds.words >= 3)


def _infer_label(table: Table, text: Sequence[str | int]) -> str | int:
    columns = _candidates(table, text)
    found = _best(columns, names.label_rank) or _class_columns(columns, table.has_header)
    if len(found) == 1:
        return found[0].key
    if len(found) > 2 and all(column.holds.values.keys() <= {"0", "1"} for column in found):
        raise DataError(
            f"{table.name} has a 0/1 column for each label, but a row can have only one class. "
            f"Put each row's class in one column, or learn one of these with --label. {_choices(table)}"
        )
    if found:
        keys = listed(repr(column.key) for column in found)
        raise DataError(f"The label of {table.name} could be any of {keys}. Pass --label. {_choices(table)}")
    if table.format == "lines":
        raise DataError(
            f"{table.name} has no labels. Add a label column, or pass --label 1 if each line starts with one."
        )
    raise DataError(f"{table.name} has no label column. Add one, or name it with --label. {_choices(table)}")


def _class_columns(columns: list[_Column], has_header: bool) -> list[_Column]:
    # In a handful of rows a label may not come twice, but it still looks unlike an id.
    found = [
        column
        for column in columns
        if column.holds.classes or (0 < column.holds.values.total() < 8 and column.holds.short and not _ids(column))
    ]
    found = _preferring(found, lambda holds: len(holds.values) > 1)
    # Where rows are repeated, ids recur too.
    found = _preferring(found, lambda holds: not holds.codes or len(holds.values) <= max(5, holds.values.total() / 4))
    if has_header:
        return found
    # With no names to go by, marks such as * and source codes such as gj04 give way to words and numbers.
    found = _preferring(found, lambda holds: any(map(str.isalnum, "".join(holds.values))))
    return _preferring(found, lambda holds: holds.numbers or not holds.codes)


def _ids(column: _Column) -> bool:
    values = column.holds.values
    return column.holds.dates or (column.holds.codes and len(values) == values.total() and values.keys() != {"0", "1"})


def _best(columns: list[_Column], rank: Callable[[str], int]) -> list[_Column]:
    top = max((rank(column.name) for column in columns), default=0)
    return [column for column in columns if 0 < top == rank(column.name)]


def _preferring(columns: list[_Column], test: Callable[[Profile], bool]) -> list[_Column]:
    return [column for column in columns if test(column.holds)] or columns


def _choices(table: Table) -> str:
    if table.has_header or not table.rows:
        return f"Its columns: {listed(map(repr, table.columns))}."
    return f"Its columns: {listed(f'{at} ({cell[:20]!r})' for at, cell in enumerate(table.rows[0], 1))}."


def _mismatch(table: Table, found: int, wanted: int) -> DataError:
    if table.format == "texts":
        shape = "pairs of texts, as in [(first, second)]" if wanted == 2 else "single texts, not pairs"
        return DataError(f"The model reads {shape}.")
    return DataError(
        f"{table.name} seems to have its text in {found} column{'s' * (found > 1)}, but training used {wanted}. "
        f"Pass --text once for each. {_choices(table)}"
    )
