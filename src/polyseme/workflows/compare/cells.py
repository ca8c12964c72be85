"""One model, on one data set, from one seed."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from polyseme.checkpoint.description import Description
from polyseme.errors import Error, ModelError
from polyseme.metrics import assess
from polyseme.model import Model, load
from polyseme.options import (
    EvaluateOptions,
    FinetuneOptions,
    HardwareOptions,
    PredictOptions,
    TemplateOptions,
    ZeroShotOptions,
)
from polyseme.options.checking import only
from polyseme.reports.terminal import muted
from polyseme.results import PretrainingReport, Report
from polyseme.tasks.baseline import baseline_results
from polyseme.workflows.compare import leaks
from polyseme.workflows.compare.material import Material
from polyseme.workflows.compare.plan import BASELINE, Entry, Options, Plan, Pretrained
from polyseme.workflows.compare.starts import Starts, for_training
from polyseme.workflows.compare.store import Result
from polyseme.workflows.finetune import finetune
from polyseme.workflows.naming import key_of

_TIMED_ROWS = 128
_UNTUNED_ONLY = {*TemplateOptions.__annotations__, *ZeroShotOptions.__annotations__, "objective"}
_TESTING = EvaluateOptions.__annotations__.keys() - {"batch_size"}  # in a plan, that is a training step's


@dataclass(frozen=True)
class Cell:
    entry: Entry
    material: Material
    seed: int
    key: str  # of all that decides its result
    training: Options | None  # None where it only evaluates
    testing: Options
    keeps: bool
    leaks: Sequence[str] = ()

    @property
    def swept(self) -> Options:
        return {**self.material.data.swept, **self.entry.swept}


def rows_of(plan: Plan, materials: Sequence[Material], starts: Starts) -> Iterator[list[Cell]]:
    """The cells behind each row of the table: one for each seed, or just one where nothing is random."""
    for material in materials:
        for entry in plan.entries:
            if entry.data is not None and material.data.name not in entry.data:
                continue
            if entry.start != BASELINE:
                yield list(_seeds(entry, material, starts, plan.keep))
            elif material.train and material.train.examples.task in ("classify", "multilabel"):
                key = key_of(BASELINE, material.train.digest, material.test_content)
                yield [Cell(entry, material, 0, key, {}, {}, keeps=False, leaks=material.leaks)]


def _seeds(entry: Entry, material: Material, starts: Starts, keeps: bool) -> Iterator[Cell]:
    precision = {"precision": starts.hardware.get("precision", "auto")}
    options = {**precision, **entry.usual, **material.data.options, **entry.options}
    testing = {name: value for name, value in options.items() if name in {*_TESTING, "precision"}}
    facts = [starts.key(entry.start), entry.step, material.test_content]
    seen = list(_seen_by(entry.start, material, starts))
    if not (entry.tunes and material.train):
        seen += leaks.solved_rows(material.data.name, testing)
        yield Cell(entry, material, 0, key_of(facts, starts.keyed(testing)), None, testing, keeps=False, leaks=seen)
        return
    training = only(options, FinetuneOptions)
    testing = {name: value for name, value in testing.items() if name not in _UNTUNED_ONLY}
    facts += [material.train.digest, material.valid and material.valid.digest, starts.keyed(training), testing, keeps]
    seen = [*material.leaks, *(() if training.get("from_scratch") else seen)]
    for seed in range(entry.seeds):
        yield Cell(entry, material, seed, key_of(facts, seed), training, testing, keeps, seen)


def _seen_by(start: Pretrained | str, material: Material, starts: Starts) -> Iterator[str]:
    if isinstance(start, Pretrained):
        yield from leaks.shared_files(start, material.data.corpus)
    elif material.tested:
        yield from leaks.learned_before(start, starts.trained_rows.get(start, b""), material.tested)


def run_cell(cell: Cell, starts: Starts) -> Result:
    if cell.entry.start == BASELINE:
        return _baseline(cell.material)
    store, start = starts.store, starts.folder(cell.entry.start, cell.entry.step)
    out = store.model_folder("models", cell.entry.name, cell.key) if cell.keeps else store.scratch(cell.key)
    try:
        result = _measured(cell, starts, start, out)
    except BaseException:
        store.discard(out)  # an unfinished run's snapshots lie beside it, and stay
        raise
    if not cell.keeps:
        store.discard(out)
    made = _pretraining(start) if isinstance(cell.entry.start, Pretrained) else {}
    return replace(result, pretraining=made, folder=out.relative_to(store.out).as_posix() if cell.keeps else None)


def _measured(cell: Cell, starts: Starts, start: str, out: Path) -> Result:
    material, hardware = cell.material, starts.hardware | only(cell.testing, HardwareOptions)
    report = None if cell.training is None else _tuned(cell, starts, start, out)
    model = load(out if report else start, **hardware)
    options = material.reading | only(starts.located(cell.testing), EvaluateOptions)
    found = model.evaluate(material.test, **options)
    intervals = found.get("intervals", {})
    names = intervals or [name for name, value in found.items() if isinstance(value, float)]
    scores, metric = {name: float(found[name]) for name in names}, material.data.metric
    if metric and metric not in scores:
        raise ModelError(f"This model gives no {metric} here, only {', '.join(scores)}. Choose another metric.")
    if not all(map(math.isfinite, scores.values())):
        raise ModelError("Its scores are not finite.")
    speed = _speed(model, material, options)
    result = Result(scores, intervals, speed=speed, parameters=sum(each.numel() for each in model.module.parameters()))
    return (
        replace(result, seconds=report.seconds, validation=report.scores, warnings=report.warnings)
        if report
        else result
    )


def _tuned(cell: Cell, starts: Starts, start: str, out: Path) -> Report:
    train, valid = cell.material.train, cell.material.valid
    assert train and cell.training is not None
    options: Any = for_training(starts.hardware | starts.located(cell.training)) | train.reading
    options |= {"model": start, "task": train.examples.task, "seed": cell.seed, "overwrite": True, "baseline": False}
    report = finetune(train.records, out=out, valid=valid.records if valid else None, **options).report
    assert isinstance(report, Report)
    return report


def _speed(model: Model, material: Material, options: Options) -> float | None:
    """Timed after the test, which has warmed the kernels up."""
    if not material.tested:
        return None
    rows = material.tested.sample(_TIMED_ROWS).records
    given = only({name: value for name, value in options.items() if name != "label"}, PredictOptions)
    with suppress(Error), muted(True):  # some prompts that can be scored give nothing to predict
        began = time.perf_counter()
        model.predict(rows, **given)
        return len(rows) / (time.perf_counter() - began)
    return None


def _pretraining(folder: str) -> dict[str, float]:
    description = Description.read(folder)
    report = description.latest_report
    assert report
    if not isinstance(report, PretrainingReport):
        return {"seconds": report.seconds}
    weights = load(folder, device="cpu").module.backbone.named_parameters()
    inner = sum(weight.numel() for name, weight in weights if name != "tokens" and "embedding" not in name)
    return {"seconds": report.seconds, "tokens": report.tokens, "parameters": inner}


def _baseline(material: Material) -> Result:
    assert material.train and material.tested
    import_module("polyseme.tasks.logistic")  # or the clock would mostly time that
    training, tested, began = material.train.examples, material.tested.examples, time.perf_counter()
    results = baseline_results(training, tested.texts)
    seconds, assessment = time.perf_counter() - began, assess(tested, results, training.label_names())
    return Result(assessment.scores(), assessment.intervals(), seconds)
