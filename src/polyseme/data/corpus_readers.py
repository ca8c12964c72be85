"""The documents of one file, one pair of aligned files or one Python object, read anew each time."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import zip_longest
from typing import Any

from polyseme.data import excel, folders, json_files, parquet
from polyseme.data.corpus_tables import (
    MAY_BE_LINES,
    Document,
    Tables,
    as_pair,
    choose_use,
    is_table,
    may_have_columns,
    sniffed,
)
from polyseme.data.documents import Layout, gathered, lines_of, marked_layout, plain_layout
from polyseme.data.inputs import PART_CHARACTERS
from polyseme.data.reading import asks_only_for, table_parts, text_option
from polyseme.data.records import read_objects
from polyseme.data.source import TextFile, opened
from polyseme.data.table import PART_ROWS, Parts, Skipped, Table, listed
from polyseme.errors import DataError
from polyseme.files import as_path
from polyseme.options import ReadOptions

_HEAD = 100_000  # characters, from which a text file's format is told


@dataclass(eq=False)
class Reader:
    name: str
    files: Sequence[str]
    """Empty for a Python object."""
    items: Callable[[], Iterable[Document | Skipped]]
    how: str
    """Whatever decides the documents, beside the files' content."""
    paired: bool = False
    remarks: Sequence[str] = ()
    is_running_text: bool = False
    _totals: tuple[list[int], list[str]] | None = field(default=None, init=False)

    def documents(self) -> Iterator[Document]:
        characters, reasons, first_lines = [0, 0], Counter[str](), dict[str, int]()
        for item in self.items():
            if isinstance(item, Skipped):
                reasons[item.reason] += 1
                first_lines.setdefault(item.reason, item.line)
                continue
            for side, text in enumerate(item):
                characters[side] += len(text)
            yield item
        self._totals = characters, self._skipped_notes(reasons, first_lines)

    def is_empty(self) -> bool:
        return next(self.documents(), None) is None

    def characters(self) -> list[int]:
        """Of each side."""
        return self._read_through()[0]

    def notes(self) -> list[str]:
        return [*self.remarks, *([] if self.is_running_text else self._read_through()[1])]

    def digests(self) -> dict[str, str]:
        if self.files:
            return {name: _digest_of(name) for name in self.files}
        digest = hashlib.sha256()
        for document in self.documents():
            digest.update(json.dumps(document).encode())
        return {self.name: digest.hexdigest()}

    def _read_through(self) -> tuple[list[int], list[str]]:
        while self._totals is None:
            for _ in self.documents():
                pass
        return self._totals

    def _skipped_notes(self, reasons: Counter[str], first_lines: dict[str, int]) -> list[str]:
        places = (
            f"{reason} ({f'{count:,}: first at ' * (count > 1)}line {first_lines[reason]})"
            for reason, count in reasons.items()
        )
        total = reasons.total()
        return [f"Skipped {total:,} row{'s' * (total > 1)} of {self.name}: {listed(places, 4, '; ')}."] if total else []


def file_reader(name: str, options: ReadOptions, tables: Tables) -> Reader:
    _require_rereadable(name)
    with opened(name) as file:
        is_binary_table = excel.is_workbook(file) or parquet.is_parquet(file)
        text = None if is_binary_table else TextFile(name, file, options.get("encoding"))
        head = _head(text) if text else ""
    if text:
        options = options | {"encoding": text.encoding}  # detected once
        if asks_only_for(options, 0) or not head:
            return _text_reader(name, text.encoding, None)
        if not json_files.is_json(head):
            if layout := marked_layout(head):
                return _text_reader(name, text.encoding, layout)
            if not is_table(start := sniffed(name, head, options), options):
                doubt = f"Read {name} as running text. If it has columns, pass --text and a position."
                return replace(_text_reader(name, text.encoding, None), remarks=[doubt] * may_have_columns(start))

    def parts() -> Iterator[Table]:
        with table_parts(name, options, MAY_BE_LINES, PART_CHARACTERS) as found:
            yield from found

    return replace(_table_reader(parts, options, tables), files=[name])


def aligned_reader(names: Sequence[str], options: ReadOptions) -> Reader:
    encodings, counts, with_blanks = zip(*(_measured(name, options.get("encoding")) for name in names), strict=True)
    folders.require_aligned(names, counts, with_blanks)

    def items() -> Iterator[Document | Skipped]:
        with ExitStack() as stack:
            files = [stack.enter_context(_text_file(*each)) for each in zip(names, encodings, strict=True)]
            sides = ((text for piece in file.pieces(PART_CHARACTERS) for _, text in piece.lines()) for file in files)
            for line, texts in enumerate(zip_longest(*sides, fillvalue=""), 1):
                yield as_pair(line, *map(str.strip, texts))

    return Reader(",".join(names), names, items, f"aligned {encodings}", paired=True)


def object_reader(data: Any, options: ReadOptions, tables: Tables) -> Reader:
    is_dataset = all(hasattr(data, name) for name in ("features", "select", "num_rows"))
    parts = Parts(lambda: _dataset_parts(data)) if is_dataset and data.num_rows else Parts.of(read_objects(data))
    return _table_reader(lambda: parts, options, tables)


def _text_reader(name: str, encoding: str, marked: Layout | None) -> Reader:
    @cache
    def layout() -> Layout:
        with _text_file(name, encoding) as file:
            return plain_layout(file)

    def items() -> Iterator[Document]:
        with _text_file(name, encoding) as file:
            yield from zip(gathered((marked or layout())(lines_of(file))))

    return Reader(name, [name], items, f"{marked.__name__ if marked else 'plain'} {encoding}", is_running_text=True)


def _table_reader(parts: Callable[[], Iterable[Table]], options: ReadOptions, tables: Tables) -> Reader:
    first = next((table for table in parts() if table.rows), None)
    if first is None:
        return Reader(next(iter(parts())).name, [], lambda: (row for table in parts() for row in table.skipped), "")
    use = choose_use(first, options, tables)
    remarks = list(first.notes)
    if len(first.columns) > 1 and first.format != "texts" and not (text_option(options) or use.has_markup):
        remarks.append(f"Using {use.described()} in {first.name}. Pass --text for others.")
    how = f"{first.format} {first.encoding} {options.get('sheet')} {use}"

    def items() -> Iterator[Document | Skipped]:
        for table in parts():
            yield from use.documents(table)

    return Reader(first.name, [], items, how, bool(use.second), remarks)


def _dataset_parts(dataset: Any) -> Iterator[Table]:
    """A `datasets.Dataset` lies on disk, and may be larger than memory."""
    for start in range(0, dataset.num_rows, PART_ROWS):
        table = read_objects(dataset.select(range(start, min(start + PART_ROWS, dataset.num_rows))))
        yield replace(table, lines=[start + line for line in table.lines])


@contextmanager
def _text_file(name: str, encoding: str | None) -> Iterator[TextFile]:
    with opened(name) as file:
        yield TextFile(name, file, encoding)


def _head(file: TextFile) -> str:
    """The start of the file, up to a line's end if there is one. Empty where it is all whitespace."""
    head = ""
    for text in file.decoded():
        head += text
        if len(head) > _HEAD:
            head = head[: head.rfind("\n") + 1].strip("\n") or head[:1000]
            break
    return head if head.strip() else ""


def _measured(name: str, encoding: str | None) -> tuple[str, int, int]:
    """The encoding, and the number of lines without and with the blank ones at the end."""
    _require_rereadable(name)
    breaks = filled = 0
    is_open = False  # the last line has no line break
    with _text_file(name, encoding) as file:
        for text in filter(None, file.decoded()):
            if trimmed := text.rstrip():
                filled = breaks + trimmed.count("\n") + 1
            breaks, is_open = breaks + text.count("\n"), not text.endswith("\n")
    return file.encoding, filled, breaks + is_open


def _require_rereadable(name: str) -> None:
    if folders.is_folder(name):
        raise DataError(f"{name} is a folder. Aligned texts come in two files, as in train.en,train.de.")
    if folders.exists(name) and not as_path(name).is_file():
        raise DataError(f"{name} is a pipe or a device, and a corpus is read more than once. Save it as a file.")


def _digest_of(name: str) -> str:
    try:
        with as_path(name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror}. Check the file and its permissions.") from None
