"""Contenders in alternation, each in a process of its own."""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache


@dataclass
class Entry:
    """What a contender's set-up returns, once it is warm."""

    run: Callable[[], object]  # one round of the work; returns what quality is judged by
    tokens: int  # real ones, per round
    setting: str = ""


@dataclass
class Outcome:
    tokens_per_second: float
    seconds: float  # per round
    setting: str
    output: object


_held = {}  # in a contender's process: its entry


def race(contenders, rounds, reuse=False, pause=0.3):
    """`contenders` maps a name to a picklable function that returns an Entry. Gives each one's median.

    With `reuse`, a name keeps its process, and so its imports, from one race to the next.
    """
    with ExitStack() as stack:
        lanes = {name: kept_process(name) if reuse else stack.enter_context(_process()) for name in contenders}
        # One set-up at a time, since some time themselves.
        entries = {name: lanes[name].submit(_enter, set_up).result() for name, set_up in contenders.items()}
        results = {name: [] for name in lanes}
        for _ in range(rounds):
            for name, lane in lanes.items():
                time.sleep(pause)  # until the last contender's threads stop spinning
                results[name].append(lane.submit(_round).result())
        for lane in lanes.values():
            lane.submit(_leave).result()
    outcomes = {}
    for name, (tokens, setting) in entries.items():
        times, outputs = zip(*results[name], strict=True)
        seconds = statistics.median(times)
        outcomes[name] = Outcome(tokens / seconds, seconds, setting, outputs[-1])
    return outcomes


def apart(function, *arguments, **options):
    """Calls it in a new process."""
    with _process() as process:
        return process.submit(function, *arguments, **options).result()


@cache
def kept_process(name):
    return _process()


def timed(function):
    _wait_for_gpu()
    began = time.perf_counter()
    output = function()
    _wait_for_gpu()
    return time.perf_counter() - began, output


def _wait_for_gpu():
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _enter(set_up):
    entry = _held["entry"] = set_up()
    return entry.tokens, entry.setting


def _round():
    return timed(_held["entry"].run)


def _leave():
    _held.clear()
