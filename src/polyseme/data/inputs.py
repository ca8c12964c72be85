"""The texts that a model is run on, whole or in parts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from polyseme.data.columns import Columns, find_text, recall_text
from polyseme.data.examples import Text, hints_from, skipped_notes, texts_of, using_as_text
from polyseme.data.labelled import LABEL_TEXT
from polyseme.data.labels import label_key
from polyseme.data.limits import LONGEST_TEXT, require_short
from polyseme.data.reading import require_types, table_parts, text_option
from polyseme.data.records import read_objects
from polyseme.data.table import EMPTY_ROW, Data, Parts, Skipped, Table, joined, sliced, summarise
from polyseme.errors import DataError
from polyseme.options import ReadOptions

PART_CHARACTERS = 1 << 20
_PART_SCORES = 1 << 21  # a row's result may hold one for each label
_READ_ONE_TEXT = (None, "classify", "multilabel", "regress", "embed", "seq2seq", "lm")  # and take it to the letter


@dataclass(frozen=True)
class Inputs:
    table: Table
    texts: list[Text]
    """One for each row of the table."""
    remarks: Sequence[str] = ()
    """On how all the data was read. Of several parts, the first has them."""
    total: int = 0
    """The rows in all the parts."""

    def notes(self) -> list[str]:
        return list(self.remarks)


def united(parts: Iterable[Inputs]) -> Inputs:
    first, *others = parts
    if not others:
        return first
    texts = [text for part in (first, *others) for text in part.texts]
    return replace(first, table=joined(part.table for part in (first, *others)), texts=texts)


def stream_inputs(
    data: Data,
    options: ReadOptions,
    remembered: Columns | None = None,
    labels: Sequence[str] = (),
    task: str | None = None,
) -> Iterator[Inputs]:
    """In one or more parts. A row that cannot be read is found before the first of them.

    `labels` are the model's. They help to tell a label before a text from the text's first word.
    """
    rows_at_once = rows_in_a_part(labels)
    if task in _READ_ONE_TEXT and _are_texts(data) and (remembered is None or len(remembered.text) == 1):
        require_types(options)
        whole = read_objects(data)
        require_short(whole, whole.rows)
        for part in sliced(whole, rows_at_once):
            yield Inputs(part, [(text,) for (text,) in part.rows], total=len(whole.rows))
        return
    are_lists = isinstance(data, list | tuple) and all(isinstance(row, list | tuple) for row in data)
    if are_lists and isinstance(data, Sequence) and task in ("choose", "tag"):  # of any length, unlike pairs
        rows = [_as_choices(row) if task == "choose" else {"tokens": list(row)} for row in data]
        data, options, remembered = rows, {}, None
    hints = replace(
        hints_from(remembered),
        labels=frozenset(map(label_key, labels)),
        may_be_lines=remembered is None or len(remembered.text) != 2,
        tags_tokens=task == "tag",
    )
    with table_parts(data, options, hints, PART_CHARACTERS) as parts:
        tables = parts.map(_with_blank_lines)
        first = next((table for table in tables if table.rows), tables.first)
        total, longest_row, skipped = _counted(tables)
        text, guesses = _text_columns(first, options, remembered, task) if first.rows else ((), [])
        for table in tables if longest_row > LONGEST_TEXT else ():
            require_short(table, texts_of(table, text, task) if table.rows else [])
        remarks = [*first.notes, *guesses, *skipped_notes(first.name, skipped)]
        if (
            first.rows
            and first.format != "texts"
            and not any(any(map(any, texts_of(each, text, task))) for each in tables)
        ):
            remarks.append(f"Every text in {first.name} is blank. If they are in another column, pass --text.")
        for table in tables:
            for part in sliced(table, rows_at_once):
                yield Inputs(part, texts_of(part, text, task) if part.rows else [], remarks, total)
                remarks = []


def rows_in_a_part(labels: Sequence[str]) -> int:
    """How many may have their scores in memory at once."""
    return max(1, _PART_SCORES // max(1, len(labels)))


def _are_texts(data: Data) -> bool:
    """Then there are no columns to find."""
    return isinstance(data, list | tuple) and all(isinstance(row, str) for row in data)


def _as_choices(row: Sequence[Any]) -> dict[str, Any]:
    """From (context, first, second, ...) or (context, [first, second, ...])."""
    choices = row[1] if len(row) == 2 and isinstance(row[1], list | tuple) else row[1:]
    if len(choices) < 2 or not all(isinstance(text, str) for text in (row[0], *choices)):
        raise DataError(f"{row!r:.60} is not a context and then at least two choices, each a text.")
    return {"context": row[0], "choices": list(choices)}


def _counted(tables: Parts[Table]) -> tuple[int, int, list[Skipped]]:
    """How many rows are read, the characters in the longest, and the rows that are not read."""
    total, longest, skipped = 0, 0, list[Skipped]()
    for table in tables:
        total += len(table.rows)
        longest = max(longest, max(map(len, map(" ".join, table.rows)), default=0))
        skipped += table.skipped
    if malformed := [row for row in skipped if row.malformed]:
        mend = (
            "Put quotes around each text that holds the separator, or pass --text 0 if each line is one text"
            if tables.first.format in ("csv", "tsv")
            else "Mend or delete those rows"
        )
        raise DataError(f"{tables.first.name} has rows that cannot be read: {summarise(malformed)}. {mend}.")
    return total, longest, skipped


def _text_columns(
    table: Table, options: ReadOptions, remembered: Columns | None, task: str | None
) -> tuple[Sequence[str | int], list[str]]:
    """The columns, and a note where they are a guess."""
    # A flag that names a file's column has no bearing on texts given as such.
    if table.format == "texts":
        return find_text(table, {}, remembered, task), []
    text = find_text(table, options, remembered, task)
    if table.uncut:
        return text, [f"Read each line of {table.name} as one text. If it has columns, pass --text and a position."]
    is_fixed = table.format in ("conll", "conllu", "squad", "race", "aligned", "folder")
    is_fixed |= task == "choose" and table.columns == ("context", "choices")
    if len(table.columns) > 1 and not (is_fixed or text_option(options) or recall_text(table, remembered)):
        whole = ", or --text 0 for whole lines" if table.encoding and not table.has_header else ""
        return text, [f"{using_as_text(table, text)}. Pass --text for another{whole}."]
    return text, []


def _with_blank_lines(table: Table) -> Table:
    """Where a line is a text, an empty line is a blank one: results must line up with the file."""
    if table.format != LABEL_TEXT and (len(table.columns) > 1 or table.format == "jsonl"):
        return table
    blanks = {row.line: [""] * len(table.columns) for row in table.skipped if row.reason == EMPTY_ROW}
    if not blanks:
        return table
    rows = dict(sorted([*zip(table.lines, table.rows, strict=True), *blanks.items()]))
    skipped = [row for row in table.skipped if row.line not in blanks]
    return replace(table, rows=list(rows.values()), lines=list(rows), skipped=skipped)
