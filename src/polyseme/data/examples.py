"""What a model is given: labelled examples to learn from or be scored on, and inputs to run on."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from polyseme.data.columns import Columns, find_label, find_text, index_of
from polyseme.data.labels import is_number, label_key, respelled
from polyseme.data.reading import read_table
from polyseme.data.table import Data, Skipped, Table, summarise
from polyseme.errors import DataError
from polyseme.options import ReadOptions

Text: TypeAlias = tuple[str, ...]
"""One text, or a pair."""


@dataclass(frozen=True)
class Examples:
    name: str
    texts: list[Text]
    labels: list[str]
    columns: Columns
    skipped: list[Skipped]

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, indices: Iterable[int]) -> "Examples":
        chosen = list(indices)
        return replace(self, texts=[self.texts[at] for at in chosen], labels=[self.labels[at] for at in chosen])

    def notes(self) -> list[str]:
        return _skipped_notes(self.name, self.skipped)


@dataclass(frozen=True)
class Inputs:
    table: Table
    texts: list[Text]
    """One for each row of the table."""

    def notes(self) -> list[str]:
        return _skipped_notes(self.table.name, self.table.skipped)


def read_examples(sources: Sequence[Data], options: ReadOptions, remembered: Columns | None = None) -> Examples:
    parts: list[Examples] = []
    for source in sources:
        columns = remembered or (parts[0].columns if parts else None)
        parts.append(labelled_rows(_read(source, options, columns), options, columns))
    if not parts:
        raise DataError("No data was given. Pass a file with a text and a label in each row.")
    return parts[0] if len(parts) == 1 else _joined(parts)


def read_inputs(
    data: Data, options: ReadOptions, remembered: Columns | None = None, labels: Sequence[str] = ()
) -> Inputs:
    table = _read(data, options, remembered)
    if malformed := [row for row in table.skipped if row.malformed]:
        mend = (
            "Mend or delete those rows"
            if "json" in table.format
            else "Put quotes around each text that holds the separator"
        )
        raise DataError(f"{table.name} has rows that cannot be read: {summarise(malformed)}. {mend}.")
    if not table.rows:
        return Inputs(table, [])
    # A flag that names a file's column has no bearing on texts given as such.
    columns = find_text(table, {} if table.format == "texts" else options, remembered)
    return Inputs(table, _texts(table, columns))


def labelled_rows(table: Table, options: ReadOptions, remembered: Columns | None = None) -> Examples:
    if not table.rows:
        raise _no_rows(table.name, table.skipped)
    text = find_text(table, options, remembered)
    label = find_label(table, text, options, remembered)
    at = index_of(table, label)
    texts, labels, skipped = [], [], list(table.skipped)
    for line, row, parts in zip(table.lines, table.rows, _texts(table, text), strict=True):
        if not any(parts):
            skipped.append(Skipped(line, "no text"))
        elif not row[at].strip():
            skipped.append(Skipped(line, "no label"))
        else:
            texts.append(parts)
            labels.append(row[at])
    if not texts:
        raise _no_rows(table.name, skipped)
    return Examples(table.name, texts, respelled(labels), Columns(text, label), sorted(skipped))


def require_classes(examples: Examples) -> None:
    counts = Counter(examples.labels)
    where = f"{examples.name}: column {examples.columns.label!r}"
    other = "or choose another column with --label"
    if len(counts) < 2:
        raise DataError(f"{where} has only one class, {examples.labels[0]!r}. Add rows of a second class, {other}.")
    if len(lists := _label_lists(counts)) > 1:
        raise DataError(f"{where} lists several labels in a row, as in {lists[0]!r}. Keep one for each row, {other}.")
    if len(counts) > 11 and all(map(is_number, counts)) and any(re.search(r"[.,]\d*[1-9]", label) for label in counts):
        raise DataError(f"{where} holds scores, not classes. Group them into a few classes, {other}.")
    if len(examples) >= 10 and len(counts) > 0.85 * len(examples):
        raise DataError(
            f"{where} has {len(counts):,} different labels in {len(examples):,} rows, so they are not classes. "
            f"Give each class several rows, {other}."
        )


def _label_lists(labels: Iterable[str]) -> list[str]:
    """Labels made of parts that also occur elsewhere, unlike one class named `Food, drink`."""
    parts = {label: {label_key(part.strip(" []'\"")) for part in re.split("[,;|]", label)} for label in labels}
    uses = Counter(part for found in parts.values() for part in found)
    alone = {part for found in parts.values() if len(found) == 1 for part in found}
    shared = [label for label, found in parts.items() if len(found) > 1 and all(uses[part] > 1 for part in found)]
    return [label for label in shared if parts[label] & alone]


def _read(data: Data, options: ReadOptions, remembered: Columns | None) -> Table:
    return read_table(data, options, [*remembered.text, remembered.label] if remembered else [])


def _texts(table: Table, columns: Sequence[str | int]) -> list[Text]:
    indices = [index_of(table, column) for column in columns]
    # Spaces around a cell are an accident of the file. Texts given as such are taken to the letter.
    trim = str if table.format == "texts" else str.strip
    texts = [tuple(trim(row[at]) for at in indices) for row in table.rows]
    return texts if len(indices) <= 2 else [(" ".join(filter(None, parts)),) for parts in texts]


def _joined(parts: Sequence[Examples]) -> Examples:
    return Examples(
        ", ".join(part.name for part in parts),
        [text for part in parts for text in part.texts],
        respelled([label for part in parts for label in part.labels]),
        parts[0].columns,
        [replace(row, reason=f"{row.reason} in {part.name}") for part in parts for row in part.skipped],
    )


def _skipped_notes(name: str, skipped: Sequence[Skipped]) -> list[str]:
    count = len(skipped)
    return [f"Skipped {count:,} row{'s' * (count > 1)} of {name}: {summarise(skipped)}."] if skipped else []


def _no_rows(name: str, skipped: Sequence[Skipped]) -> DataError:
    reasons = f": {summarise(sorted(skipped))}" if skipped else ""
    return DataError(f"There are no rows to use in {name}{reasons}. Each row needs a text and a label.")
