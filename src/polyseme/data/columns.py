"""Which columns hold the text and the label: by flag, by a model's memory, by name, or by content."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

from polyseme.data import names
from polyseme.data.labelled import LABEL_TEXT
from polyseme.data.labels import fold, is_usual_label
from polyseme.data.profiles import Profile, profiles
from polyseme.data.reading import asks_only_for, text_option
from polyseme.data.table import Table, listed
from polyseme.errors import DataError
from polyseme.options import ReadOptions


@dataclass(frozen=True)
class Columns:
    """Names where the file has a header, else positions from 1."""

    text: tuple[str | int, ...]
    label: str | int | None
    format: str | None = None
    width: int = 0
    """With `format`, the shape of the table: positions mean nothing in another."""


@dataclass(frozen=True, eq=False)
class _Column:
    key: str | int
    name: str
    holds: Profile


def find_text(table: Table, options: ReadOptions, remembered: Columns | None = None) -> tuple[str | int, ...]:
    if asked := _asked_text(table, options):
        if remembered and len(remembered.text) == 2 != len(asked):
            raise DataError(f"The model reads pairs of texts. Pass --text twice, once for each. {_choices(table)}")
        if remembered and len(asked) == 2 != len(remembered.text):
            raise DataError(f"The model reads single texts, and two --text make a pair. Pass one. {_choices(table)}")
        return asked
    if known := recall_text(table, remembered):
        return known
    label = _find(table, options["label"]) if "label" in options else recall_label(table, remembered)
    text = _infer_text(table, label)
    if remembered and len(text) != len(remembered.text) and (len(table.columns) > 1 or len(remembered.text) == 2):
        raise _mismatch(table, len(text), len(remembered.text))
    if remembered and _is_doubtful(table, text, label, remembered):
        raise DataError(f"{table.name} is not laid out as the training data was. Pass --text. {_choices(table)}")
    return text


def recall_text(table: Table, remembered: Columns | None) -> tuple[str | int, ...]:
    """Empty unless every column is there. A list of texts has no names to recall: its own are made up."""
    if not remembered or table.format == "texts":
        return ()
    known = [_recall(table, column, remembered) for column in remembered.text]
    return tuple(filter(None, known)) if all(known) else ()


def recall_label(table: Table, remembered: Columns | None) -> str | int | None:
    return _recall(table, remembered.label, remembered) if remembered else None


def find_label(
    table: Table, text: Sequence[str | int], options: ReadOptions, remembered: Columns | None = None
) -> str | int:
    if "label" not in options:
        known = recall_label(table, remembered)
        return known if known and known not in text else _infer_label(table, text)
    label = _resolve(table, options["label"], "--label")
    if label in text:
        raise DataError(f"{table.name}: column {label!r} cannot be both text and label. {_choices(table)}")
    return label


def require_asked(table: Table, options: ReadOptions) -> None:
    _asked_text(table, options)
    if "label" in options:
        _resolve(table, options["label"], "--label")


def index_of(table: Table, column: str | int) -> int:
    return column - 1 if isinstance(column, int) else table.columns.index(column)


def _asked_text(table: Table, options: ReadOptions) -> tuple[str | int, ...]:
    if table.format == "lines" and asks_only_for(options, 0):
        return (1,)
    return tuple(_resolve(table, column, "--text") for column in text_option(options))


def _recall(table: Table, column: str | int | None, remembered: Columns) -> str | int | None:
    return column if isinstance(column, int) and _laid_out_as(table, remembered) else _named(table, column)


def _laid_out_as(table: Table, remembered: Columns) -> bool:
    if table.has_header or table.shape != (remembered.format, remembered.width):
        return False
    if table.format == LABEL_TEXT or not isinstance(remembered.label, int):
        return True
    # The same shape may have text and label the other way round.
    columns = profiles(table.rows, remembered.width)
    label, *texts = (columns[index_of(table, column)] for column in (remembered.label, *remembered.text))
    return label.codes or any(
        len(text.values) > len(label.values) or text.mean(len) >= label.mean(len) for text in texts
    )


def _is_doubtful(table: Table, text: Sequence[str | int], label: str | int | None, remembered: Columns) -> bool:
    """With no names on either side, nothing says which of several texts training chose, or in what order."""
    positions = [column for column in remembered.text if isinstance(column, int)]
    if table.has_header or not positions or len(table.columns) == 1:
        return False
    others = [column.holds for column in _candidates(table, [*text, label])]
    rivals = [holds for holds in others if holds.words > 1 and not holds.codes and not holds.classes]
    return bool(rivals) or positions != sorted(positions)


def _keys(table: Table) -> Sequence[str | int]:
    return table.columns if table.has_header else range(1, len(table.columns) + 1)


def _named(table: Table, column: str | int | None) -> str | int | None:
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
