"""Whole commands, from the start of the process."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.checkpoints import SENTIMENT
from benchmarks.commands import python
from benchmarks.data import shared

PIPELINE = f"from transformers import pipeline; pipeline('text-classification', {SENTIMENT!r})('A joy.')"


def start_up(given):
    if given.prepare:
        return []
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder) / "reviews.tsv"
        rows.write_bytes(b"\n".join(shared("nsmc/ratings_train_sample.txt").read_bytes().split(b"\n")[:10_001]))
        commands = {
            "polyseme --help": ["-m", "polyseme", "--help"],
            "polyseme inspect, 10,000 rows": ["-m", "polyseme", "inspect", rows],
            "polyseme predict, one text": ["-m", "polyseme", "predict", SENTIMENT, "--input", "A joy."],
            "transformers' pipeline, one text": ["-c", PIPELINE],
        }
        rounds = [[python(*each).seconds for each in commands.values()] for _ in range(1 + given.rounds)][1:]
    *_, ours, theirs = medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(commands, medians, strict=True):
        print(f"  {name:36}{seconds:7.2f} s")
    print(f"  predict against the pipeline: {theirs / ours:.2f}x, target 2x")
    return []
