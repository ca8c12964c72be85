"""Training one classifier: its plan, its checks, and a second attempt if it collapses."""

import math
import time
from typing import Any

import numpy as np

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples
from polyseme.data.labels import label_order
from polyseme.errors import ModelError
from polyseme.kernels.plain import Kernels
from polyseme.networks.loading import new_classifier
from polyseme.networks.network import Network
from polyseme.objectives.classification import Classification
from polyseme.options import FinetuneOptions
from polyseme.packing import Encoded
from polyseme.reports.terminal import say
from polyseme.results import Report
from polyseme.tasks.baseline import baseline_predictions
from polyseme.tasks.classify import class_indices, class_scores, probabilities, true_classes
from polyseme.training.fitting import Check, Course, Fitting
from polyseme.training.schedule import Schedule
from polyseme.training.snapshots import Snapshots
from polyseme.training.trainer import Trainer
from polyseme.training.vocabulary import narrowed
from polyseme.workflows import recipe

_ONE_CLASS = "The model gives every text the same class. Check the labels, add rows, or train for longer."
_COLLAPSE_SAMPLE = 200  # training rows


class ClassifierRun:
    def __init__(
        self,
        start: Description,
        training: Examples,
        validation: Examples,
        kernels: Kernels,
        options: FinetuneOptions,
        began: float,
    ) -> None:
        self.start, self.kernels, self.options, self.began = start, kernels, options, began
        self.training, self.validation = training, validation
        self.labels = label_order(training.labels)
        self.classes = class_indices(training.labels, self.labels)
        self.true = true_classes(validation, self.labels)
        self.texts = [start.tokenizer.encode(each.texts, options.get("max_length")) for each in (training, validation)]

    def train(self, snapshots: Snapshots) -> tuple[Network, Report]:
        self._describe_long_texts()
        notes = snapshots.notes() or {"attempt": 0, "baseline": self._baseline()}
        network, schedule, course = self._attempt(snapshots, notes)
        collapsed = self._is_collapsed(network, course)
        if collapsed and notes["attempt"] == 0 and "minutes" not in self.options:
            say("The model gives every text the same class, so training starts again.")
            del network
            again = {
                "attempt": 1,
                "baseline": notes["baseline"],
                "schedule": vars(recipe.second_attempt(schedule, self.options)),
            }
            network, schedule, course = self._attempt(snapshots, again)
            collapsed = self._is_collapsed(network, course)

        warnings = [_ONE_CLASS] * collapsed
        if "minutes" in self.options and schedule.steps < min(self._usual().steps, recipe.LEAST_STEPS):
            warnings.insert(0, f"--minutes left time for only {schedule.steps} steps. Allow more for a better model.")
        if course.diverged:
            warnings.append(f"The loss was not finite at step {course.step + 1:,}, so training stopped. Lower --lr.")
        return network, Report(
            base_model=self.start.name,
            training_rows=len(self.training),
            validation_rows=len(self.validation),
            steps=course.step,
            best_step=course.best_step,
            batch_size=schedule.batch_size,
            lr=schedule.lr,
            seed=self.options.get("seed", 0),
            precision=self.kernels.precision,
            seconds=round(time.monotonic() - self.began, 1),
            scores=course.best_scores,
            baseline=notes["baseline"],
            warnings=warnings,
        )

    def _attempt(self, snapshots: Snapshots, notes: dict[str, Any]) -> tuple[Network, Schedule, Course]:
        seed = self.options.get("seed", 0) + notes["attempt"]
        network = new_classifier(self.start, self.labels, seed).to(self.kernels.device)
        with narrowed(network.backbone, self.texts) as (training, validation):
            objective = Classification(network, training, self.classes)
            if not self.start.labels and "course" not in notes:  # a snapshot brings its own head
                objective.start_new_head(self.kernels)
            schedule = Schedule(**notes["schedule"]) if "schedule" in notes else self._plan(objective)
            say(
                f"Training in {self.kernels.precision} on {len(self.training):,} rows, validating on "
                f"{len(self.validation):,}: {schedule.steps:,} steps of {schedule.batch_size} "
                f"({schedule.steps * schedule.batch_size / len(self.training):.1f} epochs), rate {schedule.lr:.2g}."
            )
            trainer = Trainer(objective, schedule, self.kernels)
            plan = notes | {"schedule": vars(schedule)}
            fitting = Fitting(trainer, lambda: self._check(network, validation), snapshots, plan)
            if "course" in notes:
                fitting.resume(Course(**notes["course"]))
            course = fitting.run()
        if not course.best_step:
            raise ModelError(f"The model's numbers were not finite by step {course.step + 1:,}. Try a lower --lr.")
        return network, schedule, course

    def _usual(self) -> Schedule:
        return recipe.usual_schedule(len(self.training), len(self.labels), self.start.spec.backbone.stack, self.options)

    def _plan(self, objective: Classification) -> Schedule:
        usual = self._usual()
        if "minutes" not in self.options:
            return usual
        deadline = self.began + 60 * self.options["minutes"]
        steps = recipe.affordable_steps(usual, objective, self.kernels, len(self.validation), deadline)
        steps = min(steps, usual.steps * (1 if "epochs" in self.options else recipe.MOST_STRETCH))
        return recipe.schedule_of(steps, usual.batch_size, self.start.spec.backbone.stack, self.options)

    def _check(self, network: Network, validation: Encoded) -> Check:
        chances = probabilities(network, self.kernels, validation)
        scores = class_scores(self.true, chances.argmax(1))
        # Accuracy alone would favour ignoring the rare classes.
        return Check(scores["accuracy"] + scores["f1"] if np.isfinite(chances).all() else math.nan, scores)

    def _is_collapsed(self, network: Network, course: Course) -> bool:
        if course.best_scores["mcc"]:  # it is exactly 0 when one class is given to all
            return False
        shuffled = np.random.default_rng(0).permutation(len(self.training))
        one_of_each = np.unique(self.classes, return_index=True)[1]
        sample = self.training.take(np.union1d(shuffled[:_COLLAPSE_SAMPLE], one_of_each)).texts + self.validation.texts
        encoded = self.start.tokenizer.encode(sample, self.options.get("max_length"))
        return len(set(probabilities(network, self.kernels, encoded).argmax(1))) == 1

    def _baseline(self) -> dict[str, float]:
        say("Fitting a TF-IDF baseline.")
        return class_scores(self.true, baseline_predictions(self.training.texts, self.classes, self.validation.texts))

    def _describe_long_texts(self) -> None:
        if cut := sum(each.cut for each in self.texts):
            say(f"Cut {cut:,} texts to {self.options['max_length']} tokens.")
        if long := sum(int((each.window_counts() > 1).sum()) for each in self.texts):
            say(f"{long:,} texts pass {self.start.tokenizer.limit} tokens and are read in overlapping windows.")
