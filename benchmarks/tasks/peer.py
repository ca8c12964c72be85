"""transformers with its Trainer's defaults: AdamW, linear decay, clipping at 1, and shuffled batches."""

import math
import random

import torch
from transformers import get_linear_schedule_with_warmup, set_seed

from benchmarks.tasks.peer_tasks import TASKS

BATCH = 16
GROUP = 50  # batches that transformers' length-grouped sampler sorts together


class Training:
    """`tuned` is bf16 where that is native, and fused AdamW."""

    def __init__(self, task, checkpoint, rows, rate, epochs=3, size=BATCH, tuned=True, grouped=False, warm_up=0.0):
        set_seed(0)
        self.job, self.size = TASKS[task](checkpoint, rows), size
        self.bf16 = tuned and torch.cpu._is_avx512_bf16_supported()
        self.network, examples = self.job.network.train(), self.job.examples(rows)
        lengths = self.job.lengths(rows) if grouped else None
        self.batches = [[examples[at] for at in batch] for _ in range(epochs) for batch in self._epoch(rows, lengths)]
        self.optimizer = torch.optim.AdamW(self.network.parameters(), lr=rate, weight_decay=0.0, fused=tuned)
        steps = len(self.batches)
        self.decay = get_linear_schedule_with_warmup(self.optimizer, math.ceil(warm_up * steps), steps)

    def step(self, batch):
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            loss = self.job.loss(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self.optimizer.step()
        self.decay.step()
        self.optimizer.zero_grad()

    def predict(self, test):
        self.network.eval()
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            return self.job.gathered([each for batch in _cut(test, self.size) for each in self.job.predict(batch)])

    def _epoch(self, rows, lengths):
        order = random.sample(range(len(rows)), len(rows))
        if not lengths:
            return _cut(order, self.size)
        order = [at for group in _cut(order, GROUP * self.size) for at in sorted(group, key=lengths.__getitem__)]
        batches = _cut(order, self.size)
        return random.sample(batches, len(batches))


def train(task, checkpoint, rows, out, rate, **options):
    """Trains and saves a model, and returns the function that predicts with it."""
    training = Training(task, checkpoint, rows, rate, **options)
    for batch in training.batches:
        training.step(batch)
    training.job.save(str(out))
    return training.predict


def _cut(items, size):
    return [items[at : at + size] for at in range(0, len(items), size)]
