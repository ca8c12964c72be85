"""Training one model: its plan, its checks, and further attempts if it collapses or restarts were asked for."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples
from polyseme.errors import NotFiniteError
from polyseme.kernels.plain import Kernels
from polyseme.networks.backbone import Backbone
from polyseme.networks.loading import load_network
from polyseme.networks.network import Network
from polyseme.networks.seeding import seed_table
from polyseme.networks.starting import NOTHING_KEPT, language_head, new_network
from polyseme.objectives.auxiliary import WithLanguageLoss
from polyseme.options import FinetuneOptions, ScaleOptions
from polyseme.options.checking import only
from polyseme.reports.terminal import say
from polyseme.tasks.call import Call
from polyseme.tasks.registry import learned
from polyseme.tasks.task import Task
from polyseme.training.fitting import Check, Course, Fitting
from polyseme.training.objective import Objective
from polyseme.training.ranks import Ranks
from polyseme.training.schedule import Schedule
from polyseme.training.snapshots import Snapshots
from polyseme.training.trainer import Trainer
from polyseme.training.vocabulary import Narrowing
from polyseme.workflows import schedules
from polyseme.workflows.adapting import adapt
from polyseme.workflows.starting_point import static_model

_ONE_CLASS = "The model gives every text the same class. Check the labels, add rows, or train for longer."
_LANGUAGE_SHARE = 0.4  # of --minutes, at the most
_COLLAPSE_SAMPLE = 200  # training rows


@dataclass(frozen=True)
class Outcome:
    task: Task  # its network is in the best state
    schedule: Schedule
    course: Course
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrainingRun:
    start: Description
    target: Description
    training: Examples
    validation: Examples
    kernels: Kernels
    ranks: Ranks
    options: FinetuneOptions
    began: float
    adapted: Backbone | None = None  # after --lm-epochs

    def best(self, snapshots: Snapshots) -> Outcome:
        restarts, best = self.options.get("restarts", 1), None
        run = replace(self, adapted=self._adapted(snapshots.part(0))) if self.options.get("lm_epochs") else self
        for restart in range(restarts):
            outcome = run._uncollapsed(snapshots.part(restart + (run is not self)), restart)
            best = outcome if best is None or outcome.course.best_merit > best.course.best_merit else best
            if restarts > 1:
                metric, score = next(iter(outcome.course.best_scores.items()))
                standing = "the best so far" if best is outcome else "not kept"
                say(f"Run {restart + 1} of {restarts}: {metric} {score:.3f}, {standing}.")
            del outcome
        assert best
        warnings, steps = list(best.warnings), best.schedule.steps
        if "minutes" in self.options and steps < min(self._usual().steps, schedules.LEAST_STEPS):
            warnings.insert(
                0, f"--minutes left time for only {steps} step{'s' * (steps > 1)}. Allow more for a better model."
            )
        if best.course.diverged:
            warnings.append(best.course.divergence)
        return replace(best, warnings=tuple(warnings))

    def _uncollapsed(self, snapshots: Snapshots, restart: int) -> Outcome:
        notes = snapshots.notes() or {"attempt": 0}
        outcome = self._attempt(snapshots, notes, restart)
        collapsed = self._is_collapsed(outcome)
        if collapsed and notes["attempt"] == 0 and "minutes" not in self.options:
            say("The model gives every text the same class, so training starts again.")
            again = {"attempt": 1, "schedule": vars(schedules.second_attempt(outcome.schedule, self.options))}
            del outcome
            outcome = self._attempt(snapshots, again, restart)
            collapsed = self._is_collapsed(outcome)
        return replace(outcome, warnings=(_ONE_CLASS,) * collapsed)

    def _attempt(self, snapshots: Snapshots, notes: dict[str, Any], restart: int) -> Outcome:
        options, rows = self.options, len(self.training)
        seed = options.get("seed", 0) + 2 * restart + notes["attempt"]
        network = self._network(self.target, seed)
        task = learned(self.target)(Call(self.target, network, self.kernels, options))
        own = task.objective(self.training)
        task.admit(self.validation)
        if "course" not in notes:  # a snapshot brings its own head
            task.begin(own, self.start if self._kept_layers is None else replace(self.start, task=None))
        objective = self._with_extras(own, task)
        with ExitStack() as meanwhile:
            narrowing = meanwhile.enter_context(Narrowing(network, objective.token_ids()))
            if network.features:
                meanwhile.enter_context(network.features.computed_once())
            schedule = Schedule(**notes["schedule"]) if "schedule" in notes else replace(self._usual(), seed=seed)
            trainer = Trainer(objective, schedule, self.kernels, self.ranks, only(options, ScaleOptions))
            meanwhile.enter_context(trainer)
            if "minutes" in options and "schedule" not in notes:
                trainer.restart(schedule := self._timed(trainer, restart))
            say(
                f"Training in {self.kernels.precision} on {rows:,} rows, validating on {len(self.validation):,}: "
                f"{schedule.steps:,} steps of {schedule.batch_size} "
                f"({schedule.steps * schedule.batch_size / rows:.1f} epochs), rate {schedule.lr:.2g}."
            )
            plan = notes | {"schedule": vars(schedule)}
            fitting = Fitting(trainer, lambda: self._check(task, narrowing), snapshots, plan)
            course = fitting.run(keeps_end=restart + 1 < options.get("restarts", 1))
        course.require_best()
        network.requires_grad_(True)
        return Outcome(task, schedule, course)

    @property
    def _kept_layers(self) -> int | None:
        return NOTHING_KEPT if self.options.get("from_scratch") else self.options.get("transfer_layers")

    def _network(self, target: Description, seed: int) -> Network:
        network = new_network(self.start, target, seed, self._kept_layers)
        if self.adapted:
            network.backbone.load_state_dict(self.adapted.state_dict())
        if "vectors" in self.options and network.word_table:
            seed_table(network.word_table.tokens, target.tokenizer, static_model(self.options["vectors"]))
        return network.to(self.kernels.device)

    def _adapted(self, snapshots: Snapshots) -> Backbone | None:
        model, options = self.target.for_task(None, "language"), self.options
        call = Call(model, self._network(model, options.get("seed", 0)), self.kernels, options)
        deadline = self.began + 60 * _LANGUAGE_SHARE * options["minutes"] if "minutes" in options else None
        has_gained = adapt(call, self.training, self.validation, self.ranks, snapshots, deadline)
        return call.network.backbone if has_gained else None

    def _with_extras(self, objective: Objective, task: Task) -> Objective:
        head_rate = self.options.get("head_rate", schedules.usual_head_rate(self.target) or objective.head_rate)
        if weight := self.options.get("lm_weight"):
            head = language_head(self.start, load_network(self.start)[0], self.target, torch.Generator().manual_seed(0))
            objective = WithLanguageLoss(objective, task.network, head.float().to(self.kernels.device), weight)
        objective.head_rate = head_rate
        return objective

    def _usual(self) -> Schedule:
        usual = schedules.usual_schedule(len(self.training), self.target, self.options)
        return schedules.with_checks(usual, len(self.validation))

    def _timed(self, trainer: Trainer, restart: int) -> Schedule:
        """The trainer's schedule, sized to this restart's share of the minutes that are left."""
        usual, runs = trainer.schedule, self.options.get("restarts", 1) - restart
        left = self.began + 60 * self.options["minutes"] - time.monotonic()
        deadline = time.monotonic() + left / runs
        steps = schedules.affordable_steps(trainer, len(self.validation), deadline)
        steps = min(steps, usual.steps * (1 if "epochs" in self.options else schedules.MOST_STRETCH))
        return replace(
            schedules.schedule_of(steps, usual.batch_size, len(self.training), self.target, self.options),
            seed=usual.seed,
            checks=usual.checks,
            freeze=usual.freeze,  # as the steps were timed
        )

    def _check(self, task: Task, narrowing: Narrowing) -> Check:
        try:
            with narrowing.lifted():
                return task.check(self.validation)
        except NotFiniteError:
            return Check(math.nan, {})

    def _is_collapsed(self, outcome: Outcome) -> bool:
        if outcome.course.best_scores.get("mcc", 1):  # it is exactly 0 when one class is given to all
            return False
        shuffled = np.random.default_rng(0).permutation(len(self.training))
        one_of_each = np.unique(self.training.labels, return_index=True)[1]
        sample = self.training.take(np.union1d(shuffled[:_COLLAPSE_SAMPLE], one_of_each))
        given = {result.label for rows in (sample, self.validation) for result in outcome.task.answer(rows)}
        return self.ranks.agreed(len(given) == 1)
