import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from polyseme.data.examples import read_examples
from polyseme.tasks.baseline import baseline_results, baseline_scores
from polyseme.tasks.logistic import logistic_weights, with_intercept
from polyseme.text.tf_idf import tf_idf
from tests.support import assert_close, reviews

TEXTS = [row["text"] for row in reviews(60)] + ["", "A  new\n\nWORD 😀"]


def test_the_baseline_is_as_strong_as_published(shared):
    training, test = (
        read_examples([shared / f"data/nsmc/ratings_{part}_sample.txt"], {}) for part in ("train", "test")
    )
    assert baseline_scores(training, test)["accuracy"] > 0.845


def test_the_features_are_scikit_learns():
    reference = TfidfVectorizer(analyzer="char", ngram_range=(1, 4), sublinear_tf=True)
    spaced = [f" {text} " for text in TEXTS]
    expected, found = reference.fit(spaced[:50]).transform(spaced), tf_idf(TEXTS, 50, 10**6)
    assert found.shape == expected.shape
    assert_close((found @ found.T).toarray(), (expected @ expected.T).toarray())  # the columns' order is free


def test_the_most_frequent_features_are_kept():
    assert tf_idf(["aaa", "b", "ccccc"], 2, 2).count_nonzero(axis=1).tolist() == [2, 1, 1]  # a and the space


@pytest.mark.parametrize("weight", [1, 50])
def test_the_weights_are_scikit_learns(weight):
    rows, given = tf_idf(TEXTS, 62, 10**6), np.array([[word in text for word in ("good", "영화")] for text in TEXTS])
    found = logistic_weights(with_intercept([rows]), given, np.where(given, 10.0 * weight, 10.0))
    for ours, targets in zip(found.T, given.T, strict=True):
        reference = LogisticRegression(alpha=0.1, fit_intercept=False, class_weight={True: weight}, tol=1e-8)
        with_ones = np.column_stack([rows.toarray(), np.ones(len(TEXTS))])  # so that the intercept is penalised too
        assert_close(ours, reference.fit(with_ones, targets).coef_[0], 0.02)


@pytest.mark.parametrize("words", [["good", "bad"], ["good", "bad", "영화"]])
def test_pairs_and_any_number_of_classes(words):
    rows = [{"premise": "a", "hypothesis": word, "label": word} for word in words * 3]
    found = baseline_results(read_examples([rows], {}), [("", word) for word in words])
    assert [each.label for each in found] == words
