"""One run, from the checks on its arguments to the saved folder."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from polyseme.checkpoint.publishing import check_destination, publishing
from polyseme.data.corpora import Source, named_like, read_corpus
from polyseme.data.table import Data
from polyseme.errors import ModelError, OptionError
from polyseme.files import Place, as_path, write_json
from polyseme.kernels.hardware import choose_kernels
from polyseme.kernels.plain import Kernels
from polyseme.model import Model, load
from polyseme.options import HardwareOptions, PretrainOptions, ReadOptions, ScaleOptions
from polyseme.options.checking import checked, only, require_trainable
from polyseme.pretraining import assembly, cost
from polyseme.pretraining.assembly import Blueprint
from polyseme.pretraining.curriculum import Curriculum, Stream, split, streams_of, tokens_in
from polyseme.pretraining.held_out import held_out_figures
from polyseme.pretraining.journal import Journal, require_tensorboard
from polyseme.pretraining.objective import Pretraining
from polyseme.reports.terminal import say
from polyseme.results import Forecast, PretrainingReport
from polyseme.training.fitting import Check, Course, Fitting
from polyseme.training.pacing import step_seconds
from polyseme.training.ranks import Ranks, joined
from polyseme.training.schedule import Schedule
from polyseme.training.snapshots import Snapshots, snapshots_for
from polyseme.training.trainer import Trainer
from polyseme.workflows.pretrain import checkpoints, plan, resuming, vectors
from polyseme.workflows.pretrain.design import Design
from polyseme.workflows.pretrain.drafting import drafted
from polyseme.workflows.pretrain.forecast import forecast, require_room
from polyseme.workflows.pretrain.vocabulary import require_readable

_TIMED_SHARE, _MOST_TIMED = 0.02, 60.0  # of the time left, and in seconds
_LOPSIDED = 0.75
_MARGIN = 0.95  # the rest goes to snapshots, to saving, and to a machine whose speed drifts


def pretrain(
    *corpus: Data,
    out: Place | None = None,
    valid: Data | tuple[Data, ...] | None = None,
    dry_run: bool = False,
    **options: Unpack[PretrainOptions],
) -> Model | Forecast:
    """Trains a model on raw text, saves it in `out` and returns it. The same call resumes a run that was stopped.

    `valid` is a held-out corpus, or a tuple of them. With `dry_run`, returns what the run would take.
    """
    began, options = time.monotonic(), checked(options, PretrainOptions)
    _require_sense(options, out, dry_run)
    if vectors.is_meant(options):
        return vectors.pretrain_vectors(corpus, out, valid, dry_run, options, began)
    out, overwrite = as_path(out or "model"), options.get("overwrite", False)
    with joined({} if dry_run else options) as ranks:
        if ranks.is_first and not dry_run:
            check_destination(out, overwrite)
            checkpoints.require_free(out, options)
        fetching, design = time.monotonic(), Design.of(options)
        began += time.monotonic() - fetching  # a download is not part of --minutes
        kernels = choose_kernels(training=True, **only(options, HardwareOptions))
        sources = _read(corpus, design)
        held_corpus = valid if isinstance(valid, tuple) else () if valid is None else (valid,)
        held_sources = named_like(_read(held_corpus, design), sources) if held_corpus else []
        facts = {} if dry_run else resuming.given_facts(sources, held_sources, options)
        if not dry_run:
            resuming.require_same(out, facts, overwrite)
        blueprint = drafted(design, sources, out)
        if held_sources:
            require_readable(blueprint.learner.target.tokenizer, held_sources)
        objective = assembly.build(blueprint)
        if not dry_run:
            require_room(objective, blueprint, kernels, ranks, options)
            resuming.require_same(out, facts := facts | resuming.model_facts(blueprint), overwrite)
        training, held = _streams(design, blueprint, sources, held_sources)
        seed, static_masks = options.get("seed", 0), design.aim.options.get("static_masks")
        objective.curriculum = Curriculum(training, design.exponent(sources), seed, static_masks)
        _note_lopsided_pairs(objective.curriculum)
        if dry_run:
            return forecast(objective, blueprint, kernels, ranks, options)
        with snapshots_for(out, resuming.fingerprint(facts), ranks) as snapshots:
            if ranks.is_first:
                say(*(f"Starting afresh, since {change}." for change in resuming.changes_since(out, facts)))
                write_json(snapshots.path.parent / resuming.PLAN, facts)
            report = _Run(objective, blueprint, held, kernels, ranks, options, began).train(snapshots)
            if ranks.is_first:
                with publishing(out, overwrite) as folder:
                    assembly.write(folder, objective, blueprint, replace(blueprint.learner.target, pretraining=report))
            ranks.wait()
    return load(out, **only(options, HardwareOptions) | {"device": str(kernels.device)})


@dataclass(frozen=True)
class _Run:
    objective: Pretraining
    blueprint: Blueprint
    held: Sequence[Stream]
    kernels: Kernels
    ranks: Ranks
    options: PretrainOptions
    began: float

    def train(self, snapshots: Snapshots) -> PretrainingReport:
        objective, options, curriculum = self.objective, self.options, self.objective.curriculum
        assembly.fill(objective, self.blueprint, options.get("seed", 0), curriculum.unigram)
        notes, weights = snapshots.notes() or {}, cost.parameters(objective.network)
        schedule = (
            Schedule(**notes["schedule"])
            if notes
            else plan.usual_schedule(self.blueprint, curriculum, weights, options)
        )
        placed = objective if self.ranks.shard else objective.to(self.kernels.device)
        with Trainer(placed, schedule, self.kernels, self.ranks, only(options, ScaleOptions)) as trainer:
            if not notes:
                previous = self._check(trainer).scores if self.blueprint.learner.start else {}
                if "minutes" in options:
                    trainer.restart(schedule := self._within_minutes(trainer))
                notes = {"schedule": vars(schedule), "previous": previous}
            objective.drops = plan.uses_dropout(schedule, curriculum, options)
            say(
                f"Training {weights:,} parameters on {self.blueprint.aim.name} in {self.kernels.precision}: "
                f"{schedule.steps:,} steps of {schedule.batch_size:,} "
                f"({plan.epochs(schedule, curriculum):.3g} epochs), {schedule.optimizer} at rate {schedule.lr:.2g}."
            )
            course = Course(**notes.get("course", {}))
            journal = Journal(snapshots.path.parent, options.get("tensorboard"), course.step)
            fitting = Fitting(trainer, lambda: self._check(trainer), snapshots, notes, journal, paced=True)
            if "course" in notes:
                fitting.resume(course)
            course = fitting.run(after_step=self._checkpointing(trainer, course.step, notes["previous"]))
        if not course.best_step:
            raise ModelError(f"The model's numbers were not finite by step {course.step + 1:,}. Try a lower --lr.")
        return self._report(schedule, course, notes["previous"])

    def _check(self, trainer: Trainer) -> Check:
        unigram = self.objective.curriculum.unigram
        scores = held_out_figures(self.objective, self.held, unigram, trainer.totals, trainer.batch_tokens)
        return Check(-scores["loss"], scores) if math.isfinite(scores["loss"]) else Check(math.nan, {})

    def _checkpointing(
        self, trainer: Trainer, steps_done: int, previous: dict[str, float]
    ) -> Callable[[Course], None] | None:
        if "checkpoints" not in self.options:
            return None
        target = self.blueprint.learner.target
        due = set(checkpoints.checkpoint_steps(trainer.schedule.steps, self.options["checkpoints"]))
        if self.ranks.is_first and not steps_done:
            checkpoints.clear(target.folder)

        def save(course: Course) -> None:
            scores = self._check(trainer).scores if course.step in due else {}  # the ranks share that work
            if not scores or not self.ranks.is_first:
                return
            latest = {"step": course.step, **scores, "tokens": course.tokens, "seconds": round(course.seconds, 3)}
            checks = [*(check for check in course.checks if check["step"] < course.step), latest]
            so_far = replace(course, best_step=course.step, best_scores=scores, checks=checks)
            saved = replace(target, pretraining=self._report(trainer.schedule, so_far, previous))
            with publishing(checkpoints.checkpoint_folder(target.folder, course.step), overwrite=True) as folder:
                assembly.write(folder, self.objective, self.blueprint, saved)

        return save

    def _within_minutes(self, trainer: Trainer) -> Schedule:
        """Timed without dropout, and again with it if the run turns out long enough to need that."""
        objective, usual, deadline = self.objective, trainer.schedule, self.began + 60 * self.options["minutes"]
        check_steps = (
            sum(len(stream.passages) for stream in self.held) / usual.batch_size / 3
        )  # it has no backward pass
        for drops in (False, True):
            objective.drops = drops
            seconds = step_seconds(trainer, min(_TIMED_SHARE * (deadline - time.monotonic()), _MOST_TIMED), 10_000)
            affordable = self.ranks.agreed(_MARGIN * (deadline - time.monotonic()) / seconds)
            steps = affordable - check_steps * plan.of_length(usual, max(1, int(affordable))).checks
            schedule = plan.affordable(usual, steps, self.options)
            if not plan.uses_dropout(schedule, objective.curriculum, self.options):
                break
        return schedule

    def _report(self, schedule: Schedule, course: Course, previous: dict[str, float]) -> PretrainingReport:
        blueprint, start = self.blueprint, self.blueprint.learner.start
        return PretrainingReport(
            objective=blueprint.aim.name,
            noise=dict(blueprint.aim.options),
            context=blueprint.context,
            base_model=start.pinned_name if start else None,
            teacher=blueprint.teacher.pinned_name if blueprint.teacher else None,
            parameters=cost.parameters(self.objective.network),
            corpus_tokens=tokens_in(self.objective.curriculum.streams),
            tokens=course.tokens,
            tokens_per_second=round(course.tokens / course.seconds, 1),
            steps=course.step,
            best_step=course.best_step,
            batch_size=schedule.batch_size,
            optimizer=schedule.optimizer,
            lr=schedule.lr,
            seed=schedule.seed,
            precision=self.kernels.precision,
            seconds=round(time.monotonic() - self.began, 1),
            scores=course.best_scores,
            previous=previous,
            warnings=_warnings(course, previous),
            losses=course.losses,
            checks=course.checks,
        )


def _require_sense(options: PretrainOptions, out: Place | None, dry_run: bool) -> None:
    if out is None and not dry_run:
        raise OptionError("Pass --out, the folder to save the model in.")
    require_trainable(options)
    if "steps" in options and "epochs" in options:
        raise OptionError("--steps and --epochs both set the run's length. Choose one.")
    if "devices" in options and not dry_run:
        raise OptionError("--devices is for --dry-run. To train on several, start the command with torchrun.")
    if out is not None and "tensorboard" in options:
        if (events := as_path(options["tensorboard"])).resolve().is_relative_to(as_path(out).resolve()):
            raise OptionError("--tensorboard cannot be inside --out, which appears only at the end. Put it beside.")
        require_tensorboard(events)


def _read(corpus: Sequence[Data], design: Design) -> list[Source]:
    sources = read_corpus(corpus, only(design.options, ReadOptions), design.tables)
    design.uses(sources)  # refuses a corpus that no objective can use
    say(*(note for source in sources for note in source.notes()))
    return sources


def _streams(
    design: Design, blueprint: Blueprint, sources: Sequence[Source], held_sources: Sequence[Source]
) -> tuple[list[Stream], list[Stream]]:
    def streams(some: Sequence[Source]) -> list[Stream]:
        return streams_of(design.uses(some), blueprint.aim, blueprint.learner.target, blueprint.context)

    training, held = (streams(sources), streams(held_sources)) if held_sources else split(streams(sources))
    say(f"The corpus has {tokens_in(training):,} tokens to train on, and {tokens_in(held):,} are held out.")
    return training, held


def _warnings(course: Course, previous: dict[str, float]) -> list[str]:
    """The likeliest cause of a poor result."""
    scores = course.best_scores
    baselines = {name.removesuffix("_baseline"): value for name, value in scores.items() if name.endswith("_baseline")}
    shares = {part: scores[f"{part}_loss"] / value for part, value in baselines.items() if value > 0}
    if course.diverged:
        return [f"The loss was not finite at step {course.step + 1:,}, so training stopped. Lower --lr."]
    if previous and scores["loss"] > previous["loss"]:
        return ["The held-out loss is above the starting model's. Try a lower --lr, or more text."]
    if behind := [part for part, share in shares.items() if share >= 1]:
        mend = "Lower --lr" if max(shares.values()) > 2 else "Train for longer"
        return [f"On {', '.join(behind)}, the model does not beat the baseline yet. {mend}."]
    if course.checks[-1]["loss"] > 1.01 * scores["loss"]:
        return [
            f"The held-out loss rose after step {course.best_step:,}, so that step's weights are saved. "
            "More text would help more than a longer run."
        ]
    return []


def _note_lopsided_pairs(curriculum: Curriculum) -> None:
    if (share := sum(sample.pair for sample in curriculum.probe) / len(curriculum.probe)) > _LOPSIDED:
        say(f"{share:.0%} of the pairs for nsp are strangers, since the texts are short. --objective mlm suits them.")
