import time

import numpy as np
import pytest
import torch

import polyseme
from polyseme.errors import DataError, ModelError, OptionError, OutputError
from polyseme.vectors import predicting
from polyseme.vectors.plan import Pace
from tests.support import run_python
from tests.vectors.topics import TOPICS, documents

FAMILIES = ["word2vec", "glove", "fasttext"]
REPEATED = """
import pathlib, sys, polyseme
from tests.vectors.topics import documents
for family in sys.argv[2:]:
    out = pathlib.Path(sys.argv[1]) / family
    polyseme.pretrain(documents(), family=family, out=out, epochs=2, threads=1, seed=3)
"""


@pytest.fixture
def train(tmp_path):
    return lambda corpus=None, **options: polyseme.pretrain(corpus or documents(), out=tmp_path / "out", **options)


@pytest.mark.parametrize(
    ("family", "objective"), [("word2vec", None), ("word2vec", "cbow"), ("glove", None), ("fasttext", "cbow")]
)
def test_words_end_near_their_own_kind(train, family, objective):
    model = train(family=family, objective=objective, width=20, epochs=10)
    for first, *others in TOPICS:
        assert {each.word for each in model.neighbors(first, top_k=5)} == set(others)


def test_the_report_and_the_card_survive_saving(train, tmp_path):
    model = train(family="word2vec", epochs=1.5, size="base", vocab_size=10)
    assert (model.report.words, model.report.width, model.report.corpus_tokens) == (10, 300, 3600)
    assert model.report.parameters == sum(each.numel() for each in model.module.parameters())
    model.save(tmp_path / "copy")
    assert polyseme.load(tmp_path / "copy").report == model.report
    assert "10 lower-case words" in (tmp_path / "copy" / "README.md").read_text()
    with pytest.raises(OutputError, match="--overwrite"):
        train(family="glove")


def test_one_thread_gives_the_same_vectors_in_another_process(train, tmp_path):
    run_python(REPEATED, tmp_path, *FAMILIES, PYTHONHASHSEED="7")
    threads = torch.get_num_threads()
    try:
        for family in FAMILIES:
            here = train(family=family, epochs=2, threads=1, seed=3, overwrite=True).embed(TOPICS[0])
            assert np.array_equal(here, polyseme.load(tmp_path / family).embed(TOPICS[0]))
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_dry_run_writes_nothing(train, family, tmp_path):
    forecast = train(family=family, dry_run=True)
    assert (forecast.words, forecast.epochs) == (24, 50)
    assert forecast.bytes_per_device < 1e6
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("family", ["word2vec", "glove"])
def test_minutes_end_a_long_run(train, family):
    began = time.monotonic()
    assert 0 < train(family=family, epochs=1e9, minutes=0.005).report.epochs < 1e9
    assert time.monotonic() - began < 30


@pytest.mark.parametrize("family", ["word2vec", "glove"])
def test_an_interruption_leaves_nothing(train, family, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Pace, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(family=family)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "word2vec", "jamo": True}, "--jamo has no meaning"),
        ({"family": "glove", "objective": "cbow"}, "--objective has no meaning"),
        ({"family": "GloVe", "batch_size": 2}, "--batch-size has no meaning"),
        ({"family": "glove", "valid": ["a b"]}, "--valid has no meaning"),
        ({"family": "glove", "precision": "bf16"}, "--precision bf16"),
        ({"family": "fasttext", "objective": "mlm"}, "skip-gram or cbow"),
        ({"family": "fasttext", "size": "huge"}, "tiny, base"),
    ],
)
def test_options_with_no_meaning_are_refused(train, options, message):
    with pytest.raises(OptionError, match=message):
        train(**options)


def test_torchrun_and_a_missing_gensim_are_refused_before_the_corpus_is_read(train, monkeypatch):
    monkeypatch.setattr(predicting, "find_spec", lambda name: None)
    with pytest.raises(OptionError, match="conda-forge gensim"):
        train("missing.txt", family="fasttext")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(OptionError, match="without torchrun"):
        train("missing.txt", family="glove")


def test_a_corpus_with_nothing_to_learn_is_refused(train):
    with pytest.raises(DataError, match=r"occur 5 times or more.*--min-count 2"):
        train(["a b a b c"], family="glove")
    with pytest.raises(DataError, match="no word has a context"):
        train(["a", "b"] * 5, family="glove")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_least_corpus_gives_finite_vectors(train, family):
    assert np.isfinite(train(["a b"], family=family, min_count=1).embed(["a"])).all()


def test_a_run_that_diverges_saves_nothing(train, tmp_path):
    with pytest.raises(ModelError, match="lower --lr"):
        train(family="glove", lr=1e30, epochs=2)
    assert not list(tmp_path.iterdir())
