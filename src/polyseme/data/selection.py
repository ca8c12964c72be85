"""Some of a data set's labelled rows, in a form that `finetune` and `evaluate` take."""

import hashlib
import json
import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from polyseme.data.examples import Examples, labelled_rows, read_examples, read_labelled_table, without_stray_stops
from polyseme.data.lookup import name_of
from polyseme.data.splitting import hold_out
from polyseme.data.table import Data
from polyseme.errors import DataError
from polyseme.options import InspectOptions, ReadOptions

Record = dict[str, str]


@dataclass(frozen=True)
class Selection:
    examples: Examples  # its `lines` are places in `_every`
    reading: ReadOptions  # names the columns of `records`
    _every: Sequence[Record]

    @classmethod
    def read(cls, sources: Sequence[Data], options: InspectOptions, like: Self | None = None) -> Self:
        """With `like`, for the same task and under the same column names."""
        records, parts = list[Record](), list[Examples]()
        model, reading = (like.examples, like.reading) if like else (None, None)
        for source in sources:
            columns, task = (model.columns, model.task) if model else (None, options.get("task"))
            table = read_labelled_table(source, options, columns, task)
            part = labelled_rows(table, options, columns, task)
            places = _places(table.lines, part.lines)
            text, label = ([name_of(table, key) for key in keys] for keys in (part.columns.text, part.columns.labels))
            if not (model and reading):
                model, reading = part, _reading(text, label)
            names = {**_paired(text, reading.get("text")), **_paired(label, reading.get("label"))}
            kept = [name for name in table.columns if name in names or name not in names.values()]
            rows = (dict(zip(table.columns, table.rows[place], strict=True)) for place in places)
            records += [{names.get(name, name): row[name] for name in kept} for row in rows]
            parts.append(part)
        assert model and reading is not None
        known = like.examples.label_names() if like else ()
        whole = (
            read_examples([records], reading, None, model.task, known)
            if parts[1:]
            else without_stray_stops(parts[0], known)
        )
        return cls(replace(whole, name=parts[0].name, lines=list(range(len(records)))), reading, records)

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def records(self) -> list[Record]:
        return [self._every[place] for place in self.examples.lines]

    @cached_property
    def digest(self) -> str:
        """Of what is learned or scored, whichever file it came from."""
        content = [self.examples.task, self.examples.texts, self.examples.labels]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def sample(self, rows: int | None) -> Self:
        """The same on every run, and a part of each larger sample."""
        if rows is None or rows >= len(self):
            return self
        order = list(range(len(self)))
        random.Random(0).shuffle(order)
        return self._of(sorted(order[:rows]))

    def split(self, rows: int) -> tuple[Self, Self]:
        """The rest, and about that many rows to test on, but no more than about half."""
        rest, held, rows = self.examples, set[int](), max(1, min(rows, len(self) // 2))
        with suppress(DataError):  # no more can be spared
            while len(held) < 0.9 * rows:  # a turn takes about a tenth at the most
                rest, more = hold_out(rest, 0, most=max(rows - len(held), rows // 4, 2))
                held.update(more.lines)
        if not held:
            raise DataError(f"{rest.name} has too few different texts to set any aside for testing. Add rows.")
        tested = self._of(place for place, line in enumerate(self.examples.lines) if line in held)
        return replace(self, examples=rest), tested

    def _of(self, places: Iterable[int]) -> Self:
        return replace(self, examples=self.examples.take(places))


def _places(lines: Sequence[int], kept: Iterable[int]) -> list[int]:
    numbered = iter(enumerate(lines))
    return [next(place for place, line in numbered if line == wanted) for wanted in kept]


def _reading(text: list[str], label: list[str]) -> ReadOptions:
    reading: ReadOptions = {"text": text} if text else {}
    if label:
        reading["label"] = label if len(label) > 1 else label[0]
    return reading


def _paired(names: list[str], wanted: object) -> dict[str, str]:
    """From a file's own names to the first file's, unless it has them all or lays its columns out otherwise."""
    others = [str(name) for name in (wanted if isinstance(wanted, list) else [wanted])]
    return dict(zip(names, others, strict=True)) if len(names) == len(others) and {*names} != {*others} else {}
