"""Each row's text, in the shape that a task reads."""

from collections.abc import Sequence

from polyseme.data.cells import as_strings, running_texts
from polyseme.data.lookup import Key, cells_of, described, index_of
from polyseme.data.roles import split_choices
from polyseme.data.table import Table

type Text = tuple[str, ...]
"""One text, a pair, or a context and its choices."""


def texts_of(table: Table, columns: Sequence[Key], task: str | None = None) -> list[Text]:
    if task == "choose":
        return _with_choices(table, columns)
    indices = [index_of(table, column) for column in columns]
    if len(indices) == 1 and task not in ("tag", "answer"):
        return [(_trimmed(table, cell),) for cell in cells_of(table, columns[0])]
    cells = [[row[at] for at in indices] for row in table.rows]
    if task == "tag":
        return [(text,) for text in _running(table, columns, cells)]
    if task == "answer":  # offsets count from the start of the cell
        return [(_trimmed(table, question), context) for question, context in cells]
    texts = [tuple(_trimmed(table, cell) for cell in row) for row in cells]
    return texts if len(indices) == 2 else [(_joined(parts),) for parts in texts]


def _trimmed(table: Table, cell: str) -> str:
    """Spaces around a cell are an accident of the file. Texts given as such are taken to the letter."""
    return cell if table.format == "texts" else cell.strip()


def _joined(parts: Sequence[str]) -> str:
    return " ".join(filter(None, parts))


def _running(table: Table, columns: Sequence[Key], cells: Sequence[Sequence[str]]) -> list[str]:
    if len(columns) > 1:
        return running_texts([list(filter(None, row)) for row in cells])
    whole = cells_of(table, columns[0])
    if not described(table, columns[0]).holds.lists:
        return whole
    lists = [as_strings(cell) for cell in whole]
    joined = running_texts([words or [] for words in lists])
    return [cell if words is None else text for cell, words, text in zip(whole, lists, joined, strict=True)]


def _with_choices(table: Table, columns: Sequence[Key]) -> list[Text]:
    context, choices = ([index_of(table, key) for key in keys] for keys in split_choices(table, columns))
    texts = []
    for row in table.rows:
        cells = [row[at] for at in choices]
        while cells and not cells[-1].strip():  # this row has fewer choices than the widest
            cells.pop()
        listed = as_strings(cells[0]) if len(cells) == 1 else None
        offered = (_trimmed(table, cell) for cell in (cells if listed is None else listed))
        texts.append((_joined([_trimmed(table, row[at]) for at in context]), *offered))
    return texts
