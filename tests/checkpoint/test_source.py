import errno
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub as hub
import pytest
import torch
from huggingface_hub.errors import GatedRepoError, OfflineModeIsEnabled, RepositoryNotFoundError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from polyseme.checkpoint.publishing import set_aside
from polyseme.checkpoint.source import locate
from polyseme.checkpoint.tensors import read_tensors, write_tensors
from polyseme.errors import ModelError, OutputError
from polyseme.files import write_json
from tests.support import run_python

COMMIT = "a" * 40
READ = ["config.json", "model.safetensors", "tokenizer.json", "modules.json", "1_Pooling/config.json"]
UNREAD = ["pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "onnx/config.json", "onnx/tokenizer.json"]
SAFE_SHARDS = ["model.safetensors.index.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
PICKLED_SHARDS = ["pytorch_model.bin.index.json", "pytorch_model-1-of-2.bin", "pytorch_model-2-of-2.bin"]


@pytest.fixture(autouse=True)
def remote(request, tmp_path, monkeypatch):
    """The hub's real client and cache, with its three requests answered here."""
    if request.node.get_closest_marker("checkpoints"):
        return None
    snapshot = tmp_path / "cache" / "models--owner--model" / "snapshots" / COMMIT
    remote = SimpleNamespace(
        snapshot=snapshot,
        info=Mock(return_value=SimpleNamespace(sha=COMMIT)),
        tree=Mock(return_value=listing(READ + UNREAD)),
        fetch=Mock(side_effect=lambda _, filename, **__: write_json(snapshot / filename, {})),
    )
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(hub.HfApi, "repo_info", remote.info)
    monkeypatch.setattr(hub.HfApi, "list_repo_tree", remote.tree)
    monkeypatch.setattr("huggingface_hub._snapshot_download.hf_hub_download", remote.fetch)
    return remote


def write_pickle(file, content, zipped=True):
    torch.save(content, file, _use_new_zipfile_serialization=zipped)


def listing(names):
    return [hub.RepoFile(path=name, size=3, oid="0") for name in names]


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_only_what_we_read_is_downloaded_and_only_once(remote):
    assert files_in(locate("owner/model")) == set(READ)
    assert locate("owner/model") == remote.snapshot
    assert (remote.info.call_count, remote.fetch.call_count) == (1, len(READ))


@pytest.mark.parametrize(
    ("weights", "rivals"), [(SAFE_SHARDS, PICKLED_SHARDS), (["pytorch_model.bin"], []), (PICKLED_SHARDS, [])]
)
def test_one_form_of_the_weights_is_downloaded_completed_and_then_found_offline(remote, weights, rivals):
    read = ["config.json", "generation_config.json", "head.safetensors", "vocab.json", "source.spm", *weights]
    unread = ["training_args.bin", "flax_model.msgpack", "rust_model.ot", "openvino/openvino_model.bin", *rivals]
    remote.tree.return_value = listing(read + unread)
    (locate("owner/model") / weights[-1]).unlink()
    assert files_in(locate("owner/model")) == set(read)
    for request in (remote.info, remote.tree, remote.fetch):
        request.reset_mock()
    assert locate("owner/model") == remote.snapshot
    assert not (remote.info.called or remote.tree.called or remote.fetch.called)


def test_a_cached_model_is_found_without_the_hubs_client(remote):
    locate("owner/model")
    code = "import sys; from polyseme.checkpoint.source import locate; print(locate('owner/model'), *sys.modules)"
    said = run_python(code, HF_HUB_CACHE=hub.constants.HF_HUB_CACHE, HF_HUB_OFFLINE="1").decode()
    assert said.startswith(str(remote.snapshot)) and "huggingface_hub.hf_api" not in said


def test_no_pickle_is_downloaded_from_a_repository_that_is_no_model(remote):
    remote.tree.return_value = listing(["vocab.txt", "pytorch_model.bin"])
    with pytest.raises(ModelError, match=r"no config\.json"):
        locate("owner/model")
    assert files_in(remote.snapshot) == {"vocab.txt"}


@pytest.mark.parametrize("lost", READ)
def test_a_download_that_broke_off_is_completed(lost):
    (locate("owner/model") / lost).unlink()
    assert files_in(locate("owner/model")) == set(READ)


def test_a_snapshot_that_transformers_began_serves_offline_and_is_completed_online(remote):
    for name in READ[:3]:
        write_json(remote.snapshot / name, {})
    (remote.snapshot.parents[1] / "refs").mkdir()
    (remote.snapshot.parents[1] / "refs" / "main").write_text(COMMIT)
    remote.info.side_effect = OfflineModeIsEnabled()
    assert locate("owner/model") == remote.snapshot
    remote.info.side_effect = None
    assert files_in(locate("owner/model")) == set(READ)


@pytest.mark.parametrize(
    ("request_name", "error", "message"),
    [
        ("info", RepositoryNotFoundError("404", response=Mock()), "neither a folder nor a model"),
        ("fetch", GatedRepoError("403", response=Mock()), "gated"),
        ("info", OfflineModeIsEnabled(), "network"),
        ("fetch", RuntimeError("connection lost"), "try again"),
        ("fetch", OSError(errno.ENOSPC, "No space left on device"), "HF_HOME"),
    ],
)
def test_hub_failures_say_what_to_do(remote, request_name, error, message):
    getattr(remote, request_name).side_effect = error
    with pytest.raises(ModelError, match=f"owner/model.*{message}"):
        locate("owner/model")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("./sentimnet", "no folder"),
        (Path("sentimnet"), "no folder"),
        ("감성", "no folder"),
        ("a/b/c", "no folder"),
        ("", "no config.json"),
        ("empty", "no config.json"),
        ("data.csv", "is a file"),
        ("a long text " * 30, "Cannot open|no folder"),
    ],
)
def test_local_mistakes_need_no_network(remote, tmp_path, monkeypatch, model, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "data.csv").touch()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match=message):
        locate(model)
    remote.info.assert_not_called()


def test_a_folder_is_found_even_if_a_killed_save_had_set_it_aside(tmp_path):
    folder = tmp_path / "감성 분석"
    write_json(set_aside(folder) / "config.json", {})
    assert locate(folder) == set_aside(folder)
    write_json(folder / "config.json", {})
    assert locate(str(folder)) == folder


def test_tensors_round_trip_with_metadata_and_the_usual_permissions(tmp_path):
    file, weight = tmp_path / "감성" / "model.safetensors", torch.arange(6.0, requires_grad=True).view(2, 3).T
    write_tensors(file, {"weight": weight}, {"step": "4"})
    assert torch.equal(read_tensors(file.parent)["weight"], weight)
    with safe_open(file, "pt") as opened:
        assert opened.metadata().items() >= {"format": "pt", "step": "4"}.items()
    (tmp_path / "plain").touch()
    assert file.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory map")
@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
def test_tensors_are_mapped_and_independent_of_their_file(tmp_path, name):
    file = tmp_path / name
    (write_tensors if file.suffix == ".safetensors" else write_pickle)(file, {"weight": torch.ones(4096)})
    weight = read_tensors(tmp_path)["weight"]
    mapped = [line.split()[0] for line in Path("/proc/self/maps").read_text().splitlines() if str(file) in line]
    assert any(weight.data_ptr() in range(*(int(end, 16) for end in span.split("-"))) for span in mapped)
    weight[0] = 5
    assert read_tensors(tmp_path)["weight"][0] == 1
    write_tensors(file, {"weight": torch.zeros(1)})
    assert weight.sum() == 4100


def test_shards(tmp_path):
    index = tmp_path / "model.safetensors.index.json"
    write_json(index, {"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})
    write_tensors(tmp_path / "one.safetensors", {"a": torch.ones(1)})
    with pytest.raises(ModelError, match=r"two\.safetensors is missing"):
        read_tensors(tmp_path)
    write_tensors(tmp_path / "two.safetensors", {"b": torch.ones(1)})
    assert read_tensors(tmp_path).keys() == {"a", "b"}
    write_json(index, {"weight_map": {"a": f"../{tmp_path.name}/one.safetensors"}})
    with pytest.raises(ModelError, match="inside its folder"):
        read_tensors(tmp_path)


@pytest.mark.parametrize("kept", [0, 20, -1])
def test_truncated_weights(tmp_path, kept):
    file = tmp_path / "model.safetensors"
    write_tensors(file, {"weight": torch.ones(8)})
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(ModelError, match=r"model\.safetensors is damaged"):
        read_tensors(tmp_path)


def test_safetensors_win_and_a_head_joins_either_form(tmp_path):
    write_tensors(tmp_path / "head.safetensors", {"head": torch.ones(1)})
    with pytest.raises(ModelError, match=r"no model\.safetensors or pytorch_model\.bin"):
        read_tensors(tmp_path)
    write_pickle(tmp_path / "pytorch_model.bin", {"pickled": torch.ones(1)})
    assert read_tensors(tmp_path).keys() == {"pickled", "head"}
    write_tensors(tmp_path / "model.safetensors", {"safe": torch.ones(1)})
    assert read_tensors(tmp_path).keys() == {"safe", "head"}


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_shards(tmp_path, zipped):
    write_json(tmp_path / "pytorch_model.bin.index.json", {"weight_map": {"a": "one.bin", "b": "two.bin"}})
    write_pickle(tmp_path / "one.bin", {"a": torch.nn.Parameter(torch.ones(1))}, zipped)
    with pytest.raises(ModelError, match=r"two\.bin is missing"):
        read_tensors(tmp_path)
    write_pickle(tmp_path / "two.bin", {"b": torch.arange(2)}, zipped)
    tensors = read_tensors(tmp_path)
    assert {name: tensor.tolist() for name, tensor in tensors.items()} == {"a": [1.0], "b": [0, 1]}
    assert not tensors["a"].requires_grad


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_of_anything_but_tensors_is_refused_and_not_run(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content in ({"a": MakesFolder()}, {"a": SimpleNamespace()}, {"model": {"a": torch.ones(1)}}, [torch.ones(1)]):
        write_pickle(tmp_path / "pytorch_model.bin", content, zipped)
        with pytest.raises(ModelError, match=r"pytorch_model\.bin holds something other than named tensors"):
            read_tensors(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_views_and_types_come_back(tmp_path, zipped):
    table = torch.randn(6, 4)
    content = {"whole": table, "turned": table.T[1:], "half": table.half(), "none": torch.ones(0), "flag": table > 0}
    content |= torch.nn.BatchNorm1d(3).state_dict() | {"own": torch.nn.Parameter(table.bfloat16())}
    write_pickle(tmp_path / "pytorch_model.bin", content, zipped)
    torch.testing.assert_close(read_tensors(tmp_path), content, rtol=0, atol=0)


def test_an_old_pickle_cannot_reach_outside_its_storage(tmp_path):
    write_pickle(file := tmp_path / "pytorch_model.bin", {"weight": torch.ones(200)[:77]}, zipped=False)
    assert file.read_bytes().count(b"K" + bytes([77])) == 1
    file.write_bytes(file.read_bytes().replace(b"K" + bytes([77]), b"K" + bytes([201])))
    with pytest.raises(ModelError, match="is damaged"):
        read_tensors(tmp_path)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_that_is_cut_off_anywhere_is_damaged(tmp_path, zipped):
    file = tmp_path / "pytorch_model.bin"
    write_pickle(file, {"weight": torch.ones(8)}, zipped)
    whole = file.read_bytes()
    for kept in [*range(0, len(whole), 100), -1]:
        file.write_bytes(whole[:kept])
        with pytest.raises(ModelError, match=r"pytorch_model\.bin is damaged"):
            read_tensors(tmp_path)


def test_only_tensors_that_overlap_are_copied_for_writing(tmp_path, monkeypatch):
    table, fused = torch.arange(8.0), torch.arange(10.0, 16.0)
    tensors = {"table": table, "tied": table, "early": table[1:3], "late": table[5:], "q": fused[:3], "k": fused[3:]}
    monkeypatch.setattr("polyseme.checkpoint.tensors.save_file", save := Mock(wraps=save_file))
    write_tensors(tmp_path / "model.safetensors", tensors)
    torch.testing.assert_close(read_tensors(tmp_path), tensors)
    saved = save.call_args.args[0]
    assert {name for name in tensors if saved[name].data_ptr() == tensors[name].data_ptr()} == {"table", "q", "k"}


def test_a_write_that_the_system_cuts_short_keeps_the_earlier_weights(tmp_path):
    resource = pytest.importorskip("resource")
    file, limits = tmp_path / "model.safetensors", resource.getrlimit(resource.RLIMIT_FSIZE)
    write_tensors(file, {"weight": torch.ones(1)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OutputError, match=r"model\.safetensors"):
            write_tensors(file, {"weight": torch.zeros(2**20)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_tensors(tmp_path)["weight"] == 1
    assert list(tmp_path.iterdir()) == [file]


def test_a_full_disk(tmp_path, monkeypatch):
    full = SafetensorError(f"Error while serializing: I/O error: No space left on device (os error {errno.ENOSPC})")
    monkeypatch.setattr("polyseme.checkpoint.tensors.save_file", Mock(side_effect=full))
    with pytest.raises(OutputError, match="disk is full"):
        write_tensors(tmp_path / "model.safetensors", {})


@pytest.mark.checkpoints
def test_a_real_checkpoint():
    tensors = read_tensors(locate("distilbert/distilbert-base-uncased"))
    assert tensors["distilbert.embeddings.word_embeddings.weight"].shape == (30522, 768)
