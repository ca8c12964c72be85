"""Folders that are damaged, absurd, or made to reach beyond themselves."""

import json
import os
import random
import shutil
from contextlib import suppress

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import polyseme
from polyseme.catalog import FAMILIES
from polyseme.checkpoint import checksums
from polyseme.checkpoint.description import Description
from polyseme.checkpoint.limits import require_buildable, require_plausible
from polyseme.checkpoint.pooling import mean_pooling_files
from polyseme.checkpoint.source import locate
from polyseme.checkpoint.tensors import read_tensors, weight_stamps, write_tensors
from polyseme.checkpoint.vectors import Vectors, write_vectors_model
from polyseme.errors import ModelError
from polyseme.files import read_json, write_json
from polyseme.networks.loading import load_network
from polyseme.results import PretrainingReport
from tests.faults.mutations import flipped, holding, mutations
from tests.support import VOCABULARY

TEXTS = ["a good film ☃", "bad"]


@pytest.fixture
def folder(classifier, tmp_path):
    return shutil.copytree(classifier, tmp_path / "model")


def edit(file, **changes):
    write_json(file, read_json(file) | changes)


def scores(folder):
    return [each.scores for each in polyseme.load(folder, precision="fp32").predict(TEXTS)]


def test_any_damage_gives_a_clear_error_or_a_result(folder):
    chance, right = random.Random(0), scores(folder)
    every = list(mutations(folder, chance))
    to_bytes = [each for each in every if "=" not in each[1]]
    for file, what, content in to_bytes + chance.sample(every, 150):
        with holding(file, content()):
            try:
                found = scores(folder)
            except polyseme.Error:
                continue
        if what.startswith("cut") or file.suffix == ".safetensors":  # other changes may be valid edits
            assert found == right, f"{file.name}: {what}"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 10**9}, "num_hidden_layers is 1000000000, and the limit is 1,000"),
        ({"vocab_size": 10**12}, "vocab_size is .* the limit"),
        ({"vocab_size": 10**8}, r"has shape \[\d+, 32\]"),
        ({"id2label": None, "num_labels": 10**9}, "num_labels is .* the limit"),
        ({"num_hidden_layers": 1}, r"layer\.1\..* a layer that config.json lacks"),
        ({"num_hidden_layers": 0}, "is damaged"),
        ({"hidden_size": "32"}, "hidden_size cannot be '32'"),
        ({"tie_word_embeddings": "false"}, "tie_word_embeddings cannot be 'false'"),
        ({"layer_norm_eps": -1}, "eps cannot be -1"),
        ({"hidden_dropout_prob": 1}, "dropout cannot be 1"),
    ],
)
def test_a_wrong_config_is_refused_by_name(folder, changes, message):
    edit(folder / "config.json", **changes)
    with pytest.raises(ModelError, match=message):
        polyseme.load(folder)


def test_every_published_size_is_within_the_limits():
    for family in FAMILIES.values():
        for config in map(family.config, family.sizes):
            require_plausible(family, config)
            require_buildable(family.spec(config))


def test_no_field_of_any_family_passes_the_limit_on_layers():
    for family in FAMILIES.values():
        for name in family.defaults:
            config = {**family.config("tiny"), name: 1001}
            with suppress(ArithmeticError, AttributeError, TypeError, ValueError, ModelError):
                require_plausible(family, config)
                assert family.spec(config).backbone.depth < 1000, (family.name, name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "tag"}, "does not go with the head"),
        ({"task": "regress"}, "several labels"),
        ({"max_length": "8"}, "max_length cannot"),
        ({"settings": {"gain": "2"}}, "gain cannot"),
        ({"settings": {"thresholds": [0.5]}}, "one for each label"),
        ({"settings": {"features": {"layers": [9], "mixed": False, "lstm": 0}}}, "a layer that the model lacks"),
        ({"settings": {"features": {"layers": [1], "mixed": False, "lstm": 10**9}}}, "lstm cannot"),
        ({"columns": {"text": [{}], "label": None}}, "text cannot"),
        ({"files": ["../1_Pooling/config.json"]}, "inside its folder"),
    ],
)
def test_a_wrong_manifest_is_refused_by_name(folder, changes, message):
    edit(folder / "polyseme.json", **changes)
    with pytest.raises(ModelError, match=rf"polyseme\.json is damaged.*{message}"):
        polyseme.load(folder)


def test_a_tokenizer_that_fails_on_rare_input_is_refused_at_once(folder):
    content = read_json(folder / "tokenizer.json")
    edit(folder / "tokenizer.json", model=content["model"] | {"unk_token": "[GONE]"})
    with pytest.raises(ModelError, match="tokenizer's files"):
        polyseme.load(folder)


def test_json_nested_without_end(folder):
    (folder / "config.json").write_text("[" * 10**6)
    with pytest.raises(ModelError, match=r"config\.json is damaged"):
        polyseme.load(folder)


def test_a_lost_file_is_missed_unless_it_has_no_bearing(folder):
    right = scores(folder)
    for name in ("README.md", "trained_rows.bin"):
        (folder / name).unlink()
    assert scores(folder) == right
    (folder / "tokenizer_config.json").unlink()
    with pytest.raises(ModelError, match=r"tokenizer_config\.json is missing"):
        polyseme.load(folder)


def test_weights_may_be_edited_on_purpose(folder):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    tensors["classifier.bias"][0] += 100
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    assert {each.label for each in polyseme.load(folder).predict(TEXTS)} == {"negative"}


def test_a_large_file_is_sampled_from_end_to_end(tmp_path):
    write_tensors(file := tmp_path / "model.safetensors", {"weight": torch.ones(2**20)})
    whole, chance = file.read_bytes(), random.Random(0)
    hole = len(whole) // 60
    for start in [len(whole) - hole, *chance.sample(range(200, len(whole) - hole), 10)]:
        file.write_bytes(whole[:start] + bytes(hole) + whole[start + hole :])
        with pytest.raises(ModelError, match="does not match its checksum"):
            read_tensors(tmp_path)


def test_a_whole_checksum_misses_no_byte_and_the_same_tensors_give_the_same_file(tmp_path):
    file, seen = tmp_path / "model.safetensors", set()
    for _ in range(4):
        write_tensors(file, {"weight": torch.ones(2**19)}, {"notes": '"한\\\n"'}, whole_checksum=True)
        seen.add(file.read_bytes())
    (whole,) = seen
    with safe_open(file, "pt") as opened:
        assert opened.metadata()["notes"] == '"한\\\n"' and checksums.is_intact(file)
    for at in random.Random(0).sample(range(300, len(whole)), 10):
        file.write_bytes(flipped(whole, at))
        assert not checksums.is_intact(file)


def test_a_model_that_is_replaced_while_it_loads_is_not_mixed_with_its_successor(folder):
    description = Description.read(folder)
    edit(folder / "polyseme.json", max_length=8)
    with pytest.raises(ModelError, match="was replaced"):
        load_network(description)


@pytest.mark.parametrize(
    "tensor", [torch.ones(1).expand(10**6, 10**6), torch.empty(4, device="meta")], ids=["vast", "bare"]
)
def test_a_pickle_cannot_promise_values_that_it_lacks(tmp_path, tensor):
    torch.save({"weight": tensor}, tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match="is damaged"):
        read_tensors(tmp_path)


def test_code_and_files_that_a_config_names_are_ignored(folder, tmp_path):
    right, marker, outside = scores(folder), tmp_path / "ran", tmp_path / "vocab.txt"
    outside.write_text("\n".join(["marker", *VOCABULARY[:-1]]))
    (folder / "own.py").write_text(f"open({str(marker)!r}, 'w')")
    edit(folder / "config.json", auto_map={"AutoModel": "own.Model"}, transformers_weights=str(outside))
    names = dict.fromkeys(["vocab_file", "tokenizer_file", "special_tokens_map_file"], str(outside))
    edit(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.T", None]}, **names)
    assert scores(folder) == right
    polyseme.load(folder).save(tmp_path / "saved")
    assert not marker.exists() and not (tmp_path / "saved" / "own.py").exists()


def with_pooling(folder):
    for name, content in mean_pooling_files(32, 64).items():
        write_json(folder / name, json.loads(content))


def moved_out(path, tmp_path):
    path.symlink_to(path.rename(tmp_path / "outside"))


READ = ["config.json", "model.safetensors", "tokenizer.json", "trained_rows.bin", "1_Pooling/config.json"]


@pytest.mark.parametrize("name", [*READ, "1_Pooling"])
def test_a_link_may_not_lead_out(folder, tmp_path, name):
    with_pooling(folder)
    moved_out(folder / name, tmp_path)
    with pytest.raises(ModelError, match=f"{name}.* leads out"):
        polyseme.load(folder)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", [*READ, "polyseme.json", "words.json"])
def test_a_pipe_is_not_opened(folder, name):
    with_pooling(folder)
    (folder / name).unlink(missing_ok=True)
    os.mkfifo(folder / name)
    with pytest.raises(ModelError, match=r"not a plain file|no config\.json"):
        polyseme.load(folder)


@pytest.mark.parametrize("name", ["part.safetensors", "../outside", "a\0b"])
def test_a_shard_may_not_lie_outside(folder, tmp_path, name):
    moved_out((folder / "model.safetensors").rename(folder / "part.safetensors"), tmp_path)
    write_json(folder / "model.safetensors.index.json", {"weight_map": {"a": name}})
    with pytest.raises(ModelError, match=r"leads out|inside its folder"):
        polyseme.load(folder)


@pytest.mark.parametrize("linked", ["weights.hdf5", "options.json"])
def test_another_tools_files_may_not_lie_outside(tmp_path, linked):
    for name in ("weights.hdf5", "options.json"):
        write_json(tmp_path / "elmo" / name, {})
    moved_out(tmp_path / "elmo" / linked, tmp_path)
    with pytest.raises(ModelError, match="leads out"):
        locate(tmp_path / "elmo")


def test_links_to_a_folder_within_it_and_to_the_hubs_blobs_are_followed(folder, tmp_path):
    right, repository = scores(folder), tmp_path / "models--a--b"
    for made in (repository / "snapshots", repository / "blobs", tmp_path / "blobs"):
        made.mkdir(parents=True)
    snapshot = folder.rename(repository / "snapshots" / ("a" * 40))
    places = {"config.json": repository / "blobs", "model.safetensors": tmp_path / "blobs", "tokenizer.json": snapshot}
    for name, place in places.items():
        (snapshot / name).symlink_to((snapshot / name).rename(place / "blob"))
    (snapshot / "notes").symlink_to(tmp_path)  # which nothing reads
    (tmp_path / "latest").symlink_to(snapshot)
    with pytest.raises(ModelError, match="leads out"):  # the folder above is no cache
        polyseme.load(snapshot)
    (tmp_path / "CACHEDIR.TAG").touch()
    assert scores(tmp_path / "latest") == right
    moved_out(repository / "blobs", tmp_path)
    with pytest.raises(ModelError, match="leads out"):
        polyseme.load(snapshot)


def test_saving_copies_nothing_from_outside(folder, tmp_path):
    blank = {str: "", int: 1, float: 1.0, str | None: None}
    record = {
        name: blank[kind] if kind in blank else kind() for name, kind in PretrainingReport.__annotations__.items()
    }
    edit(folder / "polyseme.json", pretraining=record)
    write_json(folder / "generator" / "config.json", {})
    polyseme.load(folder).save(tmp_path / "whole")
    assert read_json(tmp_path / "whole" / "generator" / "config.json") == {}
    moved_out(folder / "generator" / "config.json", tmp_path)
    with pytest.raises(ModelError, match="leads out"):
        polyseme.load(folder).save(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def test_another_tools_model_may_be_cut_to_fewer_layers(encoder, tmp_path, capsys):
    edit((cut := shutil.copytree(encoder, tmp_path / "cut")) / "config.json", num_hidden_layers=1)
    polyseme.load(cut).save(tmp_path / "saved")
    assert "the last ones are left out" in capsys.readouterr().err
    vectors = polyseme.load(tmp_path / "saved", precision="fp32").embed(TEXTS)
    torch.testing.assert_close(vectors, polyseme.load(encoder, precision="fp32").embed(TEXTS, layer=1))


def test_metadata_may_be_added_to_saved_weights(folder):
    right, file = scores(folder), folder / "model.safetensors"
    with safe_open(file, "pt") as opened:
        save_file(
            {name: each.clone() for name, each in load_file(file).items()},
            file.with_name("new"),
            opened.metadata() | {"license": "mit"},
        )
    file.with_name("new").replace(file)
    assert scores(folder) == right


def test_word_vectors_are_checked_too(tmp_path):
    write_vectors_model(tmp_path, FAMILIES["glove"], Vectors(["a", "b"], torch.ones(2, 8).numpy()))
    assert polyseme.load(tmp_path).embed(["a"]).sum() == 8
    file = tmp_path / "model.safetensors"
    file.write_bytes(flipped(file.read_bytes(), file.stat().st_size - 60))
    with pytest.raises(ModelError, match="checksum"):
        polyseme.load(tmp_path)


def test_a_run_knows_its_starting_weights_by_their_content(folder, classifier):
    os.utime(file := folder / "model.safetensors", (0, 0))
    assert weight_stamps(folder) == weight_stamps(classifier)
    file.write_bytes(flipped(file.read_bytes(), 20_000))
    assert weight_stamps(folder) != weight_stamps(classifier)
