"""Each trains and saves a model, and gives its `predict`, the seconds that a cap spared, and a note."""

import math
import re
from collections import Counter
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.machine import threads
from benchmarks.race import timed

MOST_PAIRED_ROWS = 8000  # SetFit lists every pair before it draws any: 24 bytes each, even under its cap


class Run(NamedTuple):
    accuracy: float
    seconds: float
    uncapped_seconds: float | None  # extrapolated, where training was cut short
    note: str


def contest(contender, checkpoint, training, test, seed, most_steps):
    library, train = CONTENDERS[contender]
    module = import_module(library)
    with TemporaryDirectory() as name:
        seconds, (predict, undone, note) = timed(
            lambda: train(module, checkpoint, training, Path(name), seed, most_steps)
        )
        predicted = predict([row["text"] for row in test])
    right = sum(label == row["label"] for label, row in zip(predicted, test, strict=True))
    return Run(right / len(test), seconds, seconds + undone if undone else None, note)


def _polyseme(ours, checkpoint, rows, folder, seed, _most_steps):
    return ours.train("classify", checkpoint, rows, folder / "model", None, seed=seed), 0, ""


def _setfit(setfit, checkpoint, rows, folder, seed, most_steps):
    """Its defaults, but for `max_steps` where they would take more, and no logs or snapshots."""
    texts, labels = ([row[key] for row in rows] for key in ("text", "label"))
    quiet = {"report_to": "none", "show_progress_bar": False, "logging_strategy": "no", "save_strategy": "no"}
    arguments = setfit.TrainingArguments(output_dir=str(folder / "run"), seed=seed, **quiet)
    steps = math.ceil(_default_pairs(labels) / arguments.embedding_batch_size)
    if steps > most_steps:
        arguments.max_steps = most_steps
    model = setfit.SetFitModel.from_pretrained(checkpoint, device="cpu")
    trainer = setfit.Trainer(model, arguments)
    trainer.st_trainer.pop_callback(import_module("transformers").PrinterCallback)
    trainer.train_embeddings(texts[:MOST_PAIRED_ROWS], labels[:MOST_PAIRED_ROWS])
    trainer.train_classifier(texts, labels)
    model.save_pretrained(folder / "model")
    state = trainer.st_trainer.state
    note = f"capped at {state.global_step:,} of {steps:,} steps" if steps > most_steps else f"{state.global_step} steps"
    note += f", with pairs from {MOST_PAIRED_ROWS:,} rows" * (len(rows) > MOST_PAIRED_ROWS)
    undone = state.log_history[-1]["train_runtime"] * (steps / state.global_step - 1) if steps > most_steps else 0
    return model.predict, undone, note


def _default_pairs(labels):
    """Every pair, a row with itself too, and the rarer kind repeated until like and unlike ones are level."""
    like = sum(math.comb(count + 1, 2) for count in Counter(labels).values())
    return 2 * max(like, math.comb(len(labels) + 1, 2) - like)


def _fasttext(fasttext, _checkpoint, rows, folder, seed, _most_steps):
    """Its tutorial's settings, which do far better than its defaults; and parts of words, where they are not ASCII."""
    (file := folder / "rows.txt").write_text(
        "".join(f"__label__{row['label']} {_words(row['text'])}\n" for row in rows), encoding="utf-8"
    )
    options = {"epoch": 25, "lr": 1.0, "wordNgrams": 2, "bucket": 200_000, "dim": 50}
    if sum(not row["text"].isascii() for row in rows) > len(rows) / 2:
        options |= {"minn": 1, "maxn": 4}
    model = fasttext.train_supervised(str(file), seed=seed, thread=threads(), verbose=0, **options)
    model.save_model(str(folder / "model.bin"))

    def predict(texts):
        return [each[0].removeprefix("__label__") for each in model.predict(list(map(_words, texts)))[0]]

    return predict, 0, ""


def _words(text):
    return " ".join(re.findall(r"\w+|\S", text.lower()))


CONTENDERS = {
    "polyseme": ("benchmarks.tasks.ours", _polyseme),
    "setfit": ("setfit", _setfit),
    "fasttext": ("fasttext", _fasttext),
}
