"""A run's schedule, from the size of the data and of the model, or from a time limit."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from polyseme.checkpoint.description import Description
from polyseme.options import FinetuneOptions
from polyseme.spec import TransformerSpec
from polyseme.training.pacing import step_seconds
from polyseme.training.schedule import Schedule
from polyseme.training.trainer import Trainer

_TASK_RATES = {"tag": 2.0}  # each row has many targets, so its gradient is less noisy
_MANY_ROWS = {"tag": 2000}  # for the same reason, fewer of them do for two epochs
_CHEAP_EPOCHS = 5  # times the usual, for frozen features and for models older than the Transformer
_FREEZE, _FREEZING_TASKS = 0.75, ("classify", "multilabel", "regress", "tag")
_THAWED_BY = 0.6  # of the steps, at the latest
LEAST_STEPS = 100  # fewer leave a new head predicting one class
_LEAST_HEADLESS = 15  # with no new head, more would only learn a few rows by heart
STEPS_PER_CLASS = 6
SHORT_RUN, LONG_RUN = 200, 400  # steps
_LEAST_CHECKS, MOST_CHECKS, _CHECKS_SHARE = 2, 4, 0.03
MOST_STRETCH = 3  # spare minutes lengthen the usual schedule by up to this factor; more would only overfit
_SAVING_SECONDS_PER_WEIGHT = 5e-8
_TIMED_STEPS = 12
_MARGIN = 0.96  # the rest goes to snapshots and to a machine whose speed drifts


def usual_schedule(rows: int, target: Description, options: FinetuneOptions) -> Schedule:
    batch_size = min(rows, options.get("batch_size", 32 if rows >= 2000 else 16 if rows >= 500 else 8))
    if "epochs" in options:
        steps = math.ceil(options["epochs"] * rows / batch_size)
    else:
        epochs = 1 if rows >= 50_000 else 2 if rows >= _MANY_ROWS.get(str(target.task), 4000) else 3
        epochs *= 1 if _is_whole_transformer(target) else _CHEAP_EPOCHS
        floor = max(
            LEAST_STEPS,
            min(STEPS_PER_CLASS * len(target.labels) * (target.task == "classify"), 10 * rows // batch_size),
        )
        has_new_head = (target.head or target.labels) and not options.get("from_probe")
        steps = max(math.ceil(epochs * rows / batch_size), floor if has_new_head else _LEAST_HEADLESS)
    return schedule_of(steps, batch_size, rows, target, options)


def with_checks(schedule: Schedule, checked_rows: int) -> Schedule:
    """Fewer where they would take long beside the training. A row is checked in a third of the time it is learned."""
    affordable = _CHECKS_SHARE * 3 * schedule.steps * schedule.batch_size / checked_rows
    return replace(schedule, checks=max(_LEAST_CHECKS, min(MOST_CHECKS, int(affordable))))


def schedule_of(steps: int, batch_size: int, rows: int, target: Description, options: FinetuneOptions) -> Schedule:
    lr = options.get("lr", _usual_rate(steps, batch_size, target, options))
    schedule = Schedule(steps, batch_size, lr, options.get("seed", 0), MOST_CHECKS, options.get("warm_up", 0.1))
    if options.get("unfreeze"):  # a layer in each epoch, if the run is long enough
        thaw = min(rows / batch_size, _THAWED_BY * steps / target.spec.backbone.depth)
        schedule = replace(schedule, thaw=int(thaw))
    if options.get("schedule") == "slanted":
        schedule = replace(schedule, beta1=0.7, beta2=0.99)
    decay, layer_decay = options.get("schedule", "linear"), options.get("layer_decay", 1.0)
    return replace(
        schedule,
        decay=decay,
        layer_decay=layer_decay,
        freeze=options.get("freeze", _usual_freeze(steps, target, options)),
    )


def language_schedule(rows: int, model: Description, options: Mapping[str, Any]) -> Schedule:
    """For --lm-epochs. The language head is as well trained as the rest, so no layer waits or is slowed."""
    batch_size = min(rows, 32)
    steps = math.ceil(options["lm_epochs"] * rows / batch_size)
    return schedule_of(steps, batch_size, rows, model, {"schedule": "slanted", "seed": options.get("seed", 0)})


def usual_head_rate(target: Description) -> float | None:
    """1 where the rate is already the head's own. None leaves it to the objective."""
    features = target.spec.features
    return None if (features and features.lstm) or _is_whole_transformer(target) else 1.0


def _usual_freeze(steps: int, target: Description, options: FinetuneOptions) -> float:
    """An encoder's lower layers have little to learn from labels, and soon. Random or shared ones need longer."""
    backbone = target.spec.backbone
    if not isinstance(backbone, TransformerSpec) or backbone.causal or backbone.decoder or backbone.stack.blocks:
        return 0.0
    is_plain = not target.spec.features and not any(map(options.get, ("from_scratch", "unfreeze", "lm_weight")))
    is_plain &= steps > LEAST_STEPS  # a run as short as that has none to spare
    return _FREEZE * (is_plain and "transfer_layers" not in options and target.task in _FREEZING_TASKS)


def _usual_rate(steps: int, batch_size: int, target: Description, options: FinetuneOptions) -> float:
    backbone = target.spec.backbone
    if features := target.spec.features:
        return 2e-3 if features.lstm else 4 / features.width(backbone)
    for_decay = options.get("layer_decay", 1.0) ** min(1, backbone.layers / 2)  # so that the last layer keeps the rate
    if not isinstance(backbone, TransformerSpec):
        return float(3e-3 * for_decay)
    # Adam moves every weight by about the rate, so a wider or deeper network, or a longer run, goes farther with it.
    for_size = (768 / max(backbone.width, 64)) ** 1.5 * min(1, 12 / backbone.layers)
    for_length = max(0.4, min(1, LONG_RUN / steps) ** 0.5)
    lr = 5e-5 * for_size * for_length * min(1, batch_size / 32) ** 0.5
    return float(lr * for_decay * target.family.rate * _TASK_RATES.get(str(target.task), 1.0))


def _is_whole_transformer(target: Description) -> bool:
    return isinstance(target.spec.backbone, TransformerSpec) and not target.spec.features


def second_attempt(collapsed: Schedule, options: FinetuneOptions) -> Schedule:
    """Another seed and, unless the user has set them, more steps for a short run or a lower rate for a long one."""
    again = replace(collapsed, seed=collapsed.seed + 1)
    if collapsed.steps < SHORT_RUN and "epochs" not in options:
        return replace(again, steps=3 * collapsed.steps)
    return replace(again, lr=options.get("lr", collapsed.lr / 3))


def affordable_steps(trainer: Trainer, checked_rows: int, deadline: float) -> int:
    """The steps like the trainer's that fit before the deadline, beside the checks and saving."""
    usual, seconds = trainer.schedule, step_seconds(trainer, (deadline - time.monotonic()) / 50, _TIMED_STEPS)
    saving = _SAVING_SECONDS_PER_WEIGHT * sum(weight.numel() for weight in trainer.objective.parameters())
    # In steps. A check has no backward pass, but each rank makes the whole of it.
    checks = usual.checks * checked_rows / usual.batch_size / (3 - usual.freeze) * trainer.ranks.count
    return trainer.ranks.agreed(max(1, math.floor(_MARGIN * (deadline - time.monotonic() - saving) / seconds - checks)))
