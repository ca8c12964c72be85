"""Whole commands, from the start of the process, and the files that they read."""

import csv
import os
import subprocess
import sys
import tempfile
from typing import NamedTuple

from benchmarks.race import timed


class Done(NamedTuple):
    seconds: float
    peak_mb: float  # resident. Linux counts it from the caller's own, so a caller that reads it must stay small
    printed: str


def python(*arguments):
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:

        def run():
            process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=printed, stderr=errors)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            return process.returncode, usage.ru_maxrss

        seconds, (status, peak) = timed(run)
        printed.seek(0), errors.seek(0)
        if status:
            raise RuntimeError(f"python {' '.join(map(str, arguments))} failed:\n{errors.read()}")
        return Done(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), printed.read())


def polyseme(*arguments):
    return python("-m", "polyseme", *arguments)


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return path
