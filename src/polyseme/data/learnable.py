"""Whether labelled rows can teach their task anything."""

from polyseme.data.examples import Examples
from polyseme.data.inference import MOST_NUMBERED_CLASSES
from polyseme.data.label_lists import holds_label_lists
from polyseme.data.labels import has_fraction, is_number
from polyseme.errors import DataError


def require_learnable(examples: Examples) -> None:
    if fault := _fault(examples):
        raise DataError(f"{examples.name}: column {examples.columns.label!r} {fault}.")


def _fault(examples: Examples) -> str | None:
    task, labels = examples.task, examples.labels
    other = "or choose another column with --label"
    counts = examples.label_counts()
    if task == "classify" and len(counts) < 2:
        return f"has only one class, {labels[0]!r}. Add rows of a second class, {other}"
    if task == "classify" and holds_label_lists(labels):
        return f"lists several labels in a row. Pass --task multilabel, keep one for each row, {other}"
    numbers = all(map(is_number, counts))
    if task == "classify" and numbers and len(counts) > MOST_NUMBERED_CLASSES and any(map(has_fraction, counts)):
        return f"holds scores, not classes. Pass --task regress, group them into a few classes, {other}"
    if task == "classify" and len(examples) >= 10 and len(counts) > 0.85 * len(examples):
        return (
            f"has {len(counts):,} different labels in {len(examples):,} rows, so they are not classes. "
            f"Pass --task {'regress' if numbers else 'seq2seq'}, give each class several rows, {other}"
        )
    if task == "multilabel" and len(set(map(frozenset, labels))) < 2:
        return f"gives every row the same labels. Add rows that differ, {other}"
    if task in ("regress", "embed") and len(set(labels)) < 2 and labels[0] is not None:
        return f"gives every row the score {labels[0]:g}. Add rows that differ, {other}"
    if task == "tag" and not counts:
        return f"marks nothing in any row. Add rows with entities, {other}"
    if task == "answer" and not any(labels):
        return f"has no answer in any row. Add questions that the context answers, {other}"
    return None
