"""Labelled examples to learn from or be scored on, for any task."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from polyseme.data.cells import without_total
from polyseme.data.columns import Columns, known_labels, recall_text
from polyseme.data.hints import Hints
from polyseme.data.inference import infer_task
from polyseme.data.label_lists import holds_label_lists
from polyseme.data.labels import fold, label_key, label_order, respelled, stray_stops
from polyseme.data.limits import LONGEST_LABEL, require_short
from polyseme.data.lookup import Key, cells_of
from polyseme.data.readers import answers, choices, classes, outputs, scores, tags
from polyseme.data.readers.outcome import Fault, Outcome
from polyseme.data.reading import read_table, text_option
from polyseme.data.table import Data, Skipped, Table, listed, summarise
from polyseme.data.targets import labels_in, renamed
from polyseme.data.texts import Text as Text
from polyseme.data.texts import texts_of as texts_of
from polyseme.errors import DataError
from polyseme.options import ReadOptions, Task

_READERS: dict[Task, Callable[[Table, ReadOptions, Columns | None], Outcome]] = {
    "classify": classes.read_classes,
    "multilabel": classes.read_label_sets,
    "regress": scores.read_scores,
    "embed": scores.read_matches,
    "tag": tags.read_tags,
    "answer": answers.read_answers,
    "choose": choices.read_choices,
    "seq2seq": partial(outputs.read_outputs, task="seq2seq"),
    "lm": partial(outputs.read_outputs, task="lm"),
}


@dataclass(frozen=True)
class Examples:
    name: str
    texts: list[Text]
    labels: list[Any]
    """Each row's target, as `polyseme.data.targets` lays out."""
    columns: Columns
    skipped: list[Skipped]
    guesses: Sequence[str] = ()
    """What was decided or mended where neither a flag nor the model said."""
    task: Task = "classify"
    lines: list[int] = field(default_factory=list)
    """Where each row starts in its file."""
    label_order: tuple[str, ...] = ()
    """Where the file gives one, as 0/1 columns do."""

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, indices: Iterable[int]) -> "Examples":
        chosen = list(indices)
        texts, labels = [self.texts[at] for at in chosen], [self.labels[at] for at in chosen]
        return replace(self, texts=texts, labels=labels, lines=[self.lines[at] for at in chosen if self.lines])

    def notes(self) -> list[str]:
        return [*self.guesses, *skipped_notes(self.name, self.skipped)]

    def label_counts(self) -> dict[str, int]:
        """Classes, labels or span types, in order."""
        counts = Counter(label for target in self.labels for label in labels_in(self.task, target))
        return {label: counts[label] for label in (*self.label_order, *label_order(counts))}

    def label_names(self) -> list[str]:
        return list(self.label_counts())

    def identities(self) -> list[Text]:
        """What tells a row from the others: its text, or its output where there is no prompt."""
        if self.task != "lm":
            return self.texts
        return [text if any(text) else written[:1] for text, written in zip(self.texts, self.labels, strict=True)]


def read_examples(
    sources: Sequence[Data],
    options: ReadOptions,
    remembered: Columns | None = None,
    task: Task | None = None,
    known: Sequence[str] = (),
) -> Examples:
    """`task` is a model's own. Without it, the option of that name decides, and failing that the data.

    `known` are the labels of the model that will be scored on these rows.
    """
    task = task or asked_task(options)
    tables, parts = [], list[Examples]()
    for source in sources:
        columns = remembered or (parts[0].columns if parts else None)
        tables.append(table := read_labelled_table(source, options, columns, task))
        part = labelled_rows(table, options, columns, task or (parts[0].task if parts else None))
        if parts and "label" not in options:
            _require_related(part, parts)
        parts.append(part)
    if not parts:
        raise DataError("No data was given. Pass a file with a text and a label in each row.")
    if not task and parts[0].task == "classify" and any(map(_lists_labels, tables[1:], parts[1:])):
        parts = [labelled_rows(table, options, parts[0].columns, "multilabel") for table in tables]
    return without_stray_stops(parts[0] if len(parts) == 1 else _joined(parts), known)


def without_stray_stops(examples: Examples, known: Sequence[str] = ()) -> Examples:
    if examples.task == "tag" or examples.label_order:  # tags that restore punctuation differ by just that
        return examples
    used = [label for each in examples.labels for label in labels_in(examples.task, each)]
    if not (slips := stray_stops(used, known)):
        return examples
    notes = [f"Read the label {slip!r} of {examples.name} as {meant!r}." for slip, meant in slips.items()]
    meant = {label: slips.get(label, label) for label in used}
    labels = [renamed(examples.task, target, meant) for target in examples.labels]
    return _respelled(replace(examples, labels=labels, guesses=[*examples.guesses, *notes]))


def asked_task(options: Mapping[str, Any]) -> Task | None:
    return options.get("task")


def read_labelled_table(data: Data, options: ReadOptions, remembered: Columns | None, task: Task | None) -> Table:
    may_be_plain = task == "lm" and "label" not in options and not (remembered and remembered.text)
    hints = replace(hints_from(remembered), may_be_lines=may_be_plain, tags_tokens=task == "tag")
    return read_table(data, options, hints)


def labelled_rows(
    table: Table, options: ReadOptions, remembered: Columns | None = None, task: Task | None = None
) -> Examples:
    if not table.rows:
        raise _no_rows(table.name, table.skipped)
    if table.format == "texts" and "label" not in options and task not in ("embed", "seq2seq", "lm"):
        raise DataError(
            "A list of strings or tuples holds texts, not labels. Pass rows as dicts, [{'text': ..., 'label': ...}], "
            "or each file on its own: finetune('a.csv', 'b.csv', out=...)."
        )
    table = without_total(table)
    task = task or infer_task(table, options)
    read = _READERS[task](table, options, remembered)
    _require_short(table, task, read)
    kept, skipped = [], list(table.skipped)
    for at, (line, text, target) in enumerate(zip(table.lines, read.texts, read.targets, strict=True)):
        if read.text and not any(map(str.strip, text)):
            skipped.append(Skipped(line, "no text"))
        elif isinstance(target, Fault):
            skipped.append(Skipped(line, target.reason))
        else:
            kept.append(at)
    if not kept:
        raise _no_rows(table.name, skipped)
    label = read.labels[0] if len(read.labels) == 1 else read.labels or None
    columns = Columns(read.text, label, *table.shape, read.first_choice)
    notes = [*table.notes, *_guessed(table, options, remembered, columns), *read.notes]
    every = Examples(table.name, read.texts, list(read.targets), columns, sorted(skipped), notes, task, table.lines)
    return _respelled(replace(every, label_order=read.label_order).take(kept))


def hints_from(remembered: Columns | None) -> Hints:
    if remembered is None:
        return Hints()
    names = (fold(column) for column in (*remembered.text, *remembered.labels) if isinstance(column, str))
    return Hints(frozenset(names), (remembered.format, remembered.width))


def using_as_text(table: Table, text: Sequence[Key]) -> str:
    return f"Using {_columns(text)} of {table.name} as the text"


def skipped_notes(name: str, skipped: Sequence[Skipped]) -> list[str]:
    count = len(skipped)
    return [f"Skipped {count:,} row{'s' * (count > 1)} of {name}: {summarise(skipped)}."] if skipped else []


def _require_short(table: Table, task: Task, read: Outcome) -> None:
    require_short(table, read.texts)
    if task in ("seq2seq", "lm"):
        require_short(table, [() if isinstance(written, Fault) else written for written in read.targets])
    labels = [() if isinstance(target, Fault) else labels_in(task, target) for target in read.targets]
    require_short(table, labels, "label", LONGEST_LABEL)


def _guessed(table: Table, options: ReadOptions, remembered: Columns | None, used: Columns) -> list[str]:
    if not remembered or not used.text or not used.labels:
        return []
    text_is_known = text_option(options) or recall_text(table, remembered)
    if text_is_known and used.labels == known_labels(table, options, remembered):
        return []
    using = f"{using_as_text(table, used.text)} and {_columns(used.labels)} as the label"
    return [f"{using}. Pass --text or --label for others."]


def _columns(keys: Sequence[Key]) -> str:
    return f"column{'s' * (len(keys) > 1)} {listed(map(repr, keys))}"


def _lists_labels(table: Table, part: Examples) -> bool:
    return holds_label_lists(cells_of(table, part.columns.labels[0]))


def _require_related(part: Examples, earlier: Sequence[Examples]) -> None:
    """Files may hold a class each, but only a shared name shows that their labels answer the same question."""
    column = part.columns.label
    if part.task not in ("classify", "multilabel"):
        return
    if isinstance(column, str) and any(fold(column) == fold(str(each.columns.label)) for each in earlier):
        return
    known = {label_key(label) for each in earlier for label in each.label_names()}
    if known.isdisjoint(map(label_key, part.label_names())):
        raise DataError(
            f"Column {column!r} of {part.name} has no label in common with column {earlier[0].columns.label!r} of "
            f"{earlier[0].name}. If they belong together, give them the same header, or pass --label."
        )


def _joined(parts: Sequence[Examples]) -> Examples:
    if parts[0].task == "tag" and len({part.labels[0].entities for part in parts}) > 1:
        raise DataError(
            f"Some of {listed(part.name for part in parts)} mark entities, and others tag every word. "
            "Train on one kind at a time."
        )
    if parts[0].task == "embed" and len({part.labels[0] is None for part in parts}) > 1:
        raise DataError(f"Only some of {listed(part.name for part in parts)} score their pairs. Score all, or none.")
    whole = replace(
        parts[0],
        name=", ".join(part.name for part in parts),
        texts=[text for part in parts for text in part.texts],
        labels=[label for part in parts for label in part.labels],
        skipped=[replace(row, reason=f"{row.reason} in {part.name}") for part in parts for row in part.skipped],
        guesses=[guess for part in parts for guess in part.guesses],
        lines=[line for part in parts for line in part.lines],
        label_order=tuple(label for part in parts for label in part.label_order),
    )
    return _respelled(whole)


def _respelled(examples: Examples) -> Examples:
    """Each label in its most frequent spelling."""
    used = [*examples.label_order, *(label for each in examples.labels for label in labels_in(examples.task, each))]
    usual = dict(zip(used, respelled(used), strict=True))
    labels = [renamed(examples.task, target, usual) for target in examples.labels]
    order = tuple(dict.fromkeys(usual[label] for label in examples.label_order))
    return replace(examples, labels=labels, label_order=order)


def _no_rows(name: str, skipped: Sequence[Skipped]) -> DataError:
    reasons = f": {summarise(sorted(skipped))}" if skipped else ""
    return DataError(f"There are no rows to use in {name}{reasons}. Each row needs a text and a label.")
