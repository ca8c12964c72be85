"""How long a step takes, for sizing a schedule to a time limit."""

import time
from dataclasses import replace

import numpy as np

from polyseme.training.passes import tokens_in
from polyseme.training.trainer import Trainer

_TYPICAL_STEPS = 100


def step_seconds(trainer: Trainer, at_most: float, most_steps: int = 100) -> float:
    """Going by steps at a rate of 0, for about `at_most` seconds. Ranks agree, and the trainer is left at step 0."""
    schedule, ranks = trainer.schedule, trainer.ranks
    trainer.restart(replace(schedule, steps=1 + most_steps, lr=0.0, thaw=0, freeze=0.0))  # every layer is trained
    trainer.advance()  # compiles the kernels and touches the memory
    began, steps, tokens = time.monotonic(), 0, 0
    while steps < most_steps and (not steps or ranks.agreed(time.monotonic() - began < at_most)):
        trainer.advance()
        steps, tokens = steps + 1, tokens + trainer.tokens
    seconds = time.monotonic() - began
    trainer.restart(schedule)
    seconds *= _share_left_by_freezing(trainer)
    is_even = trainer.objective.endless or not tokens
    return ranks.agreed(seconds / steps if is_even else seconds / tokens * _typical_tokens(trainer))


def _share_left_by_freezing(trainer: Trainer) -> float:
    """Over the run. The backward pass, which a frozen layer skips, is two thirds of its work."""
    turns = [each.turn.stop for each in trainer.optimizer.weights.values() if each.is_hidden_matrix]
    return 1 / 3 + 2 / 3 * sum(turns) / len(turns) / trainer.schedule.steps if turns else 1.0


def _typical_tokens(trainer: Trainer) -> float:
    """In a step. Examples differ so much in length that the few timed steps may not be typical."""
    examples = np.concatenate([trainer.examples(step) for step in range(_TYPICAL_STEPS)])
    return sum(map(tokens_in, trainer.objective.batches(examples, trainer.batch_tokens))) / _TYPICAL_STEPS
