import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import polyseme
from polyseme.catalog import family_of
from polyseme.checkpoint.description import Description
from polyseme.checkpoint.tensors import read_tensors
from polyseme.networks import loading
from polyseme.networks.starting import new_network
from tests.support import SIZES, assert_close, reviews, tiny_model

CLASSIFIER = "AutoModelForSequenceClassification"


def new_classifier(start, labels, seed):
    return new_network(start, start.for_task("classify", "sequence", labels), seed)


def edit_tensors(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(change(tensors), folder / "model.safetensors", {"format": "pt"})


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_saving_keeps_a_head_that_we_do_not_use(tmp_path):
    original = tiny_model(tmp_path / "theirs", kind="AutoModelForPreTraining")
    polyseme.load(tmp_path / "theirs").save(tmp_path / "ours")
    again = transformers.AutoModelForPreTraining.from_pretrained(tmp_path / "ours")
    torch.testing.assert_close(again.state_dict(), original.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["bert", "gpt2", "bart"])
def test_a_pickled_state_dict_with_its_tied_copies(tmp_path, name):
    original = tiny_model(tmp_path / "theirs", name, family_of({"model_type": name}).class_name("language"))
    (tmp_path / "theirs/model.safetensors").unlink()
    torch.save(original.state_dict(), tmp_path / "theirs/pytorch_model.bin")
    model = polyseme.load(tmp_path / "theirs")
    model.save(tmp_path / "ours")
    assert model.module.head.spec.tied
    again = type(original).from_pretrained(tmp_path / "ours")
    torch.testing.assert_close(again.state_dict(), original.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["gptj", "gpt2", "modernbert"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_matrices_are_used_and_saved_as_they_are_stored(tmp_path, name, dtype, monkeypatch):
    reference = tiny_model(tmp_path / "theirs", name).to(dtype)
    reference.save_pretrained(tmp_path / "theirs")
    stored = read_tensors(tmp_path / "theirs")
    monkeypatch.setattr(loading, "read_tensors", lambda _: dict(stored))
    network, _ = loading.load_network(Description.read(tmp_path / "theirs"))
    mapped = {tensor.untyped_storage().data_ptr() for tensor in stored.values()}
    assert all(weight.untyped_storage().data_ptr() in mapped for weight in network.parameters() if weight.ndim == 2)

    model = polyseme.load(tmp_path / "theirs", precision="fp32")
    reference = type(reference).from_pretrained(tmp_path / "theirs", dtype=torch.float32)
    expected = reference(torch.tensor(model.batch(["good film"]).inputs["ids"])[None])[0][0]
    assert_close(model.hidden_states(["good film"])[0][-1], expected)
    model.save(tmp_path / "ours")
    assert type(reference).from_pretrained(tmp_path / "ours").dtype == dtype
    assert {weight.dtype for weight in model.module.parameters()} == {torch.float32}


def test_training_by_hand_after_inference_is_kept_by_transformers(tmp_path):
    tiny_model(tmp_path / "theirs", "gpt2").bfloat16().save_pretrained(tmp_path / "theirs")
    with torch.inference_mode():
        model = polyseme.load(tmp_path / "theirs")
        model.module(model.batch(["good"]))
    model.module(model.batch(["good"])).sum().backward()
    torch.optim.AdamW(model.module.parameters(), lr=2e-5).step()
    model.save(tmp_path / "ours")
    assert torch.equal(
        transformers.AutoModel.from_pretrained(tmp_path / "ours").wte.weight, model.module.backbone.tokens
    )


def test_token_tables_that_should_be_one_but_differ_are_refused(tmp_path):
    tiny_model(tmp_path, "bart")
    edit_tensors(tmp_path, lambda tensors: tensors | {"decoder.embed_tokens.weight": tensors["shared.weight"] + 1})
    with pytest.raises(polyseme.Error, match=r"decoder\.embed_tokens\.weight differ"):
        polyseme.load(tmp_path)


def test_a_language_head_is_whole_or_absent(tmp_path):
    tiny_model(tmp_path, kind="AutoModelForMaskedLM")
    edit_tensors(tmp_path, lambda tensors: {key: value for key, value in tensors.items() if "transform.L" not in key})
    with pytest.raises(polyseme.Error, match=r"LayerNorm\.weight is missing"):
        polyseme.load(tmp_path)
    edit_tensors(tmp_path, lambda tensors: {key: value for key, value in tensors.items() if "cls." not in key})
    assert polyseme.load(tmp_path).module.head is None


def test_gpt3_scales_its_scores_and_is_the_same_model_in_transformers(tmp_path):
    reference = tiny_model(tmp_path / "theirs", "gpt_neo", "AutoModelForCausalLM", polyseme_family="gpt3")
    model = polyseme.load(tmp_path / "theirs", precision="fp32")
    batch = model.batch(["a very good film " * 5])
    assert (model.description.family.name, model.description.spec.backbone.stack.attentions[0].scale) == ("gpt3", 0.25)
    assert_close(model.module(batch), reference(torch.tensor(batch.inputs["ids"])[None]).logits[0])
    model.save(tmp_path / "ours")
    torch.testing.assert_close(type(reference).from_pretrained(tmp_path / "ours").state_dict(), reference.state_dict())


@pytest.mark.parametrize("name", SIZES)
def test_every_family_learns_to_classify_and_is_saved(tmp_path, name):
    family, rows = family_of({"model_type": name}), reviews(64)
    tiny_model(tmp_path / "start", name, noise=0.02)
    options = {"valid": rows, "lr": 5e-3, "epochs": 12, "text_to_text": False}
    trained = polyseme.finetune(rows, model=tmp_path / "start", out=tmp_path / "out", **options)
    model, texts = polyseme.load(tmp_path / "out", precision="fp32"), [row["text"] for row in rows[:4]]
    assert model.evaluate(rows)["accuracy"] == pytest.approx(trained.report.scores["accuracy"], abs=0.02)
    assert model.evaluate(rows)["accuracy"] > 0.9
    theirs, faults = getattr(transformers, family.class_name("sequence")).from_pretrained(
        tmp_path / "out", output_loading_info=True
    )
    assert not any(faults.values())
    assert (tmp_path / "out/head.safetensors").exists() == ("sequence" not in family.heads)
    if "sequence" in family.heads:
        for ours in model.predict(texts):
            inputs = {name: torch.tensor(each)[None] for name, each in model.batch([ours.input]).inputs.items()}
            languages = {"langs": inputs["languages"]} if "languages" in inputs else {}
            assert ("`langs`" in (tmp_path / "out/README.md").read_text(encoding="utf-8")) == bool(languages)
            logits = theirs(inputs["ids"], **languages).logits
            assert_close(list(ours.scores.values()), logits[0].softmax(0))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("xlm", {"asm": True}),
        ("deberta", {"talking_head": True}),
        ("deberta-v2", {"pos_att_type": "p2p"}),
        ("albert", {"inner_group_num": 2}),
        ("big_bird", {"attention_type": "other"}),
        ("modernbert", {"rope_scaling": {"rope_type": "yarn"}}),
        ("bart", {"normalize_before": True}),
        ("gpt2", {"add_cross_attention": True}),
        ("marian", {"share_encoder_decoder_embeddings": False}),
    ],
)
def test_an_option_that_we_lack_is_refused_by_name(name, changes):
    with pytest.raises(polyseme.Error, match=f"does not implement {next(iter(changes))}"):
        family_of({"model_type": name}).spec(changes)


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
    ("kind", "changes", "task"),
    [
        ("AutoModel", {}, None),
        ("AutoModelForTokenClassification", {}, "tag"),
        (CLASSIFIER, {"num_labels": 1}, "regress"),
        (CLASSIFIER, {"problem_type": "multi_label_classification"}, "multilabel"),
    ],
)
def test_the_head_tells_the_task_but_any_model_can_start_a_classifier(tmp_path, kind, changes, task):
    tiny_model(tmp_path, kind=kind, **changes)
    assert polyseme.load(tmp_path).task == task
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
