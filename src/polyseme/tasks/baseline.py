"""The score to beat: TF-IDF on character 1- to 4-grams under logistic regression."""

import warnings
from collections.abc import Sequence

import numpy as np

from polyseme.data.examples import Text
from polyseme.packing import Ints
from polyseme.text.script import clean

# Bounds on its time and memory.
MOST_TRAINING_CHARACTERS = 5_000_000
MOST_CHARACTERS_PER_TEXT = 10_000
MOST_WEIGHTS = 30_000_000


def baseline_predictions(texts: Sequence[Text], classes: Ints, new_texts: Sequence[Text]) -> Ints:
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    order = np.random.default_rng(0).permutation(len(texts))
    sizes = np.array([min(sum(map(len, texts[row])), MOST_CHARACTERS_PER_TEXT) for row in order])
    rows = order[np.cumsum(sizes) <= MOST_TRAINING_CHARACTERS]
    known, new = [], []
    for side in range(len(texts[0])):
        vectorizer = TfidfVectorizer(
            analyzer="char",
            ngram_range=(1, 4),
            preprocessor=lambda text: f" {clean(text[:MOST_CHARACTERS_PER_TEXT]).lower()} ",
            sublinear_tf=True,
            max_features=MOST_WEIGHTS // (classes.max() + 1),
        )
        known.append(vectorizer.fit_transform(texts[row][side] for row in rows))
        new.append(vectorizer.transform(text[side] for text in new_texts))
    # The dual form takes seconds where L-BFGS takes minutes: there are far more n-grams than rows.
    classifier = OneVsRestClassifier(LogisticRegression(C=10, solver="liblinear", dual=True, tol=1e-2, random_state=0))
    with warnings.catch_warnings(action="ignore"):  # about rare classes, of which the user can do nothing here
        return np.asarray(classifier.fit(hstack(known), classes[rows]).predict(hstack(new)), dtype=np.int64)
