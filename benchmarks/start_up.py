"""Whole commands, from the start of the process."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.data import shared
from benchmarks.race import timed

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PIPELINE = f"from transformers import pipeline; pipeline('text-classification', {MODEL!r})('A joy.')"


def start_up(rounds):
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder) / "reviews.tsv"
        rows.write_bytes(b"\n".join(shared("nsmc/ratings_train_sample.txt").read_bytes().split(b"\n")[:10_001]))
        commands = {
            "polyseme --help": ["-m", "polyseme", "--help"],
            "polyseme inspect, 10,000 rows": ["-m", "polyseme", "inspect", rows],
            "polyseme predict, one text": ["-m", "polyseme", "predict", MODEL, "--input", "A joy."],
            "transformers' pipeline, one text": ["-c", PIPELINE],
        }
        seconds = [[_run(arguments) for arguments in commands.values()] for _ in range(1 + rounds)][1:]
    for name, times in zip(commands, zip(*seconds, strict=True), strict=True):
        print(f"  {name:36}{statistics.median(times):7.2f} s")


def _run(arguments):
    return timed(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))[0]
