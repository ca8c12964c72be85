"""python -m benchmarks.few_labels: accuracy, and seconds to train and save, by the rows in each class."""

import argparse
import random
from itertools import product
from statistics import mean

from benchmarks import machine
from benchmarks.data import labelled
from benchmarks.few_labels.contenders import CONTENDERS, contest
from benchmarks.race import apart
from polyseme.catalog.defaults import ENGLISH, MULTILINGUAL

SETS = {"sst2": ENGLISH, "trec": ENGLISH, "nsmc": MULTILINGUAL}  # with the checkpoint that `finetune` picks
HEADER = "| Set | Rows per class | Contender | Accuracy | Each seed's | Seconds | × Polyseme's | Note |\n" + "|---" * 8


def read(name, part, seed):
    """Shuffled, with TREC's six coarse classes."""
    rows = [row | {"label": row["label"].split(":")[0]} for row in labelled(name, part) if row["text"].strip()]
    return random.Random(seed).sample(rows, len(rows))


def few(rows, size):
    if size == "all":
        return rows
    labels = sorted({row["label"] for row in rows})
    return [each for label in labels for each in [row for row in rows if row["label"] == label][: int(size)]]


def measure(name, size, given):
    runs, test = {contender: [] for contender in given.only}, read(name, "test", 0)[: given.test_rows]
    for seed, contender in product(given.seeds, runs):
        job = given.model or SETS[name], few(read(name, "train", seed), size), test, seed, given.setfit_steps
        runs[contender].append(apart(contest, contender, *job))
    seconds = {contender: mean(run.seconds for run in own) for contender, own in runs.items()}
    for contender, own in runs.items():
        note, scores = own[0].note, [run.accuracy for run in own]
        if own[0].uncapped_seconds:
            note += f"; all would take {mean(run.uncapped_seconds for run in own):,.0f} s (extrapolated)"
        ratio = f"{seconds[contender] / seconds['polyseme']:.2f}" if "polyseme" in seconds else ""
        cells = f"{mean(scores):.3f}", " ".join(f"{each:.3f}" for each in scores), f"{seconds[contender]:.1f}", ratio
        print(f"| {' | '.join([name, size, contender, *cells, note])} |", flush=True)


def _size(text):
    return text if text == "all" else str(int(text))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=[*SETS])
    parser.add_argument("--sizes", nargs="+", type=_size, default=["8", "64", "all"], help="rows per class, or all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="each draws its own rows")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=[*CONTENDERS])
    parser.add_argument("--setfit-steps", type=int, default=600, help="its max_steps, where it would take more")
    parser.add_argument("--test-rows", type=int, default=2000)
    parser.add_argument("--model", help="in place of the default checkpoint")
    given = parser.parse_args()
    machine.share_threads()
    print(f"{machine.description()}\n\n{HEADER}|", flush=True)
    for size, name in product(given.sizes, given.sets):
        measure(name, size, given)
