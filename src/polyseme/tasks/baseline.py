"""The score to beat: TF-IDF on character 1- to 4-grams under logistic regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.data.examples import Examples, Text
from polyseme.metrics import assess, class_indices
from polyseme.packing import Ints
from polyseme.reports.terminal import say
from polyseme.results import Labelling, Prediction
from polyseme.tasks.multilabel import present

COST = 10.0  # of the loss, against half the squared weights
# Bounds on its time and memory.
MOST_TRAINING_CHARACTERS = 5_000_000
MOST_CHARACTERS_PER_TEXT = 10_000
MOST_WEIGHTS = 30_000_000
MOST_TARGETS = 20_000_000  # rows times labels
MOST_LABELS = 1000  # with more, those bounds leave too little to learn from


def baseline_scores(training: Examples, validation: Examples) -> dict[str, float]:
    """Empty for a task that it cannot do."""
    if training.task not in ("classify", "multilabel"):
        return {}
    if len(training.label_names()) > MOST_LABELS:
        say(f"There is no TF-IDF baseline for over {MOST_LABELS:,} labels.")
        return {}
    say("Fitting a TF-IDF baseline.")
    return assess(validation, baseline_results(training, validation.texts), training.label_names()).scores()


def baseline_results(training: Examples, texts: Sequence[Text]) -> list[Prediction] | list[Labelling]:
    labels = training.label_names()
    if training.task == "classify":
        classes = _predictions(training.texts, class_indices(training.labels, labels), texts, len(labels))
        return [
            Prediction(labels[each], 1.0, {labels[each]: 1.0}, text) for each, text in zip(classes, texts, strict=True)
        ]
    table = _predictions(training.texts, present(training, labels), texts, len(labels))
    given = [[labels[place] for place in np.flatnonzero(row)] for row in table]
    return [Labelling(each, dict.fromkeys(each, 1.0), text) for each, text in zip(given, texts, strict=True)]


def _predictions(texts: Sequence[Text], targets: NDArray[Any], new_texts: Sequence[Text], labels: int) -> Ints:
    """`targets` are classes, or a 0/1 column for each label."""
    from polyseme.tasks.logistic import logistic_weights, with_intercept  # these two import SciPy
    from polyseme.text.tf_idf import tf_idf

    order = np.random.default_rng(0).permutation(len(texts))
    sizes = np.array([min(sum(map(len, text)), MOST_CHARACTERS_PER_TEXT) for text in texts])
    rows = order[np.cumsum(sizes[order]) <= MOST_TRAINING_CHARACTERS][: MOST_TARGETS // labels]
    every, targets = [*(texts[row] for row in rows), *new_texts], targets[rows]
    sides = ([text[side][:MOST_CHARACTERS_PER_TEXT] for text in every] for side in range(len(texts[0])))
    features = with_intercept([tf_idf(side, len(rows), MOST_WEIGHTS // labels) for side in sides])
    known, new = features[: len(rows)], features[len(rows) :]
    if targets.ndim == 2:  # balanced, or a rare label would never reach a half
        given = targets.sum(0)
        costs = COST * len(rows) / (2 * np.where(targets, given, len(rows) - given))
        return np.asarray(new @ logistic_weights(known, targets == 1, costs) > 0, np.int64)
    classes = np.unique(targets)
    is_binary = len(classes) == 2  # then one column serves
    is_given = targets[:, None] == classes[int(is_binary) :]
    scores = new @ logistic_weights(known, is_given, np.full(is_given.shape, COST))
    return np.asarray(classes[(scores[:, 0] > 0).astype(np.int64) if is_binary else scores.argmax(1)])
