"""Training an objective that is ready: its schedule, its checks and checkpoints, and the report on it."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from polyseme.checkpoint.publishing import publishing
from polyseme.kernels.plain import Kernels
from polyseme.options import PretrainOptions, ScaleOptions
from polyseme.options.checking import only
from polyseme.pretraining import assembly, cost
from polyseme.pretraining.assembly import Blueprint
from polyseme.pretraining.curriculum import Stream, tokens_in
from polyseme.pretraining.held_out import held_out_figures
from polyseme.pretraining.journal import Journal
from polyseme.pretraining.objective import Pretraining
from polyseme.reports.terminal import say
from polyseme.results import PretrainingReport
from polyseme.training.fitting import Check, Course, Fitting
from polyseme.training.pacing import step_seconds
from polyseme.training.ranks import Ranks
from polyseme.training.schedule import Schedule
from polyseme.training.snapshots import Snapshots
from polyseme.training.trainer import Trainer
from polyseme.workflows.pretrain import checkpoints, plan

_TIMED_SHARE, _MOST_TIMED = 0.02, 60.0  # of the time left, and in seconds
_MARGIN = 0.95  # the rest goes to snapshots, to saving, and to a machine whose speed drifts


@dataclass(frozen=True)
class PretrainingRun:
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
            done = notes["course"]["step"] if "course" in notes else 0
            journal = Journal(snapshots.path.parent, options.get("tensorboard"), done)
            fitting = Fitting(trainer, lambda: self._check(trainer), snapshots, notes, journal, paced=True)
            course = fitting.run(after_step=self._checkpointing(trainer, done, notes["previous"]))
        course.require_best()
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


def _warnings(course: Course, previous: dict[str, float]) -> list[str]:
    """The likeliest cause of a poor result."""
    scores = course.best_scores
    baselines = {name.removesuffix("_baseline"): value for name, value in scores.items() if name.endswith("_baseline")}
    shares = {part: scores[f"{part}_loss"] / value for part, value in baselines.items() if value > 0}
    if course.diverged:
        return [course.divergence]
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
