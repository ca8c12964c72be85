"""A classifier that starts as a linear probe on the mean of the tokens."""

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import polyseme
from polyseme.layers.run import Run
from polyseme.networks.probing import average_in_last_layer, fit_output
from polyseme.tasks import classify
from tests.support import assert_close, reviews, tiny_model

WORDS = [{"text": f"{filler} {word}", "label": word} for word in ("good", "bad", "plot") for filler in "abcdefgh"]


@pytest.fixture(scope="module")
def sentence_model(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sentences")
    steps = [modules.Transformer(str(encoder)), modules.Pooling(32, "mean")]
    SentenceTransformer(modules=steps).save(str(folder), create_model_card=False)
    return folder


@torch.no_grad()
def test_the_last_attention_gives_the_mean_of_the_layer_below(encoder):
    model, layers, found = polyseme.load(encoder), [], []
    stack = model.module.backbone.stack
    average_in_last_layer(stack)
    stack.blocks[-1].attention.register_forward_hook(lambda *call: found.append(call[-1]))
    model.module.backbone(model.batch(["the film was good"]), Run(tap=layers.append))
    assert_close(found[0][0], 4 * layers[-2].mean(0))


@pytest.mark.parametrize("options", [{}, {"both_orders": True}], ids=["single", "both-orders"])
def test_the_probe_alone_has_learned_the_classes(encoder, tmp_path, options):
    rows = [{"text_pair": "it was"} | row for row in WORDS] if options else WORDS
    model = polyseme.finetune(rows, model=encoder, out=tmp_path / "out", from_probe=True, lr=1e-9, **options)
    assert model.evaluate(rows)["accuracy"] == 1


def test_it_is_the_default_for_a_sentence_model_and_transformers_agrees(sentence_model, tmp_path):
    model = polyseme.finetune(WORDS, model=sentence_model, out=tmp_path / "out", precision="fp32")
    assert model.report.steps == 15
    texts = [row["text"] for row in WORDS]
    theirs = transformers.pipeline("text-classification", str(tmp_path / "out"))(texts)
    assert [each["label"] for each in theirs] == [row["label"] for row in WORDS]
    assert_close([each.score for each in model.predict(texts)], [each["score"] for each in theirs])


def test_few_rows_are_scored_apart_and_then_all_learned(sentence_model, tmp_path, monkeypatch):
    monkeypatch.setattr(classify, "temperature", lambda *_: 0.5)
    saved = polyseme.finetune(WORDS, model=sentence_model, out=tmp_path / "out")
    assert saved.report.validation_rows == 5 and "all 24 rows" in saved.report.warnings[0]
    whole = polyseme.finetune(WORDS, valid=WORDS, model=sentence_model, out=tmp_path / "whole")
    assert saved.predict(WORDS) == whole.predict(WORDS) and not whole.report.warnings
    assert saved.description.trained_rows == whole.description.trained_rows


@pytest.mark.parametrize(("count", "options"), [(24, {"from_probe": False}), (500, {})])
def test_otherwise_the_head_is_learned(sentence_model, tmp_path, count, options):
    model = polyseme.finetune(reviews(count), model=sentence_model, out=tmp_path / "out", lr=5e-3, **options)
    assert model.report.steps >= 100


def test_a_rare_class_does_not_take_the_common_ones_rows():
    torch.manual_seed(0)
    classes, output = (torch.arange(400) < 40).long(), torch.nn.Linear(8, 3)  # the third has no rows
    features = torch.randn(400, 8) + 1.5 * classes[:, None] + 10
    fit_output(output, features, torch.ones(8), classes)
    found = output(features).argmax(1)
    assert (found[40:] == 0).float().mean() > 0.97 and (found[:40] == 1).float().mean() > 0.7


@pytest.mark.parametrize("family", ["gpt2", "mpnet", "albert"])
def test_a_model_that_cannot_take_the_mean_is_refused(tmp_path, family):
    tiny_model(tmp_path / "start", family)
    with pytest.raises(polyseme.Error, match="--from-probe is for an encoder"):
        polyseme.finetune(WORDS, model=tmp_path / "start", out=tmp_path / "out", from_probe=True)


@pytest.mark.parametrize(
    "options",
    [
        {"from_probe": True, "from_scratch": True},
        {"from_probe": True, "transfer_layers": 0},
        {"freeze": 0.5, "unfreeze": True},
    ],
)
def test_options_that_undo_each_other_are_refused(encoder, tmp_path, options):
    with pytest.raises(polyseme.Error, match="does not go with"):
        polyseme.finetune(WORDS, model=encoder, out=tmp_path / "out", **options)
