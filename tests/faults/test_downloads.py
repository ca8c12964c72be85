"""The hub's real client, against a hub that is served here and can be made to fail."""

import hashlib
import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from huggingface_hub import constants

import polyseme
from polyseme.checkpoint.source import locate
from polyseme.cli import main
from polyseme.errors import ModelError, OptionError
from tests.faults.disks import files_limited_to
from tests.support import reviews, run_python

NAME, OLD, NEW = "owner/model", "a" * 40, "b" * 40
REVISIONS = {"main": NEW, "v1": OLD, "refs/pr/1": OLD, OLD: OLD, NEW: NEW}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(self.path.partition("?")[0])
        server.requests.append(path)
        if server.is_silent:
            return server.ended.wait(60)
        if asked := re.fullmatch(f"/api/models/{NAME}/revision/(.+)", path):
            commit = REVISIONS.get(asked[1])
            return self.answer(commit and json.dumps({"id": NAME, "sha": commit}).encode())
        if asked := re.fullmatch(f"/api/models/{NAME}/tree/(.+)", path):
            files = server.commits.get(asked[1], {}).items()
            tree = [{"type": "file", "path": name, "size": len(each), "oid": oid(each)} for name, each in files]
            return self.answer(json.dumps(tree).encode() if tree else None)
        commit, name = path.split("/")[-2:]
        content = server.commits[commit][name]
        breaks = server.breaks_off and name == "model.safetensors"
        return self.answer(content, breaks, **{"ETag": f'"{oid(content)}"', "X-Repo-Commit": commit})

    do_HEAD = do_GET  # noqa: N815

    def answer(self, content, breaks=False, **headers):
        self.send_response(404 if content is None else 200)
        headers |= {"X-Error-Code": "RevisionNotFound"} if content is None else {}
        for name, value in (headers | {"Content-Length": str(len(content or b""))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET" and content:
            self.wfile.write(content[: len(content) // 2] if breaks else content)

    def log_message(self, *_):
        pass


def oid(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def hub(encoder, classifier, tmp_path, monkeypatch):
    """Its model was a bare encoder, and is now a classifier."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.commits = {
        commit: {file.name: file.read_bytes() for file in folder.iterdir()}
        for commit, folder in ((OLD, encoder), (NEW, classifier))
    }
    server.requests, server.is_silent, server.breaks_off, server.ended = [], False, False, threading.Event()
    server.cache, endpoint = tmp_path / "hub", f"http://127.0.0.1:{server.server_port}"
    settings = {
        "HF_HUB_CACHE": str(server.cache),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    }
    for name, value in (settings | {"HF_ENDPOINT": endpoint, "HF_HUB_OFFLINE": "", "no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)  # for another process: this one has read them already
        monkeypatch.setattr(constants, name.replace("HF_ENDPOINT", "ENDPOINT"), value, raising=False)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's attempts
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.ended.set()
    server.shutdown()
    server.server_close()


def test_the_endpoint_comes_from_the_environment(hub):
    code = f"from polyseme.checkpoint.hub import fetch; print(fetch('{NAME}', ['config.json']).name)"
    assert run_python(code).decode().strip() == NEW


def test_a_download_that_breaks_off_is_told_and_the_next_try_works(hub):
    hub.breaks_off = True
    with pytest.raises(ModelError, match=r"could not be downloaded.*try again"):
        polyseme.load(NAME)
    assert not list(hub.cache.rglob("*.incomplete"))
    hub.breaks_off = False
    assert polyseme.load(NAME).task == "classify"


def test_a_download_that_does_not_fit(hub):
    with files_limited_to(20_000), pytest.raises(ModelError, match=r"Cannot store .* HF_HOME"):
        polyseme.load(NAME)
    assert not list(hub.cache.rglob("*.incomplete"))
    assert polyseme.load(NAME).task == "classify"


def test_a_cached_file_that_was_cut_short_is_named(hub):
    (locate(NAME) / "tokenizer.json").write_text("{}")
    with pytest.raises(ModelError, match=f"has 2 bytes.*hf download {NAME} tokenizer.json --revision {NEW}"):
        polyseme.load(NAME)


def test_a_timeout_that_stands_for_no_limit(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**12)
    assert polyseme.load(NAME).task == "classify"


def test_a_hub_that_never_answers(hub, monkeypatch):
    locate(NAME)
    hub.is_silent, hub.requests = True, []
    assert polyseme.load(NAME).task == "classify" and not hub.requests
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.05)
    for name in (f"{NAME}@v1", f"{NAME}@{OLD}"):
        with pytest.raises(ModelError, match="could not be downloaded"):
            polyseme.load(name)
    shutil.rmtree(hub.cache / "models--owner--model" / "trees")  # as when another tool has filled the cache
    assert polyseme.load(NAME).task == "classify"


@pytest.mark.parametrize("revision", ["v1", "refs/pr/1", OLD])
def test_a_revision_is_fetched_once_and_then_serves_offline(hub, monkeypatch, revision):
    assert polyseme.load(NAME, revision=revision).task is None
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    assert locate(f"{NAME}@{revision}").name == locate(f"{NAME}@{OLD}").name == OLD
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE"):
        locate(NAME)
    assert not hub.requests


def test_a_trained_model_records_its_bases_commit(hub, tmp_path):
    model = polyseme.finetune(reviews(20), model=NAME, revision="v1", out=tmp_path / "out", epochs=1, baseline=False)
    assert polyseme.load(tmp_path / "out").report.base_model == model.report.base_model == f"{NAME}@{OLD}"


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} {NAME} --input a" for name in ("predict", "generate", "logprob", "embed --out a.npy")),
        *(f"{name} {NAME} rows.jsonl" for name in ("evaluate", "neighbors")),
        *(f"{name} rows.jsonl --model {NAME} --out a.html" for name in ("finetune", "pretrain", "analyze", "compare")),
    ],
)
def test_every_command_asks_for_the_revision(hub, tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, reviews(40))))
    with pytest.raises(SystemExit):
        main([*command.split(), "--revision", "v2"])
    assert f"{NAME} has no revision v2" in capsys.readouterr().err


def test_a_revision_needs_one_model_on_the_hub(hub, encoder):
    for model, message in ((encoder, "is a path"), (str(encoder), "is a path"), (f"{NAME}@v1", "already names")):
        with pytest.raises(OptionError, match=message):
            polyseme.load(model, revision="v1")
    with pytest.raises(OptionError, match="NAME@REVISION"):
        polyseme.analyze(["a"], model=[NAME, "other/model"], revision="v1")
    with pytest.raises(ModelError, match="no folder"):
        polyseme.load(NAME, revision="../../x")
    with pytest.raises(ModelError, match="has no revision"):
        polyseme.load(NAME, revision="c" * 40)
