"""Labelled data as the items that a probe learns from: texts, words, or one word in two sentences."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from polyseme.data import folders
from polyseme.data.cells import as_integer
from polyseme.data.examples import Examples, Text, labelled_rows, read_examples, read_labelled_table, skipped_notes
from polyseme.data.labels import fold, label_key
from polyseme.data.learnable import require_learnable
from polyseme.data.lookup import Key, cells_of, named, resolve
from polyseme.data.table import Data, Skipped, Table
from polyseme.data.targets import Tagging
from polyseme.errors import DataError
from polyseme.files import as_path
from polyseme.options import ReadOptions
from polyseme.options.checking import flag
from polyseme.reports.insides import Unit
from polyseme.reports.terminal import say
from polyseme.text.words import find_words

FEWEST_TEXTS = 20
_IN_CONTEXT = ("sentence1", "start1", "end1", "sentence2", "start2", "end2")
_OUTSIDE = ""  # the class of a word in no span, and of a text with no label

Bounds = tuple[int, int]


class Item(NamedTuple):
    text: Text
    target: tuple[str, ...] | float  # the labels that are right, or a score
    bounds: tuple[Bounds, ...] = ()  # the word's, in each side of the text
    word: str = ""  # its type, which the control task labels


@dataclass(frozen=True)
class ProbeData:
    name: str
    unit: Unit
    groups: list[list[Item]]  # the items of one text, and of its copies, stay on one side of a split
    flags: tuple[str, ...] = ()  # those with which `embed` reads the same texts


def read_probe(data: Data, read_options: ReadOptions) -> ProbeData:
    """Whatever is wrong with the data is refused here, before a model runs."""
    if isinstance(data, str | os.PathLike) and (files := _files_of(os.fspath(data))):
        found = replace(_pooled(files, read_options), name=os.fspath(data), flags=())  # `embed` takes no such folder
    else:
        table = read_labelled_table(data, read_options, None, None)
        found = _in_context(table, read_options) or _labelled(labelled_rows(table, read_options), read_options)
    if (count := len(found.groups)) < FEWEST_TEXTS:
        raise DataError(f"A probe needs {FEWEST_TEXTS} different texts or more, and {found.name} has {count}.")
    if len({item.target for group in found.groups for item in group}) < 2:
        raise DataError(f"Everything in {found.name} has the same label, so a probe has nothing to learn.")
    return found


def _files_of(name: str) -> list[str]:
    """Of a folder that holds a data set's files. None where it has folders instead, one for each class."""
    files = folders.data_and_paperwork(as_path(name))[0] if folders.is_folder(name) else []
    return list(map(str, files)) if all(file.parent == as_path(name) for file in files) else []


def _pooled(files: Sequence[str], options: ReadOptions) -> ProbeData:
    """A probe makes its own split, so a data set's parts are read as one."""
    parts = [_in_context(read_labelled_table(file, options, None, None), options) for file in files]
    if not any(parts):
        return _labelled(read_examples(files, options), options)
    if None in parts:
        raise DataError(f"{files[parts.index(None)]} is not laid out as WiC is, unlike another file. Pass one file.")
    items = [item for part in filter(None, parts) for group in part.groups for item in group]
    return ProbeData(files[0], "word pairs", _grouped(items))


def _labelled(examples: Examples, options: ReadOptions) -> ProbeData:
    task, rows = examples.task, zip(examples.texts, examples.labels, strict=True)
    if task not in ("tag", "classify", "multilabel", "regress"):
        raise DataError(
            f"{examples.name} holds data for the task {task}, which a linear probe cannot learn. Give it texts or "
            "pairs with labels or scores (--label names the column), tagged words, or words in context as in WiC."
        )
    require_learnable(examples)
    say(*examples.notes())
    if task == "tag":
        words = [item for (text,), tagging in rows for item in _tagged_words(text, tagging)]
        return ProbeData(examples.name, "words", _grouped(words))
    items = [Item(text, _target(target)) for text, target in rows]
    reading = [(name, value) for name, value in options.items() if name in ("sheet", "encoding")]
    reading += [("text", column) for column in examples.columns.text]
    flags = tuple(part for name, value in reading for part in (flag(name), str(value)))
    return ProbeData(examples.name, "texts" if len(items[0].text) == 1 else "pairs", _grouped(items), flags)


def _target(target: Any) -> tuple[str, ...] | float:
    if isinstance(target, str):
        return (target,)
    return (target or (_OUTSIDE,)) if isinstance(target, tuple) else float(target)


def _tagged_words(text: str, tagging: Tagging) -> Iterator[Item]:
    """A word's class is its span's type. Where the file gave spans alone, words are cut at their borders."""
    if tagging.units is None:
        borders = {border for span in tagging.spans for border in span[:2]}
        cuts = sorted(borders.union(np.ravel(find_words(text)).tolist()))
        units = list(pairwise(cuts))
    else:
        units = [(unit.start, unit.end) for unit in tagging.units]
    labels = [_OUTSIDE] * len(text)
    for start, end, label in tagging.spans:
        labels[start:end] = [label] * (end - start)
    for start, end in units:
        if word := fold(text[start:end]):
            yield Item((text,), (labels[start],), ((start, end),), word)


def _in_context(table: Table, options: ReadOptions) -> ProbeData | None:
    """WiC's layout: two sentences, the word's offsets in each, and whether it means the same in both."""
    keys = [key for name in _IN_CONTEXT if (key := named(table, name)) is not None]
    if len(keys) < len(_IN_CONTEXT):
        return None
    labels, lemma = cells_of(table, _label_column(table, options)), named(table, "word")
    lemmas = cells_of(table, lemma) if lemma else [""] * len(labels)
    items, skipped = [], list(table.skipped)
    for line, label, word, *cells in zip(
        table.lines, labels, lemmas, *(cells_of(table, key) for key in keys), strict=True
    ):
        first, second = _bounds(*cells[:3]), _bounds(*cells[3:])
        if first and second and label.strip():
            word = fold(word or cells[0][slice(*first)])
            items.append(Item((cells[0], cells[3]), (label_key(label),), (first, second), word))
        else:
            skipped.append(Skipped(line, "offsets that mark no word" if label.strip() else "no label"))
    say(*skipped_notes(table.name, sorted(skipped)))
    return ProbeData(table.name, "word pairs", _grouped(items))


def _label_column(table: Table, options: ReadOptions) -> Key:
    asked = options.get("label", "label")
    return resolve(table, asked[0] if isinstance(asked, list | tuple) else asked, "--label")


def _bounds(text: str, start_cell: str, end_cell: str) -> Bounds | None:
    start, end = as_integer(start_cell), as_integer(end_cell)
    if start is None or end is None or not 0 <= start < end <= len(text) or text[start:end].isspace():
        return None
    return start, end


def _grouped(items: list[Item]) -> list[list[Item]]:
    """By text, in either order. An exact repeat goes, or leaving one row out would leave its twin to copy from."""
    groups: dict[Text, list[Item]] = {}
    keys = {text: tuple(sorted(map(fold, text))) for text in {item.text for item in items}}
    for item in dict.fromkeys(items):
        groups.setdefault(keys[item.text], []).append(item)
    return list(groups.values())
