"""A transformers user's script, from the start of its process: it reads a file, trains for three epochs and saves.

It takes only a sample of the steps, and prints the seconds that the others would add.
"""

import json
import sys
from pathlib import Path

from benchmarks.race import timed
from benchmarks.tasks.peer import Training

SETTINGS = {"size": 32, "warm_up": 0.1}


def main(task, checkpoint, data, out, kind, rate, sample):
    rows, tuned = list(map(json.loads, Path(data).read_text(encoding="utf-8").splitlines())), kind == "tuned"
    training = Training(task, checkpoint, rows, float(rate), tuned=tuned, grouped=tuned, **SETTINGS)
    batches, count = training.batches, int(sample)
    # Evenly by length, or a few long batches would decide the estimate.
    by_length = sorted(batches, key=lambda batch: max(len(str(row)) for row in batch))
    chosen = [by_length[(2 * at + 1) * len(by_length) // (2 * count)] for at in range(count)]
    for _ in range(2):  # the first pass also makes a routine for each shape and touches the memory, as a run does once
        seconds, _ = timed(lambda: list(map(training.step, chosen)))
    training.job.save(out)
    print(seconds * (len(by_length) / count - 2))


if __name__ == "__main__":
    main(*sys.argv[1:])
