"""Answers that are stretches of a context."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from polyseme.data import names, roles
from polyseme.data.cells import as_bit, as_integer, as_value
from polyseme.data.columns import Columns, asked_text, find_text, given_labels, only_label
from polyseme.data.lookup import Key, cells_of, first_called, its_columns
from polyseme.data.readers.outcome import Fault, Outcome, rows_note
from polyseme.data.table import Table
from polyseme.data.targets import Stretch
from polyseme.data.texts import texts_of
from polyseme.errors import DataError
from polyseme.options import ReadOptions

_NEARBY = 50  # characters
_COUNTS: tuple[Callable[[str], int], ...] = (  # the ways in which tools count the text before an answer
    len,
    lambda text: len(text.encode("utf-16-le", "replace")) // 2,
    lambda text: len(unicodedata.normalize("NFC", text)),
    lambda text: len(unicodedata.normalize("NFD", text)),
)


class _Stated(NamedTuple):
    text: str
    start: int | None


def holds_answers(table: Table, options: ReadOptions) -> bool:
    text = roles.question_and_context(table)
    if not text or not {*asked_text(table, options)} <= {*text}:
        return False
    asked = given_labels(table, (), options, None)
    if len(asked) > 1 or not (label := asked[0] if asked else first_called(table, names.ANSWERS)):
        return False
    rows = zip(cells_of(table, text[1]), _stated(table, label), strict=True)
    found = [answer.start is not None or answer.text in context for context, stated in rows for answer in stated]
    is_usual = first_called(table, names.ANSWERS) == label
    return sum(found) >= len(found) * (0.5 if is_usual else 0.9) and not _is_yes_or_no(table, label)


def read_answers(table: Table, options: ReadOptions, remembered: Columns | None) -> Outcome:
    text = find_text(table, options, remembered, "answer")
    label = only_label(table, given_labels(table, text, options, remembered) or _infer_column(table, text))
    texts = texts_of(table, text, "answer")
    impossible = first_called(table, ["is impossible", "unanswerable"])
    marks = cells_of(table, impossible) if impossible else [""] * len(texts)
    targets: list[tuple[Stretch, ...] | Fault] = []
    moved, dropped, blank = [], [], []
    rows = zip(table.lines, texts, _stated(table, label), cells_of(table, label), marks, strict=True)
    for line, (question, context), stated, cell, mark in rows:
        stated = [] if as_bit(mark) else stated
        places = [_place(answer, context) for answer in stated]
        found = {place: answer for place, answer in zip(places, stated, strict=True) if place}
        if not question.strip() or not context.strip():
            targets.append(Fault("no context" if question.strip() else "no question"))
        elif stated and not found:
            where = "near its answer_start" if any(answer.text in context for answer in stated) else "in the context"
            targets.append(Fault(f"the answer is not {where}"))
        else:
            targets.append(tuple(found))
            moved += [line] * any(answer.start not in (None, place.start) for place, answer in found.items())
            dropped += [line] * (None in places)
            blank += [line] * (not cell.strip() and not as_bit(mark))
    notes = [
        *rows_note(table.name, "moved answer_start to the answer nearby", moved),
        *rows_note(table.name, "left out one of several answers, which is not where it is said to be,", dropped),
        *rows_note(table.name, "took a blank answer to mean that there is none", blank),
    ]
    return Outcome(text, (label,), texts, targets, notes)


def _infer_column(table: Table, text: Sequence[Key]) -> tuple[Key, ...]:
    if key := first_called(table, [*names.ANSWERS, "label", "target"], text):
        return (key,)
    if len(others := roles.textual(table, text)) == 1 and not table.has_header:
        return (others[0].key,)
    raise DataError(f"{table.name} has no column of answers. Add one, or name it with --label. {its_columns(table)}")


def _is_yes_or_no(table: Table, label: Key) -> bool:
    values = {cell.strip().lower() for cell in cells_of(table, label)} - {""}
    return bool(values) and values <= {"0", "1", "true", "false", "yes", "no", "maybe"}


def _stated(table: Table, label: Key) -> list[list[_Stated]]:
    key = first_called(table, names.ANSWER_STARTS, [label])
    starts = cells_of(table, key) if key else [""] * len(table.rows)
    return [_answers(*cells) for cells in zip(cells_of(table, label), starts, strict=True)]


def _answers(cell: str, start_cell: str) -> list[_Stated]:
    texts, starts = _each(as_value(cell), cell), _each(as_value(start_cell), start_cell)
    pairs: list[tuple[Any, Any]] = []
    for text, start in zip(texts, starts + [None] * len(texts), strict=False):
        if isinstance(text, Mapping):
            inner = _each(text.get("text"), None)
            pairs += zip(inner, _each(text.get("answer_start"), None) + [None] * len(inner), strict=False)
        else:
            pairs.append((text, start))
    return [_stripped(str(text), as_integer(start)) for text, start in pairs if text is not None and str(text).strip()]


def _each(value: Any, otherwise: Any) -> list[Any]:
    return value if isinstance(value, list) else [otherwise if value is None else value]


def _stripped(text: str, start: int | None) -> _Stated:
    return _Stated(text.strip(), None if start is None or start < 0 else start + len(text) - len(text.lstrip()))


def _place(answer: _Stated, context: str) -> Stretch | None:
    text, start = answer
    if start is not None and context.startswith(text, start):
        return Stretch(start, start + len(text))
    forms = dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)])
    pattern = "|".join(map(re.escape, forms))
    if start is None:
        match = re.search(rf"(?<!\w)(?:{pattern})(?!\w)", context) or re.search(pattern, context)
        return Stretch(*match.span()) if match else None
    places = [Stretch(*match.span(1)) for match in re.finditer(f"(?=({pattern}))", context)]
    misses = (miss for count in _COUNTS for miss in _nearest(places, context, start, count))
    return min((each for each in misses if each[0] <= _NEARBY), default=(0, None))[1]


def _nearest(
    places: Sequence[Stretch], context: str, start: int, count: Callable[[str], int]
) -> list[tuple[int, Stretch]]:
    """The places on either side of `start`, each after its distance, if that was counted in this way."""
    at = bisect_left(places, start, key=lambda place: count(context[: place.start]))
    return [(abs(count(context[: place.start]) - start), place) for place in places[max(at - 1, 0) : at + 1]]
