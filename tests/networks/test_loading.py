import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import polyseme
from polyseme.checkpoint.description import Description
from polyseme.networks.loading import new_classifier
from tests.support import ENCODERS, assert_close, tiny_model

CLASSIFIER = "AutoModelForSequenceClassification"


def edit_tensors(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(change(tensors), folder / "model.safetensors", {"format": "pt"})


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("family", "kind"),
    [(family, kind) for family in ENCODERS for kind in ("AutoModel", "AutoModelForMaskedLM", CLASSIFIER)]
    + [("t5", "AutoModelForSeq2SeqLM")],
)
def test_saving_loses_no_tensor(tmp_path, family, kind):
    original = tiny_model(tmp_path / "theirs", family, kind)
    polyseme.load(tmp_path / "theirs").save(tmp_path / "ours")
    again, found = getattr(transformers, kind).from_pretrained(tmp_path / "ours", output_loading_info=True)
    assert not any(found.values())
    torch.testing.assert_close(again.state_dict(), original.state_dict(), rtol=0, atol=0)


def test_a_model_can_replace_the_folder_that_it_is_mapped_from(encoder, tmp_path):
    polyseme.load(encoder).save(tmp_path / "own")
    model = polyseme.load(tmp_path / "own")
    before = model.embed(["good"])
    with pytest.raises(polyseme.Error, match="--overwrite"):
        model.save(tmp_path / "own")
    model.save(tmp_path / "own", overwrite=True)
    assert (model.embed(["good"]) == before).all()
    assert (polyseme.load(tmp_path / "own").embed(["good"]) == before).all()


def test_old_names_and_half_precision_load(tmp_path):
    tiny_model(tmp_path)
    expected = polyseme.load(tmp_path, precision="fp32").embed(["good film"])

    def old(name):
        return name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")

    edit_tensors(tmp_path, lambda tensors: {old(name): tensor.half() for name, tensor in tensors.items()})
    assert_close(polyseme.load(tmp_path, precision="fp32").embed(["good film"]), expected, 1e-2)


@pytest.mark.parametrize(
    "name", ["bert.encoder.layer.1.output.LayerNorm.weight", "bert.pooler.dense.bias", "classifier.weight"]
)
def test_a_missing_tensor_is_an_error_in_running_and_in_training(tmp_path, name):
    tiny_model(tmp_path, kind=CLASSIFIER)
    edit_tensors(tmp_path, lambda tensors: {key: value for key, value in tensors.items() if key != name})
    with pytest.raises(polyseme.Error, match=f"{name} is missing"):
        polyseme.load(tmp_path)
    with pytest.raises(polyseme.Error, match=f"{name} is missing"):
        new_classifier(Description.read(tmp_path), ["a", "b"], seed=0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "llama"}, "type 'llama'"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"is_decoder": True}, "is_decoder"),
        ({"hidden_act": "mish"}, "'mish'"),
        ({"intermediate_size": 64}, "config.json implies"),
        ({"num_attention_heads": 0}, "damaged"),
        ({"num_attention_heads": 5}, "config.json implies"),
        ({"hidden_size": "wide"}, "damaged"),
        ({"vocab_size": 10}, "its tokenizer has"),
    ],
)
def test_a_config_that_we_cannot_follow_is_refused_by_name(tmp_path, changes, message):
    tiny_model(tmp_path)
    edit_json(tmp_path / "config.json", **changes)
    with pytest.raises(polyseme.Error, match=message):
        polyseme.load(tmp_path)


def test_a_newer_format_is_refused(encoder, tmp_path):
    polyseme.load(encoder).save(tmp_path / "model")
    edit_json(tmp_path / "model/polyseme.json", format=2)
    with pytest.raises(polyseme.Error, match="newer Polyseme"):
        polyseme.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("AutoModel", {}),
        ("AutoModelForTokenClassification", {}),
        (CLASSIFIER, {"num_labels": 1}),
        (CLASSIFIER, {"problem_type": "multi_label_classification"}),
    ],
)
def test_only_a_trained_classifier_classifies_but_any_can_start_one(tmp_path, kind, changes):
    tiny_model(tmp_path, kind=kind, **changes)
    with pytest.raises(polyseme.Error, match="polyseme finetune"):
        polyseme.load(tmp_path).predict(["good"])
    assert new_classifier(Description.read(tmp_path), ["a", "b", "c"], seed=0).head.output.weight.std() < 0.03


def test_an_earlier_head_is_kept_by_label_name(tmp_path):
    old = tiny_model(tmp_path, kind=CLASSIFIER, id2label={0: "positive", 1: "negative"}).classifier
    new = new_classifier(Description.read(tmp_path), ["NEGATIVE", "mixed", "Positive"], seed=0).head.output
    assert torch.equal(new.weight[[2, 0]], old.weight)
    assert torch.equal(new.bias[[2, 0]], old.bias)


def test_the_usable_length_follows_the_position_offset(tmp_path):
    reference = tiny_model(tmp_path, "roberta", max_position_embeddings=18, pad_token_id=4)
    model = polyseme.load(tmp_path, precision="fp32")
    batch = model.batch(["film " * 11])
    assert batch.layout.lengths.tolist() == [13]
    assert len(model.batch(["film " * 12]).layout) == 2
    assert_close(model.module(batch), reference(torch.tensor(batch.inputs["ids"])[None])[0][0])


def test_a_one_row_segment_table_takes_pairs(tmp_path):
    reference = tiny_model(tmp_path, "roberta")
    model = polyseme.load(tmp_path, precision="fp32")
    expected = reference(torch.tensor(model.batch([("good", "bad")]).inputs["ids"])[None])[0][0]
    assert_close(model.hidden_states([("good", "bad")])[0][-1], expected)
