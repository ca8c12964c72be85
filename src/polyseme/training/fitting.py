"""A schedule from start to end: validation, the best state, progress, and stopping safely."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from polyseme.errors import ModelError, OutputError
from polyseme.reports.terminal import progress, say
from polyseme.training.snapshots import Snapshots
from polyseme.training.trainer import Trainer

_FIRST_SNAPSHOT = 60.0  # seconds into the run, and the least between two
_SMOOTHING = 20  # steps
_MOST_LOSSES = 200  # points on the learning curve
_SNAPSHOT_SHARE = 0.02  # of the run's time


class Check(NamedTuple):
    merit: float  # higher is better; NaN if the model's output is not finite
    scores: dict[str, float]


@dataclass
class Course:
    """How far a run has come."""

    step: int = 0
    best_step: int = 0  # 0 until a check has passed
    best_merit: float = -math.inf
    best_scores: dict[str, float] = field(default_factory=dict)
    diverged: bool = False
    recent_loss: float = 0.0
    losses: list[list[float]] = field(default_factory=list)  # as in a Report
    checks: list[dict[str, float]] = field(default_factory=list)
    tokens: int = 0  # trained on, by all ranks
    seconds: float = field(default=0.0, compare=False)  # in steps, so not in checks or snapshots

    @property
    def divergence(self) -> str:
        return f"The loss was not finite at step {self.step + 1:,}, so training stopped. Lower --lr."

    def require_best(self) -> None:
        if not self.best_step:
            raise ModelError(f"The model's numbers were not finite by step {self.step + 1:,}. Try a lower --lr.")


class Fitting:
    """`notes` go into every snapshot. Given a snapshot's own, it goes on from there.

    Every rank calls `check`, and the first one's stands. `watch` is called on the first rank after each check.
    `paced` adds tokens and time to the checks and the progress.
    """

    def __init__(
        self, trainer: Trainer, check: Callable[[], Check], snapshots: Snapshots, notes: dict[str, Any],
        watch: Callable[[Course], None] | None = None, paced: bool = False,
    ) -> None:  # fmt: skip
        self.trainer, self.check, self.snapshots, self.notes = trainer, check, snapshots, notes
        self.watch, self.paced, self.ranks = watch, paced, trainer.ranks
        self.course = Course(**notes.get("course", {}))
        self.best: dict[str, Tensor] = {}
        if "course" in notes:
            trainer.step = self.course.step
            self._keep_best()  # makes room for the stored ones
            snapshots.read_into(self._tensors())
            say(f"Resuming at step {trainer.step:,} of {trainer.schedule.steps:,}.")

    def run(self, keeps_end: bool = False, after_step: Callable[[Course], None] | None = None) -> Course:
        """Leaves the best weights in place. `keeps_end` takes a last snapshot, for a run that others follow.

        Every rank calls `after_step` before that step's snapshot, so a resumed run may repeat a call but misses none.
        """
        course, schedule = self.course, self.trainer.schedule
        snapshot_due = time.monotonic() + _FIRST_SNAPSHOT
        with _deferred_signals() as received, progress("Training", schedule.steps) as show:
            while course.step < schedule.steps and not course.diverged:
                self._advance()
                if course.diverged or schedule.is_check(course.step):
                    self._validate()
                if after_step and not course.diverged:
                    after_step(course)
                show(course.step, self._status())
                is_due, interrupted, terminated = self.ranks.sum(
                    [time.monotonic() > snapshot_due, signal.SIGINT in received, signal.SIGTERM in received]
                )
                if interrupted or terminated:
                    if self._snapshot() < math.inf:
                        say(f"Stopped after step {course.step:,}. The same command goes on from there.")
                    self.ranks.wait()  # torchrun ends them all as soon as one has gone
                    raise KeyboardInterrupt if interrupted else SystemExit(128 + signal.SIGTERM)
                if is_due:
                    snapshot_due = self._snapshot()
        if keeps_end:
            self._snapshot()
        for name, weight in self.best.items():
            self.trainer.weights[name].detach().copy_(weight)
        return course

    def _advance(self) -> None:
        course, trainer, began = self.course, self.trainer, time.monotonic()
        loss = trainer.advance()
        course.step, course.diverged = trainer.step, math.isnan(loss)
        course.tokens, course.seconds = course.tokens + trainer.tokens, course.seconds + time.monotonic() - began
        course.recent_loss += (loss - course.recent_loss) / min(max(course.step, 1), _SMOOTHING)
        if not course.diverged and course.step % math.ceil(trainer.schedule.steps / _MOST_LOSSES) == 0:
            course.losses.append([course.step, round(course.recent_loss, 5)])

    def _status(self) -> str:
        course = self.course
        parts = [f"loss {course.recent_loss:.3f}"]
        if self.paced and course.checks:
            _, (name, score), *_ = course.checks[-1].items()  # the step comes first
            parts.append(f"held-out {name.replace('_', ' ')} {score:.3f}")
        if self.paced and course.seconds:
            parts.append(f"{course.tokens / course.seconds:,.0f} tokens/s")
        return ", ".join(parts)

    def _validate(self) -> None:
        course = self.course
        (merit, scores), course.seconds = self.ranks.agreed((self.check(), course.seconds))
        self.trainer.kernels.forget()  # a check packs every weight, and the next step outdates them
        if scores:
            pace = {"tokens": course.tokens, "seconds": round(course.seconds, 3)} if self.paced else {}
            course.checks.append({"step": course.step, **scores, **pace})
        if merit >= course.best_merit:  # in a tie, the later state has learned more
            course.best_step, course.best_merit, course.best_scores = course.step, merit, scores
            self._keep_best()
        if self.watch and self.ranks.is_first:
            self.watch(course)

    def _keep_best(self) -> None:
        """Only the weights that later steps will change, so after the last step none."""
        self.best.clear()
        for name, weight in self.trainer.optimizer.weights.items() if self.course.best_step else ():
            if self.course.best_step < weight.turn.stop:
                self.best[name] = weight.values.detach().to("cpu", copy=True)

    def _tensors(self) -> dict[str, Tensor]:
        return self.trainer.state() | {f"best/{name}": weight for name, weight in self.best.items()}

    def _snapshot(self) -> float:
        """Returns when the next is due: never, if this one could not be written."""
        began = time.monotonic()
        try:
            self.snapshots.write(self.notes | {"course": vars(self.course)}, self._tensors())
        except OutputError as refusal:  # the model is a quarter of the size, and may still fit
            say(f"{refusal} Progress from here on will be lost if the run is stopped.")
            return math.inf
        return time.monotonic() + max(_FIRST_SNAPSHOT, (time.monotonic() - began) / _SNAPSHOT_SHARE)


@contextmanager
def _deferred_signals() -> Iterator[set[int]]:
    """The first Ctrl-C or SIGTERM waits for the step's end, where the state is whole. A second one does not."""
    received: set[int] = set()
    usual: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    is_main = threading.current_thread() is threading.main_thread()
    ours = [number for number, handler in usual.items() if is_main and signal.getsignal(number) is handler]

    def defer(number: int, _: Any) -> None:
        received.add(number)
        signal.signal(number, usual[number])

    for number in ours:
        signal.signal(number, defer)
    try:
        yield received
    finally:
        for number in ours:
            signal.signal(number, usual[number])
