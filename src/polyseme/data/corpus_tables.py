"""Tables in a corpus: whether a text file is one, and which of its columns are learned from."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Literal

from polyseme.data import names
from polyseme.data.columns import asked_labels, asked_text, find_text
from polyseme.data.documents import parts_of, without_markup
from polyseme.data.examples import labelled_rows
from polyseme.data.grid import count_names
from polyseme.data.hints import Hints
from polyseme.data.limits import LONGEST_TEXT
from polyseme.data.lookup import Column, Key, candidates, index_of, keys_of, name_of
from polyseme.data.readers.outcome import Fault
from polyseme.data.readers.outputs import read_outputs
from polyseme.data.reading import asked_names, read_text, text_option
from polyseme.data.source import TextFile
from polyseme.data.table import Skipped, Table, listed
from polyseme.errors import DataError
from polyseme.options import ReadOptions

type Tables = Literal["texts", "lessons", "inputs"]
"""What a row is: one text, an input and its target, or the one or two texts that a classifier reads."""

type Document = tuple[str, ...]

MAY_BE_LINES = Hints(may_be_lines=True)
_WIKI_FIELDS = {"id", "url", "title", "text"}
_JOINER = " | "  # between the two texts of an input


@dataclass(frozen=True)
class Use:
    """The columns that are learned from."""

    text: tuple[Key, ...]
    second: tuple[Key, ...] = ()
    """The other side of a pair. Several are right outputs, and each makes a pair."""
    has_markup: bool = False

    def documents(self, table: Table) -> Iterator[Document | Skipped]:
        yield from table.skipped
        if table.rows:
            yield from self._pairs(table) if self.second else self._texts(table)

    def described(self) -> str:
        text, second = (listed(map(repr, keys)) for keys in (self.text, self.second))
        columns = f"column{'s' * (len(self.text) > 1)} {text}"
        return f"{columns} paired with {second}" if second else f"{columns} as the text"

    def _texts(self, table: Table) -> Iterator[Document | Skipped]:
        indices = [index_of(table, key) for key in self.text]
        for line, row in zip(table.lines, table.rows, strict=True):
            text = "\n\n".join(filter(None, (row[at].strip() for at in indices)))
            parts = [(part,) for part in parts_of(without_markup(text) if self.has_markup else text)]
            yield from parts
            if not parts:
                yield Skipped(line, "no text")

    def _pairs(self, table: Table) -> Iterator[Document | Skipped]:
        text, second = ([str(key) for key in keys] for keys in (self.text, self.second))
        read = read_outputs(table, {"text": text, "label": second}, None, "seq2seq")
        for line, texts, outputs in zip(table.lines, read.texts, read.targets, strict=True):
            first = _JOINER.join(filter(None, map(str.strip, texts)))
            seconds = [""] if isinstance(outputs, Fault) or not first else outputs
            yield from (as_pair(line, first, each) for each in seconds)


def as_pair(line: int, first: str, second: str) -> Document | Skipped:
    if max(len(first), len(second)) > LONGEST_TEXT:
        return Skipped(line, f"a side of over {LONGEST_TEXT:,} characters")
    return (first, second) if first and second else Skipped(line, "an empty side")


def sniffed(name: str, head: str, options: ReadOptions) -> Table:
    """The first whole lines of a text file, cut into columns if anything speaks for that."""
    file = TextFile(name, BytesIO(head.encode()), "utf-8")
    return read_text(file, math.inf, {}, replace(MAY_BE_LINES, names=asked_names(options))).first


def may_have_columns(table: Table) -> bool:
    return table.uncut or len(table.columns) > 1


def is_table(table: Table, options: ReadOptions) -> bool:
    """Stricter than for labelled data, which must have columns: cutting prose would lose some of it."""
    asked = asked_names(options)
    known = count_names(table.columns, asked) if table.has_header else 0
    if text_option(options) and (known if asked else may_have_columns(table)):
        return True
    if table.format == "lines":
        return bool(known) and names.text_rank(table.columns[0]) > 1 and not table.skipped
    if table.format not in ("csv", "tsv"):
        return True
    rows = len(table.rows)
    is_spaced = sum(any(cell.startswith(" ") for cell in row[1:]) for row in table.rows) > rows / 2
    is_punctuation = is_spaced and table.format == "csv"
    if known > 1 and not is_punctuation:
        return True
    is_full = sum(sum(bool(cell.strip()) for cell in row) > 1 for row in table.rows) >= 0.9 * rows
    is_regular = is_full and sum(row.malformed for row in table.skipped) <= rows / 50
    return is_regular and (known > 1 or (not is_punctuation and rows + table.has_header > 2))


def choose_use(table: Table, options: ReadOptions, tables: Tables) -> Use:
    keys = tuple(keys_of(table))
    if table.format == "texts":  # a flag that names a file's column has no bearing on texts given as such
        return Use(keys[:1], keys[1:])
    if _WIKI_FIELDS.issubset(table.columns) and len(keys) <= 5 and not text_option(options):
        return Use(("text",), has_markup=True)
    if tables == "lessons" and (lesson := _lesson(table, options)):
        return lesson
    if tables == "inputs":
        with suppress(DataError):
            text = find_text(table, options)
            return Use(text[:1], text[1:]) if len(text) == 2 else Use(text)
    return Use(_text_columns(table, options))


def _text_columns(table: Table, options: ReadOptions) -> tuple[Key, ...]:
    found = (column.key for column in candidates(table, asked_labels(table, options)) if _holds_text(column))
    return asked_text(table, options) or tuple(found) or find_text(table, options)


def _holds_text(column: Column) -> bool:
    holds, rank = column.holds, names.text_rank(column.name)
    is_label = names.label_rank(column.name) and names.plain(column.name) != "target"
    is_nested = holds.lists or holds.mean(lambda cell: cell.startswith('{"')) > 0.5
    if is_label or is_nested or holds.codes or not holds.values:
        return False
    is_prose = holds.words >= 3 and holds.filled > 0.5
    return rank > 1 or (not holds.classes and (rank > 0 or is_prose))


def _lesson(table: Table, options: ReadOptions) -> Use | None:
    if "label" in options and len(table.columns) > 1:
        columns = labelled_rows(table, options, task="seq2seq").columns
        return Use(columns.text, columns.labels)
    try:
        examples = labelled_rows(table, options)
    except DataError:
        text = _text_columns(table, options)
        return Use(text[:1], text[1:]) if len(text) == len(table.columns) == 2 and not table.has_header else None
    text, labels = examples.columns.text, examples.columns.labels
    if examples.task in ("seq2seq", "lm"):
        return Use(text, labels) if text else None
    if examples.task not in ("classify", "multilabel", "regress") or len(labels) != 1:
        return None
    # Beside a single text, a column such as `source` or `year` says where it came from.
    is_origin = len(text) == 1 and table.has_header and not names.label_rank(name_of(table, labels[0]))
    return None if is_origin else Use(text, labels)
