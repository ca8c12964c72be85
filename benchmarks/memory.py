"""python -m benchmarks.memory [ROW...]: the peak resident memory of whole commands."""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import checkpoints, commands
from benchmarks.data import phrases
from benchmarks.tasks import sets
from polyseme.catalog.defaults import BY_TASK, ENGLISH, MULTILINGUAL

BATCH = 32
_STOCK = "import sys; from benchmarks.memory import stock; stock(*sys.argv[1:])"


def finetune(task, read, model, folder, given):
    """One epoch on each side, saving included. Ours also validates, and fits its baseline."""
    model, data = given.model or model, folder / "rows.jsonl"
    rows = read("train")
    rows = rows[:: len(rows) // (BATCH * given.steps)][: BATCH * given.steps]
    data.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    flags = "--model", model, "--task", task, "--epochs", 1, "--batch-size", BATCH, "--json"
    ours = commands.polyseme("finetune", data, "--out", folder / "ours", *flags)
    theirs = commands.python("-c", _STOCK, task, model, data, folder / "theirs")
    return (
        f"{model}: {ours.peak_mb:,.0f} MB in {json.loads(ours.printed)['steps']} steps, against stock transformers' "
        f"{theirs.peak_mb:,.0f} MB in {given.steps}: {ours.peak_mb / theirs.peak_mb:.0%}, target 50%"
    )


def stock(task, model, data, out):
    from benchmarks.tasks.peer import train

    rows = list(map(json.loads, Path(data).read_text(encoding="utf-8").splitlines()))
    train(task, model, rows, out, 5e-5, epochs=1, size=BATCH, tuned=False)


def level(verb, folder, given):
    model, peaks = checkpoints.MINILM if verb == "embed" else checkpoints.small_classifier(), []
    for count in given.counts:
        data, out = folder / f"{count}.csv", folder / f"{count}-out.{'npy' if verb == 'embed' else 'csv'}"
        commands.write_csv(data, [{"text": text} for text in phrases(count)])
        peaks.append(commands.polyseme(verb, model, data, "--out", out).peak_mb)
    figures = ", ".join(f"{peak:,.0f} MB for {count:,} rows" for peak, count in zip(peaks, given.counts, strict=True))
    return f"{figures}: {peaks[-1] / peaks[0]:.2f}x; the last output takes {out.stat().st_size / 2**20:,.0f} MB"


ROWS = {
    "finetune-bert": partial(finetune, "classify", sets.sst2, checkpoints.BERT),
    "finetune-english": partial(finetune, "classify", sets.sst2, ENGLISH),
    "finetune-korean": partial(finetune, "classify", sets.nsmc, MULTILINGUAL),
    "finetune-tag": partial(finetune, "tag", sets.wnut17, BY_TASK["tag"][0]),
    "predict": partial(level, "predict"),
    "embed": partial(level, "embed"),
}

if __name__ == "__main__":  # nothing here loads torch, since a command's peak starts from this process's
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--counts", nargs="+", type=int, default=[1000, 100_000], help="rows to predict or embed")
    parser.add_argument("--model", help="to fine-tune, in place of each row's own")
    given = parser.parse_args()
    if unknown := [row for row in given.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; --help lists them")
    for row in given.rows or ROWS:
        with tempfile.TemporaryDirectory() as name:
            print(f"{row}: {ROWS[row](Path(name), given)}", flush=True)
