import pickle
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

import polyseme
from polyseme.sklearn import TextClassifier
from tests.support import reviews

TEXTS = [row["text"] for row in reviews(60)]
IS_GOOD = np.arange(60) % 2
FEW = TEXTS[:8]


@pytest.fixture(autouse=True)
def leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield
    assert [path for path in tmp_path.iterdir() if not path.name.startswith(("torchinductor", "joblib"))] == []


@pytest.fixture
def learner(encoder):
    return TextClassifier(model=str(encoder), lr=5e-3, epochs=8, batch_size=8, precision="fp32")


@pytest.fixture
def hasty(learner):
    return learner.set_params(epochs=1, batch_size=32)


@pytest.mark.parametrize(
    ("pair", "wrap"),
    [
        ((10, 2), list),  # as text, they sort the other way
        (("item 10", "item 2"), pd.Series),  # and these do in Polyseme's order
        ((True, False), lambda labels: pd.Series(labels, dtype="boolean")),
        (("spam", "SPAM"), np.array),
        (("", "a,b"), pd.Categorical),
    ],
)
def test_labels_come_back_in_their_own_type_and_columns(learner, pair, wrap):
    labels = [pair[at] for at in IS_GOOD]
    predicted, scores = learner.fit(TEXTS, wrap(labels)).predict(TEXTS), learner.predict_proba(TEXTS)
    assert learner.classes_.tolist() == sorted(pair)
    assert {type(label) for label in predicted.tolist()} == {type(pair[0])}
    assert np.mean(predicted == labels) > 0.9
    assert scores[IS_GOOD == 1, sorted(pair).index(pair[1])].mean() > 0.8
    assert np.allclose(scores.sum(1), 1)


def test_every_form_of_x_gives_the_same(hasty):
    expected = hasty.fit(pd.DataFrame({"label": TEXTS}), IS_GOOD).predict_proba(FEW)
    series = pd.Series(FEW, index=range(8, 0, -1))
    for form in np.array(FEW), np.array(FEW)[:, None], series, series.to_frame("id"), pl.Series(FEW), tuple(FEW):
        assert np.array_equal(hasty.predict_proba(form), expected)
    assert np.array_equal(hasty.predict_proba(pd.Series(["good", None])), hasty.predict_proba(["good", ""]))


def test_two_columns_are_a_pair(learner):
    frame = pd.DataFrame({"first": "the film", "second": TEXTS})
    assert learner.fit(frame, IS_GOOD).score(frame, IS_GOOD) > 0.9
    assert learner.model_.predict([("the film", TEXTS[1])])[0].scores["1"] == pytest.approx(
        learner.predict_proba(frame[1:2])[0, 1]
    )
    with pytest.raises(ValueError, match="same order"):
        learner.predict(frame[["second", "first"]])
    with pytest.warns(UserWarning, match="feature names"), pytest.raises(ValueError, match="expecting 2"):
        learner.predict(TEXTS)


def test_an_earlier_models_other_labels_get_no_column(classifier):
    labels = np.array(["NEGATIVE", "glad"])[IS_GOOD]
    fitted = TextClassifier(model=str(classifier), epochs=1).fit(TEXTS, labels)
    assert len(fitted.model_.labels) == 3
    [result] = fitted.model_.predict(TEXTS[:1])
    expected = np.array([result.scores["negative"], result.scores["glad"]])
    assert np.allclose(fitted.predict_proba(TEXTS[:1])[0], expected / expected.sum())


def test_clone_and_pickle(hasty):
    hasty.fit(TEXTS, IS_GOOD)
    twin = pickle.loads(pickle.dumps(clone(hasty)))
    assert is_classifier(twin) and twin.get_params() == hasty.get_params() and "epochs=1" in repr(twin)
    with pytest.raises(NotFittedError):
        twin.predict(FEW)
    assert np.array_equal(twin.fit(TEXTS, IS_GOOD).predict_proba(FEW), hasty.predict_proba(FEW))
    twice = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(hasty))))
    assert np.allclose(twice.predict_proba(FEW), hasty.predict_proba(FEW), atol=1e-6)
    assert "batch_size" in twice._repr_html_()


def test_a_grid_search_finds_the_rate_that_learns(learner):
    grid = {"textclassifier__lr": [1e-9, 5e-3]}
    search = GridSearchCV(make_pipeline(learner), grid, cv=2, scoring="roc_auc", error_score="raise")
    assert search.fit(TEXTS, IS_GOOD).best_params_ == {"textclassifier__lr": 5e-3}
    assert search.score(TEXTS, IS_GOOD) > 0.9


def test_threads_and_processes_give_the_scores_of_one(hasty):
    scoring = {"cv": 2, "scoring": "neg_log_loss", "error_score": "raise"}
    alone = cross_val_score(hasty, TEXTS, IS_GOOD, **scoring)
    with parallel_config("threading"):
        assert np.allclose(cross_val_score(hasty, TEXTS, IS_GOOD, n_jobs=2, **scoring), alone, atol=1e-4)
    with parallel_config("loky", idle_worker_timeout=1):
        apart = cross_validate(hasty, TEXTS, IS_GOOD, n_jobs=2, return_estimator=True, **scoring)
    assert np.allclose(apart["test_score"], alone, atol=1e-4)
    assert apart["estimator"][0].predict(FEW).shape == (8,)


@pytest.mark.parametrize(
    ("options", "x", "y", "message"),
    [
        ({}, "reviews.csv", [0], "list of texts"),
        ({}, [], [], "list of texts"),
        ({}, [["a", "b", "c"]] * 2, [0, 1], "one or two columns"),
        ({}, reviews(2), [0, 1], "list of texts"),
        ({}, FEW, [0, 1], "8 rows and y has 2"),
        ({}, FEW[:3], pd.Series(["a", None, "b"]), "missing"),
        ({}, FEW, [1] * 8, "only one class"),
        ({"task": "regress"}, FEW, IS_GOOD[:8], "no 'task'"),
        ({"lr": -1}, FEW, IS_GOOD[:8], "above 0"),
        ({"epoch": 1}, FEW, IS_GOOD[:8], "Did you mean 'epochs'"),
    ],
)
def test_mistakes(hasty, options, x, y, message):
    with pytest.raises(polyseme.Error, match=message):
        hasty.set_params(**options).fit(x, y)


def test_without_its_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "polyseme.sklearn")
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(polyseme.Error, match='pip install "scikit-learn'):
        __import__("polyseme.sklearn")
