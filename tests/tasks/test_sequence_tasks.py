"""Multilabel, regress, choose and embed from rows to a saved folder, and what classify adds: all on tiny models."""

import random

import numpy as np
import pytest
import torch
import transformers
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

import polyseme
from polyseme.tasks.calibration import temperature, thresholds
from tests.support import BAD, FILLER, GOOD, assert_close, reviews, tiny_model


@pytest.fixture
def finetune(encoder, tmp_path):
    usual = {"model": encoder, "out": tmp_path / "out", "lr": 5e-3, "epochs": 10, "precision": "fp32"}
    return lambda *data, **options: polyseme.finetune(*data, **usual | options)


def phrases(count, seed=0):
    chance = random.Random(seed)
    return [" ".join(chance.choices(FILLER[:8], k=chance.randint(2, 6))) for _ in range(count)]


def their_logits(folder, text, kind="AutoModelForSequenceClassification"):
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(*text, return_tensors="pt")
    return getattr(transformers, kind).from_pretrained(folder)(**inputs).logits[0].detach()


def test_multilabel(finetune, tmp_path):
    words = ["good", "bad", "영화"]
    kept = [[word for place, word in enumerate(words) if row >> place & 1] for row in range(200)]
    rows = [
        {"text": " ".join([text, *labels]), "labels": labels} for text, labels in zip(phrases(200), kept, strict=True)
    ]
    assert finetune(rows, epochs=15).report.baseline["micro_f1"] > 0.9
    model = polyseme.load(tmp_path / "out", precision="fp32")
    both, neither = model.predict(["the 영화 was good", "the plot"])
    assert (model.task, sorted(both.labels), neither.labels) == ("multilabel", ["good", "영화"], [])
    assert len(model.description.settings["thresholds"]) == 3
    assert_close(list(both.scores.values()), their_logits(tmp_path / "out", both.input).sigmoid())


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_regress_in_the_datas_own_units(finetune, tmp_path, family):
    rows = [{"text": row["text"], "price": 50_000.5 + 900 * (at % 2) + at} for at, row in enumerate(reviews(200))]
    tiny_model(tmp_path / "start", family, noise=0.02)
    finetune(rows, model=tmp_path / "start", label="price")
    model = polyseme.load(tmp_path / "out", precision="fp32")
    assert model.evaluate(rows)["rmse"] < 200
    [estimate], offset = model.predict(["good film"]), model.description.settings.get("offset", 0)
    assert (offset == 0) == (family == "bert")  # GPT-2's head has no bias to take it in
    if not offset:
        assert estimate.score == pytest.approx(their_logits(tmp_path / "out", estimate.input).item(), rel=1e-5)
    again = finetune(rows, model=tmp_path / "out", out=tmp_path / "next", label="price", lr=1e-9, epochs=0.1)
    assert again.predict(["good film"])[0].score == pytest.approx(estimate.score, rel=1e-5)


@pytest.mark.parametrize("family", ["bert", "gpt2", "bart"])
def test_choose_among_any_number(finetune, tmp_path, family):
    chance, rows = random.Random(0), []
    for text in phrases(150):
        choices = chance.sample(BAD, chance.randint(1, 3))
        choices.insert(place := chance.randint(0, len(choices)), chance.choice(GOOD))
        rows.append({"context": text, "choices": choices, "label": place})
    tiny_model(tmp_path / "start", family, noise=0.02)
    finetune(rows, model=tmp_path / "start", epochs=4)
    [choice] = polyseme.load(tmp_path / "out").predict([("the film", "bad", "poor", "great")])
    assert (choice.index, choice.text, len(choice.scores)) == (2, "great", 3)
    assert sum(choice.scores) == pytest.approx(1)


@pytest.mark.parametrize("scored", [True, False])
def test_embed_is_the_same_in_sentence_transformers(finetune, tmp_path, scored):
    from sentence_transformers import SentenceTransformer

    words, rows = list(zip(GOOD, BAD, strict=True)), []
    for at, (first, second) in enumerate(zip(phrases(200), phrases(200, seed=1), strict=True)):
        other = words[(at + (scored and at % 3 == 0)) % 4][1]
        pair = {"sentence1": f"{first} {words[at % 4][0]}", "sentence2": f"{second} {other}"}
        rows.append(pair | ({"score": 0.5 if at % 3 == 0 else 4.5} if scored else {}))
    model = finetune(rows, task="embed", epochs=40 if scored else 10, lr=2e-3)
    related, unrelated = model.predict([("the good", "a bad"), ("the good", "a poor")])
    assert related.score > unrelated.score
    assert model.evaluate(rows)["spearman" if scored else "mrr"] > (0.7 if scored else 0.05)
    theirs = SentenceTransformer(str(tmp_path / "out")).encode(["a good 영화"])
    assert_close(polyseme.load(tmp_path / "out", precision="fp32").embed(["a good 영화"]), theirs)


def test_scores_are_calibrated_in_the_saved_head_and_may_abstain(finetune, tmp_path):
    chance, flip = random.Random(0), {"negative": "positive", "positive": "negative"}
    rows = [row | {"label": flip[row["label"]]} if chance.random() < 0.25 else row for row in reviews(900)]
    model = finetune(rows[:150], valid=rows[150:500], epochs=40)  # long enough to grow sure of the noise
    results = model.predict(rows[500:])
    right = np.mean([each.label == row["label"] for each, row in zip(results, rows[500:], strict=True)])
    assert np.mean([each.score for each in results]) == pytest.approx(right, abs=0.07)
    assert_close(list(results[0].scores.values()), their_logits(tmp_path / "out", results[0].input).softmax(0))
    assert {each.label for each in model.predict(rows, min_score=0.99)} == {None}


@pytest.mark.parametrize("truth", [0.5, 3.0])
def test_temperature_is_the_likeliest(truth):
    chance = np.random.default_rng(0)
    logits = chance.normal(size=(3000, 4)).astype(np.float32) * 3
    true = (logits / truth + chance.gumbel(size=logits.shape)).argmax(1)
    best = minimize_scalar(lambda t: -log_softmax(logits / t, 1)[np.arange(3000), true].sum(), bounds=(0.1, 20)).x
    assert temperature(logits, true) == pytest.approx(best, rel=0.04)


def test_thresholds_follow_each_label_that_has_the_rows_for_it():
    chances = np.tile(np.linspace(0, 1, 2000, dtype=np.float32)[:, None], 3)
    low, high, absent = thresholds(chances, chances > [0.2, 0.7, 1.0])
    assert (low, high) == pytest.approx((0.2, 0.7), abs=0.04)
    assert low <= absent <= high + 0.04


def test_a_rare_class_is_not_drowned(finetune):
    """It has two in five of the rows with one word, and no others."""
    rows = [
        {"text": "good" if at % 10 else "bad", "label": "rare" if at % 50 in (0, 10) else "usual"} for at in range(500)
    ]

    def label(**options):
        return finetune(rows, valid=rows, epochs=6, overwrite=True, batch_size=100, **options).predict(["bad"])[0]

    assert label().scores["rare"] > 0.5 > label(balance=0).scores["rare"]


def test_zero_shot_equals_the_pipeline(tmp_path):
    tiny_model(
        tmp_path,
        kind="AutoModelForSequenceClassification",
        id2label={0: "a", 1: "ENTAILMENT", 2: "b"},
        label2id={"a": 0, "ENTAILMENT": 1, "b": 2},
    )
    model = polyseme.load(tmp_path, precision="fp32")
    [ours] = model.predict(["a good film"], classes="plot, 영화,bad", hypothesis="it was {}")
    theirs = transformers.pipeline("zero-shot-classification", str(tmp_path))(
        "a good film", list(ours.scores), hypothesis_template="it was {}"
    )
    assert ours.scores == pytest.approx(dict(zip(theirs["labels"], theirs["scores"], strict=True)), abs=1e-5)
    with pytest.raises(polyseme.Error, match="at least two"):
        model.predict(["a"], classes="one")


def test_zero_shot_needs_an_entailment_model(classifier):
    with pytest.raises(polyseme.Error, match="entailment label"):
        polyseme.load(classifier).predict(["a"], classes=["a", "b"])


@pytest.mark.checkpoints
@torch.no_grad()
def test_ready_checkpoints():
    [topic] = polyseme.load("facebook/bart-large-mnli").predict(["She scored twice."], classes="politics,sport,cooking")
    assert topic.label == "sport"
    name, pair = "cross-encoder/ms-marco-MiniLM-L6-v2", ("How big is Seoul?", "Seoul has nine million people.")
    [estimate] = polyseme.load(name, precision="fp32").predict([pair])
    assert estimate.score == pytest.approx(their_logits(name, pair).item(), abs=1e-3)


def test_zero_shot_on_no_rows(tmp_path):
    tiny_model(
        tmp_path, "bert", "AutoModelForSequenceClassification", id2label=dict(enumerate(["a", "b", "entailment"]))
    )
    assert polyseme.load(tmp_path).predict([], classes="x,y") == []
