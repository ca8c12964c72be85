"""Tuned transformers as a whole command, from a CSV file to a file. It prints the seconds that followed loading."""

import csv
import sys
from pathlib import Path

import numpy as np

from benchmarks.commands import write_csv
from benchmarks.job import Job
from benchmarks.peers.transformers import caller
from benchmarks.race import timed


def main(verb, model, data, out, precision, size):
    with Path(data).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    job = Job(verb, model, [row["text"] for row in rows], labels={row["text"]: row.get("label") for row in rows})
    call = caller(job, precision)

    def work():
        results = call(job.texts, int(size))
        if verb == "embed":
            np.save(out, results)
        elif verb != "evaluate":
            write_csv(Path(out), [row | {"result": result} for row, result in zip(rows, results, strict=True)])

    print(timed(work)[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
