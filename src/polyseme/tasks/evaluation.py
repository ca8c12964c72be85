"""`evaluate`: the scores, and what tells how far to trust them."""

import heapq
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from polyseme.data import fingerprints
from polyseme.data.examples import Examples
from polyseme.data.labels import is_number, label_key
from polyseme.data.table import listed
from polyseme.data.targets import labels_in, renamed
from polyseme.errors import DataError, OptionError
from polyseme.files import replacing
from polyseme.metrics import Assessment, assess
from polyseme.metrics.coverage import coverage
from polyseme.reports.evaluation import Evaluation, MistakenRow, page
from polyseme.reports.terminal import say
from polyseme.tasks.tag_schemes import TagScheme
from polyseme.tasks.task import Task

_MOST_MISTAKES = 50


def evaluate(task: Task, examples: Examples, report: Path | None) -> dict[str, Any]:
    if report and (report.suffix.lower() != ".html" or report.is_dir()):
        raise OptionError(f"--report takes the name of an .html file, such as report.html, not {report}.")
    # Our own order of labels is alphabetical, so it says nothing of how a file numbers them.
    examples, notes = in_models_terms(examples, task.labels, by_position=task.call.description.report is None)
    say(*notes)
    # The draft is opened first, so that a path that cannot be written is refused before the work.
    with replacing(report) if report else nullcontext() as draft:
        result, assessment, scored, remarks = _scored(task, examples)
        say(*remarks)
        if draft:
            evaluation = Evaluation(
                model=task.call.name,
                data=examples.name,
                task=examples.task,
                result=result,
                notes=[*examples.notes(), *notes, *remarks],
                confusion=assessment.confusion(),
                points=assessment.points(),
                mistakes=_worst_mistakes(assessment, scored),
                mistake_measure=assessment.mistake_measure,
                training=task.call.description.report,
            )
            draft.write_bytes(page(evaluation).encode(errors="replace"))
    if report:
        say(f"Wrote the report to {report}.")
    return result


def _scored(task: Task, examples: Examples) -> tuple[dict[str, Any], Assessment, Examples, list[str]]:
    """The result, the assessment behind it, the rows that it covers, and what to say about it."""
    results, rows = task.answer(examples), len(examples)
    assessment, scored = assess(examples, results, task.labels), examples
    result: dict[str, Any] = {"rows": rows}
    remarks = list(assessment.notes)
    min_score = task.call.options.get("min_score")
    steps = coverage(assessment, min_score or 0.0)
    if steps and min_score is not None:
        answered = _answered(results, min_score)
        result["answered"] = len(answered) / rows
        if len(answered) < rows:
            remarks.append(f"{len(answered):,} of {rows:,} rows reach --min-score {min_score:g}. Only they are scored.")
            scored = examples.take(answered)
            assessment = assess(scored, [results[row] for row in answered], task.labels)
        if examples.task == "answer":  # a withheld answer's text is gone
            steps = [step for step in steps if step["min_score"] >= min_score]
    result |= {**assessment.scores(), "intervals": assessment.intervals()}
    result |= {name: table for name, table in (("labels", assessment.per_label()), ("coverage", steps)) if table}
    seen = result["seen_in_training"] = _count_seen(task, examples)
    if seen:
        remarks.append(
            f"{seen:,} of the {rows:,} rows of {examples.name} {'were' if seen > 1 else 'was'} in this model's "
            "training data, so new data may score worse."
        )
    return result, assessment, scored, remarks


def _count_seen(task: Task, examples: Examples) -> int:
    trained = task.call.description.trained_rows
    return int(fingerprints.among(examples.identities(), trained).sum()) if trained else 0


def _answered(results: Sequence[Any], min_score: float) -> list[int]:
    if answered := [row for row, result in enumerate(results) if result.score >= min_score]:
        return answered
    highest = max(result.score for result in results)
    raise OptionError(f"No row reaches --min-score {min_score:g}: the highest score is {highest:.4f}. Lower it.")


def in_models_terms(examples: Examples, labels: Sequence[str], by_position: bool = False) -> tuple[Examples, list[str]]:
    """Says which labels the model lacks, and refuses data that has no others."""
    if not labels:
        return examples, []
    names, spellings = [name for name, count in examples.label_counts().items() if count], list(labels)
    if examples.task == "tag":
        labels = list(dict.fromkeys(filter(None, TagScheme(labels).kinds.tolist())))
    known = set(map(label_key, [*labels, *spellings]))
    lacked = [name for name in names if label_key(name) not in known]
    if not lacked:
        return examples, []
    by_index = {str(index): label for index, label in enumerate(labels)}
    are_indices = set(map(label_key, names)) <= set(by_index) and not any(map(is_number, labels))
    if by_position and are_indices and examples.task != "tag":
        meanings = listed(f"{index} is {label!r}" for index, label in by_index.items())
        note = f"Read the labels of {examples.name} as positions among the model's: {meanings}."
        meant = {name: by_index[label_key(name)] for name in names}
        return replace(examples, labels=[renamed(examples.task, each, meant) for each in examples.labels]), [note]
    fault = f"{examples.name} has labels that the model lacks ({listed(map(repr, lacked))}; "
    fault += f"it has {listed(map(repr, labels))})."
    if len(lacked) == len(names):
        raise DataError(f"{fault} Spell them as the model does, or name another column with --label.")
    rows = _rows_with(examples, set(lacked))
    return examples, [f"{fault} Their {rows:,} {'rows count as mistakes' if rows > 1 else 'row counts as a mistake'}."]


def _rows_with(examples: Examples, labels: Collection[str]) -> int:
    return sum(any(name in labels for name in labels_in(examples.task, target)) for target in examples.labels)


def _worst_mistakes(assessment: Assessment, examples: Examples) -> list[MistakenRow]:
    texts_shown = 1 if examples.task == "choose" else None  # the two choices that matter have columns of their own
    return [
        MistakenRow(examples.lines[row], examples.texts[row][:texts_shown], expected, given, size)
        for row, expected, given, size in heapq.nlargest(_MOST_MISTAKES, assessment.mistakes(), attrgetter("size"))
    ]
