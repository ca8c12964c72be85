"""ULMFiT's middle stage: the language model goes on learning, from the task's own texts."""

import math
from dataclasses import replace

import numpy as np

from polyseme.data.examples import Examples
from polyseme.generation.decoder import Prompt
from polyseme.objectives.next_token import Lesson, NextToken
from polyseme.options import ScaleOptions
from polyseme.options.checking import only
from polyseme.reports.terminal import say
from polyseme.tasks.call import Call
from polyseme.training.fitting import Check, Fitting
from polyseme.training.ranks import Ranks
from polyseme.training.schedule import Schedule
from polyseme.training.snapshots import Snapshots
from polyseme.training.trainer import Trainer
from polyseme.workflows import schedules


def adapt(
    call: Call, training: Examples, validation: Examples, ranks: Ranks, snapshots: Snapshots, deadline: float | None
) -> bool:
    """Trains the call's network. Returns whether it finds the validation texts likelier than it did."""
    objective, held = (_continuing(call, each) for each in (training, validation))
    if not objective.examples or not held.examples:
        return False
    notes, every = snapshots.notes() or {}, np.arange(held.examples)
    usual = schedules.language_schedule(objective.examples, call.description, call.options)
    schedule = Schedule(**notes["schedule"]) if notes else usual
    with Trainer(objective, schedule, call.kernels, ranks, only(call.options, ScaleOptions)) as trainer:

        def check() -> Check:
            loss = trainer.totals(held.batches(every, trainer.batch_tokens))["token"] / held.counts(every)["token"]
            return Check(-loss, {"perplexity": math.exp(min(loss, 700))})

        if not notes:
            if deadline:
                steps = schedules.affordable_steps(trainer, held.examples, deadline)
                trainer.restart(schedule := replace(schedule, steps=min(steps, schedule.steps)))
            notes = {"schedule": vars(schedule), "before": check().scores["perplexity"]}
        say(f"Training the language model on the texts: {schedule.steps:,} steps of {schedule.batch_size}.")
        course = Fitting(trainer, check, snapshots, notes).run(keeps_end=True)
    after = course.best_scores.get("perplexity", math.nan)
    has_gained = bool(after < notes["before"])
    verdict = "" if has_gained else ", so the earlier weights are kept"
    say(f"Its perplexity on the validation texts went from {notes['before']:,.1f} to {after:,.1f}{verdict}.")
    return has_gained


def _continuing(call: Call, examples: Examples) -> NextToken:
    texts = [text if len(text) < 3 else (" ".join(text),) for text in examples.texts]  # a context and its choices
    encoded = call.tokenizer.encode(texts, call.max_length)
    sequences = np.split(encoded.inputs["ids"], encoded.starts[1:])
    return NextToken(call.network, [[Lesson(Prompt(ids[:1]), ids[1:])] for ids in sequences if len(ids) > 1])
