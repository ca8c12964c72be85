import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from polyseme.data.examples import read_examples
from polyseme.tasks.baseline import baseline_predictions
from polyseme.tasks.classify import class_indices, class_scores


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=60))
def test_scores_equal_scikit_learns(pairs):
    true, predicted = np.array(pairs).T
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "accuracy": metrics.accuracy_score(true, predicted),
            "f1": metrics.f1_score(true, predicted, average="macro"),
            "mcc": metrics.matthews_corrcoef(true, predicted),
        }
    assert class_scores(true, predicted) == pytest.approx(expected)


def test_unknown_labels_get_indices_of_their_own():
    assert class_indices(["B", "x", "a ", "y", "X"], ["a", "b"]).tolist() == [1, 2, 0, 3, 2]


def test_the_baseline_is_a_strong_one(shared):
    train, test = (read_examples([shared / f"data/nsmc/ratings_{part}_sample.txt"], {}) for part in ("train", "test"))
    predicted = baseline_predictions(train.texts, np.array(train.labels, dtype=int), test.texts)
    assert np.mean(predicted == np.array(test.labels, dtype=int)) > 0.845
