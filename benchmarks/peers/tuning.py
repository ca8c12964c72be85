"""A peer's fastest way to do a job, found on a sample and remembered."""

import os
from functools import cache, partial
from itertools import product

import numpy as np

from benchmarks import store
from benchmarks.machine import threads
from benchmarks.race import timed

BATCH_TOKENS = {"cpu": (64, 2048), "cuda": (2048, 65536)}  # the range that is tried


def at_best(name, job, ways, sizes=None):
    """`ways` maps a setting to a function that loads the model and gives `call(texts, size)`."""
    ways = {setting: cache(load) for setting, load in ways.items()}
    setting, size = best(name, job, ways, sizes)
    return job.entry(partial(ways[setting](), size=size), _joined(setting, f"batch {size}"))


def best(name, job, ways, sizes=None):
    sizes = [1] if job.one_by_one else sorted({min(size, len(job.texts)) for size in sizes or _sizes(job)})
    sample = job if job.verb == "generate" else _middle(job, 8 if job.one_by_one else sizes[-1])

    def cost(choice):
        """The sample's texts are of nearly one length, so the padding that the whole job needs is counted in."""
        setting, size = choice
        run = partial(sample.run, partial(ways[setting](), size=size))
        return min(timed(run)[0] for _ in range(2)) * _padded_tokens(job, size) / _padded_tokens(sample, size)

    choices = list(product(ways, sizes))
    key = name, job.key, choices, job.device, threads(), os.environ.get("ONEDNN_MAX_CPU_ISA")
    return store.remembered("settings", key, lambda: min(choices, key=cost)) if choices[1:] else choices[0]


def in_streams(job, load, setting=""):
    """Two ways for `load(streams)`: all threads on one batch, and a batch for each thread."""
    counts = [1] if job.one_by_one or len(job.texts) == 1 else [1, threads()]
    return {_joined(setting, f"{count} streams" * (count > 1)): partial(load, count) for count in counts}


def _joined(*settings):
    return ", ".join(filter(None, settings))


def _sizes(job):
    least, most = np.divide(BATCH_TOKENS[job.device], job.lengths.mean())
    return [size for size in (2**power for power in range(14)) if least <= size <= max(most, 1)]


def _middle(job, count):
    first = max(0, (len(job.texts) - count) // 2)
    return job.part(np.argsort(job.lengths)[first : first + count])


def _padded_tokens(job, size):
    return np.repeat(np.sort(job.lengths)[::-1][::size], size)[: len(job.texts)].sum()
