"""Polyseme at its default settings."""

import numpy as np

import polyseme.tasks.logistic  # noqa: F401  (imports are outside the timing on both sides)
from polyseme import finetune

PREDICTED = {
    "classify": lambda each: each.label,
    "multilabel": lambda each: (each.labels, each.scores),
    "regress": lambda each: each.score,
    "tag": lambda each: [(span.start, span.end, span.label) for span in each.spans],
    "answer": lambda each: each.text,
    "choose": lambda each: each.index,
    "seq2seq": lambda each: each.text,
}


def train(task, checkpoint, rows, out, _rate, **options):
    """Trains and saves a model, and returns the function that predicts with it."""
    model = finetune(rows, model=checkpoint, out=out, task=task, **options)

    def predict(test):
        if task == "lm":
            return model.evaluate(test)["perplexity"]
        if task == "embed":
            first, second = (model.embed([row[key] for row in test]) for key in ("sentence1", "sentence2"))
            return ((first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)).tolist()
        return [PREDICTED[task](each) for each in model.predict(test)]

    return predict
