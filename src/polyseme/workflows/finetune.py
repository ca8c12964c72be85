"""From labelled rows to a saved model."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from polyseme.checkpoint.description import Description
from polyseme.checkpoint.publishing import check_destination
from polyseme.checkpoint.source import locate
from polyseme.checkpoint.tensors import weight_stamps
from polyseme.data import fingerprints
from polyseme.data.examples import Examples, read_examples
from polyseme.data.learnable import require_learnable
from polyseme.data.splitting import FEW_ROWS, hold_out
from polyseme.data.table import Data, listed
from polyseme.errors import DataError, OptionError
from polyseme.files import Place, as_path
from polyseme.kernels.hardware import choose_kernels
from polyseme.kernels.plain import Kernels
from polyseme.metrics import assess
from polyseme.model import Model
from polyseme.networks.loading import load_network
from polyseme.networks.starting import new_origin
from polyseme.options import FinetuneOptions, HardwareOptions, InspectOptions, ScaleOptions
from polyseme.options.checking import checked, only, require_trainable
from polyseme.reports.terminal import say
from polyseme.results import Report
from polyseme.tasks.baseline import baseline_scores
from polyseme.tasks.call import Call
from polyseme.tasks.classify import Classify
from polyseme.tasks.evaluation import in_models_terms
from polyseme.tasks.registry import learned
from polyseme.tasks.task import Task
from polyseme.training.ranks import Ranks, joined
from polyseme.training.snapshots import Snapshots, snapshots_for
from polyseme.workflows import inheritance
from polyseme.workflows.naming import key_of
from polyseme.workflows.recipe import with_recipe
from polyseme.workflows.run import Outcome, TrainingRun
from polyseme.workflows.shaping import shaped
from polyseme.workflows.starting_point import default_model, require_readable

_MOST_HELD_OUT, _MOST_WRITTEN = 1000, 200  # rows; writing each one's output is slow
_SCORED_BEFORE = "These scores are of a first run. The saved model then learned from all {} rows, these among them."
_NO_BEARING = {"overwrite", "model", "baseline"}.union(
    HardwareOptions.__annotations__, InspectOptions.__annotations__, ScaleOptions.__annotations__
)


def finetune(*data: Data, out: Place, valid: Data | None = None, **options: Unpack[FinetuneOptions]) -> Model:
    """Trains a model, saves it in `out` and returns it. The same call resumes a run that was stopped."""
    began, out = time.monotonic(), as_path(out)
    options = checked(options, FinetuneOptions)
    require_trainable(options)
    if options.get("shard"):
        raise OptionError("finetune validates with the whole model on each device, so it has no --shard. Leave it out.")
    with joined(options) as ranks:
        return _finetune(data, out, valid, options, ranks, began)


def _finetune(
    data: tuple[Data, ...], out: Path, valid: Data | None, options: FinetuneOptions, ranks: Ranks, began: float
) -> Model:
    if ranks.is_first:
        check_destination(out, options.get("overwrite", False))
    data = tuple(list(each) if isinstance(each, Iterator) else each for each in data)  # they may be read twice
    examples = _read(data, options)
    require_learnable(examples)
    name, fetching = options.get("model") or default_model(examples), time.monotonic()
    locate(name)
    began += time.monotonic() - fetching  # a download is not part of --minutes
    start = Description.read(name)
    if "task" not in options and (other := inheritance.other_task(start, examples)):
        with suppress(DataError):  # then it is not more of the same
            examples = _read(data, options | {"task": other})
    require_readable(start, examples)
    options = with_recipe(options, start, examples)
    training, validation = _split(examples, valid, start, options)
    target = shaped(start, training, options)
    validation, notes = in_models_terms(validation, target.labels)
    say(*notes)
    kernels = choose_kernels(training=True, **only(options, HardwareOptions))

    with snapshots_for(out, _fingerprint(start, training, validation, options), ranks) as snapshots:
        baseline = baseline_scores(training, validation) if options.get("baseline", True) else {}
        previous = _previous(start, validation, kernels)
        run = TrainingRun(start, target, training, validation, kernels, ranks, options, began)
        outcome = run.best(snapshots)
        outcome.task.returned_to(outcome.course.best_merit)
        settings, results = outcome.task.finish(validation)
        report = _report(run, outcome, assess(validation, results, target.labels).scores(), baseline, previous)
        if valid is None and options.get("from_probe") and len(examples) < FEW_ROWS and "minutes" not in options:
            outcome = _on_every_row(run, examples, outcome.task, snapshots)
            target, settings = outcome.task.call.description, outcome.task.settings
            report = replace(report, warnings=[*outcome.warnings, _SCORED_BEFORE.format(len(examples))])
        finished = replace(target, name=str(out), settings=settings, report=report)
        model = Model(finished, outcome.task.network, kernels, new_origin(start, target))
        if ranks.is_first:
            model.save(out, options.get("overwrite", False))
    return model


def _on_every_row(run: TrainingRun, examples: Examples, scored: Task, snapshots: Snapshots) -> Outcome:
    """The run again with its validation rows, which are worth several points where there are so few."""
    say("Training again on every row.")
    target = shaped(run.start, examples, run.options)
    again = replace(run, target=target, training=examples, options=run.options | {"restarts": 1})
    outcome = again.best(snapshots.part(run.options.get("restarts", 1)))
    assert isinstance(outcome.task, Classify) and isinstance(scored, Classify)
    outcome.task.rescale(scored.gain)
    return outcome


def _read(data: tuple[Data, ...], options: FinetuneOptions, like: Examples | None = None) -> Examples:
    known = () if like is None else (like.columns, like.task, like.label_names())
    examples = read_examples(data, only(options, InspectOptions), *known)
    columns, labels = examples.columns, examples.label_names()
    found = f"text in column {listed(map(repr, columns.text), 3)}"
    if columns.label is not None:
        named = listed(map(repr, columns.label if isinstance(columns.label, tuple) else [columns.label]), 3)
        found += f"; {f'{len(labels):,} labels' if labels else 'targets'} in column {named}"
    say(f"Read {len(examples):,} rows of {examples.name} for the task {examples.task}: {found}.")
    say(*examples.notes())
    return examples


def _split(
    examples: Examples, valid: Data | None, start: Description, options: FinetuneOptions
) -> tuple[Examples, Examples]:
    """The starting model's own training rows are not held out, so the two can be scored on rows that neither saw."""
    if valid is not None:
        validation = _read((valid,), options, like=examples)
        if seen := int(fingerprints.among(validation.identities(), fingerprints.of(examples.identities())).sum()):
            say(f"{seen:,} of the {len(validation):,} validation rows are also training rows, so they flatter it.")
        return examples, validation
    barred = fingerprints.among(examples.identities(), start.trained_rows) if start.trained_rows else None
    most = _MOST_WRITTEN if examples.task == "seq2seq" else _MOST_HELD_OUT
    return hold_out(examples, options.get("seed", 0), barred, most)


def _previous(start: Description, validation: Examples, kernels: Kernels) -> dict[str, float]:
    """The scores of a starting model that was fine-tuned here for the same task, unless it has seen the rows."""
    is_comparable = start.columns and len(start.columns.text) == len(validation.columns.text)
    if not is_comparable or start.task != validation.task:
        return {}
    if start.labels and not inheritance.shares_labels(start, validation):
        return {}
    if not start.trained_rows:
        say(f"{start.name} keeps no record of its training rows, so it is not scored beside the new model.")
        return {}
    if seen := int(fingerprints.among(validation.identities(), start.trained_rows).sum()):
        say(f"{start.name} was trained on {seen:,} of the validation rows, so it is not scored beside the new model.")
        return {}
    task = learned(start)(Call(start, load_network(start)[0].to(kernels.device), kernels, {}))
    return assess(validation, task.answer(validation), start.labels).scores()


def _report(
    run: TrainingRun, outcome: Outcome, scores: dict[str, float], baseline: dict[str, float], previous: dict[str, float]
) -> Report:
    return Report(
        base_model=run.start.pinned_name,
        training_rows=len(run.training),
        validation_rows=len(run.validation),
        steps=outcome.course.step,
        best_step=outcome.course.best_step,
        batch_size=outcome.schedule.batch_size,
        lr=outcome.schedule.lr,
        seed=run.options.get("seed", 0),
        precision=run.kernels.precision,
        seconds=round(time.monotonic() - run.began, 1),
        scores=scores,
        baseline=baseline,
        warnings=list(outcome.warnings),
        task=run.training.task,
        previous=previous,
        losses=outcome.course.losses,
        checks=outcome.course.checks,
    )


def _fingerprint(start: Description, training: Examples, validation: Examples, options: FinetuneOptions) -> str:
    """Two runs with the same one would take the same steps."""
    weights = weight_stamps(start.folder)
    if "vectors" in options:
        weights += weight_stamps(locate(options["vectors"]))
    settings = {"seed": 0} | {name: value for name, value in options.items() if name not in _NO_BEARING}
    rows = [(each.task, each.texts, each.labels) for each in (training, validation)]
    return key_of(sorted(weights), start.config, settings, rows)
