"""python -m benchmarks.finetuning [SET...]: `polyseme finetune` with no flags, beside three epochs of transformers."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import commands, machine
from benchmarks.finetuning.scores import our_score, their_score
from benchmarks.finetuning.sets import SETS
from benchmarks.race import apart


def seconds(name, steps):
    """Of whole commands. transformers' are extrapolated."""
    chosen = SETS[name]
    with TemporaryDirectory() as folder:
        data, out = Path(folder) / "train.jsonl", Path(folder) / "model"
        data.write_text("".join(json.dumps(row) + "\n" for row in chosen.read("train")), encoding="utf-8")

        def theirs(kind):
            job = chosen.task, chosen.checkpoint, data, Path(folder) / kind, kind, chosen.rates[1], steps[kind]
            done = commands.python("-m", "benchmarks.finetuning.peer", *job)
            return done.seconds + float(done.printed)

        tuned, ours, stock = theirs("tuned"), commands.polyseme("finetune", data, "--out", out).seconds, theirs("stock")
        score = apart(our_score, name, out)
    ratios = f"tuned {tuned:.0f} s, {tuned / ours:.2f}x; stock {stock:.0f} s, {stock / ours:.2f}x"
    print(f"{name:8}Polyseme scores {score:.1f} in {ours:.0f} s; {ratios}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"{', '.join(SETS)}; all by default")
    parser.add_argument("--steps", type=int, default=30, help="that tuned transformers is timed on")
    parser.add_argument("--stock-steps", type=int, default=30)
    parser.add_argument("--peer-scores", action="store_true", help="time nothing: train tuned transformers in full")
    given = parser.parse_args()
    machine.share_threads()
    print(machine.description(), flush=True)
    for name in given.sets or SETS:
        for rate in SETS[name].rates if given.peer_scores else ():
            print(f"{name:8}transformers scores {apart(their_score, name, rate):.1f} at {rate}", flush=True)
        if not given.peer_scores:
            seconds(name, {"tuned": given.steps, "stock": given.stock_steps})
