import errno
import json
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from polyseme import files
from polyseme.cli import app
from polyseme.layers.stack import Stack
from polyseme.options import FinetuneOptions
from tests.support import reviews, run_python, write_csv


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_from_a_spreadsheet_to_labelled_rows(polyseme, encoder):
    found = json.loads(polyseme("inspect", "reviews.csv", "--json")[1])
    assert (found["rows"], found["task"], found["labels"]) == (60, "classify", {"negative": 30, "positive": 30})
    assert "30  positive" in polyseme("inspect", "reviews.csv")[1]

    code, out, _ = polyseme("finetune", "reviews.csv", "--out", "my model", "--model", encoder, "--lr", "5e-3")
    assert code == 0 and "this model" in out and "TF-IDF" in out
    scores = json.loads(polyseme("evaluate", "my model", "reviews.csv", "--json")[1])
    assert scores["rows"] == 60 and scores["accuracy"] > 0.9

    write_csv(Path("new.csv"), [{"id": 1, "text": "a good film"}])
    assert polyseme(*shlex.split(out.split("Next: polyseme")[1]))[0] == 0
    assert Path("labelled.csv").read_text("utf-8-sig").startswith("id,text,prediction,score\n1,a good film,positive,0.")


def test_typed_texts(polyseme, classifier):
    _, out, _ = polyseme("predict", classifier, "--input", "good", "[1, 2]", "the film was bad", "--json")
    rows = list(map(json.loads, out.splitlines()))
    assert [row["input"] for row in rows] == [["good"], ["[1, 2]"], ["the film was bad"]]
    assert (rows[0]["label"], rows[2]["label"]) == ("positive", "negative")
    assert '"[1, 2]"' in polyseme("predict", classifier, "--input", "[1, 2]", "--json")[1]
    assert polyseme("embed", classifier, "--input", "good", "bad", "--out", "v.npy")[1] == "Wrote 2 rows to v.npy.\n"
    assert np.load("v.npy").shape == (2, 32)


def test_pairs_by_position(polyseme, encoder):
    write_csv(Path("pairs.csv"), [{"x": row["label"], "y": "it", "z": row["text"]} for row in reviews(30)])
    flags = "--text", 2, "--text", "z", "--label", 1, "--epochs", 1, "--json"
    assert json.loads(polyseme("finetune", "pairs.csv", "--out", "m", "--model", encoder, *flags)[1])["out"] == "m"
    assert polyseme("predict", "m", "--input", "it", "good")[1].endswith("\tit\tgood\n")
    assert polyseme("predict", "m", "--input", "it")[0] == 2


def test_every_option_has_a_flag_and_its_help(polyseme, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    lines = polyseme("finetune", "--help")[1].splitlines()
    for name in FinetuneOptions.__annotations__:
        assert any(f" --{name.replace('_', '-')} " in line and "." in line.replace("...", "") for line in lines), name


@pytest.mark.parametrize("command", [name for name in app if not name.startswith("-")])
def test_no_flag_of_any_command_is_without_help(command):
    flags = [each for each in app[command].assemble_argument_collection(parse_docstring=True) if not each.children]
    assert flags and [each.name for each in flags if not each.parameter.help] == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("finetune missing.csv --out new", "missing.csv"),
        ("finetune empty.csv --out new", "empty.csv"),
        ("finetune one.csv --out new", "only one class"),
        ("finetune --out new", "No data"),
        ("finetune reviews.csv --out new --model nobody/nothing", "neither a folder nor a model"),
        ("finetune reviews.csv --out new --model broken", "LayerNorm.bias is missing"),
        ("finetune reviews.csv --out old --model broken --overwrite", "LayerNorm.bias is missing"),
        ("finetune reviews.csv --out old --model old", "--overwrite"),
        ("finetune reviews.csv --out notes --model old --overwrite", "did not save"),
        ("finetune reviews.csv --out new --epochs 0", "--epochs must be"),
        ("finetune reviews.csv --out new --lr nan", "--lr must be"),
        ("finetune reviews.csv --out new --batch-size many", "--batch-size"),
        ("finetune reviews.csv --out new --precision int8", "not for training"),
        ("finetune reviews.csv", "--out"),
        ("evaluate broken reviews.csv", "LayerNorm.bias is missing"),
        ("predict old", "either a file"),
        ("predict old reviews.csv --out labelled.docx", ".csv"),
        ("embed old reviews.csv --out vectors.txt", ".npy"),
        ("translate", "translate"),
    ],
)
def test_a_mistake_gets_a_short_message_and_harms_nothing(polyseme, classifier, monkeypatch, command, message):
    def no_such_model(*_, **__):
        raise huggingface_hub.errors.HFValidationError

    monkeypatch.setattr(huggingface_hub, "snapshot_download", no_such_model)
    for name in ("old", "broken"):
        shutil.copytree(classifier, name)
    tensors = load_file(classifier / "model.safetensors")
    del tensors["bert.embeddings.LayerNorm.bias"]
    save_file(tensors, "broken/model.safetensors")
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("mine")
    Path("empty.csv").touch()
    write_csv(Path("one.csv"), reviews(20)[::2])
    before = set(Path().rglob("*"))

    code, out, err = polyseme(*command.split())
    complaint = err[err.index("polyseme: ") :]
    assert (code, out) == (2, "") and message in complaint and len(complaint) < 400
    assert contents("old") == contents(classifier) and set(Path().rglob("*")) == before


@pytest.mark.parametrize(
    "command",
    [
        "finetune reviews.csv --out old --model old --overwrite --epochs 1",
        "predict old reviews.csv --out earlier.csv",
        "embed old reviews.csv --out earlier.npy",
    ],
)
def test_a_full_disk_damages_no_earlier_output(polyseme, classifier, monkeypatch, command):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.copytree(classifier, "old")
    earlier = [Path("earlier.csv"), Path("earlier.npy")]
    for path in earlier:
        path.write_text("earlier")
    monkeypatch.setattr(files.os, "fsync", full)
    code, _, err = polyseme(*command.split())
    assert code == 2 and "the disk is full" in err
    assert contents("old") == contents(classifier) and {path.read_text() for path in earlier} == {"earlier"}


def test_running_out_of_memory(polyseme, classifier, monkeypatch):
    monkeypatch.setattr(Stack, "forward", lambda *_: torch.empty(2**60))
    code, _, err = polyseme("predict", classifier, "--input", "good")
    assert code == 2 and "Out of memory" in err


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_the_same_command_goes_on_after_kill_9_and_ctrl_c(polyseme, encoder, classifier):
    command = [
        "finetune",
        "reviews.csv",
        "--model",
        encoder,
        "--epochs",
        "30",
        "--device",
        "cpu",
        "--overwrite",
        "--out",
    ]
    shutil.copytree(classifier, "out")
    snapshots, errors = Path(".out.unfinished"), []
    every_step = (  # and slowly, so that a signal finds the run under way
        "import signal, time; from polyseme.training import fitting; from polyseme.cli import main;"
        "write = fitting.Fitting._snapshot; fitting._FIRST_SNAPSHOT = 0;"
        "fitting.Fitting._snapshot = lambda self: (write(self), time.sleep(0.2), 0)[-1];"
        "signal.signal(signal.SIGINT, signal.default_int_handler); main()"
    )

    def written():
        return [path.stat().st_mtime_ns for path in snapshots.glob("[!.]*.safetensors")]

    for stop, code in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        before = written()
        with subprocess.Popen([sys.executable, "-c", every_step, *command, "out"], stderr=subprocess.PIPE) as process:
            while written() == before and process.poll() is None:
                time.sleep(0.02)
            assert "Another run" in polyseme(*command, "out")[2]
            process.send_signal(stop)
            errors.append(process.communicate()[1].decode())
        assert process.returncode == code
        assert contents("out") == contents(classifier)
    assert "Resuming" in errors[1] and "same command" in errors[1] and "Traceback" not in errors[1]

    assert "Resuming" in polyseme(*command, "out", "--seed", "0")[2]  # a default, spelled out
    assert "Resuming" not in polyseme(*command, "unbroken")[2]
    assert contents("out")["model.safetensors"] == contents("unbroken")["model.safetensors"]
    assert not snapshots.exists()


def test_users_text_stays_text_on_a_cp949_console(classifier):
    arguments = "predict", str(classifier), "--input", "영화 😀 \x1b[2J good"
    code = "import sys; from polyseme.cli import main; main(sys.argv[1:]); main([*sys.argv[1:], '--json'])"
    line, as_json = run_python(code, *arguments, PYTHONIOENCODING="cp949").decode("cp949").splitlines()
    assert line.endswith("영화 \\U0001f600 \\x1b[2J good")
    assert json.loads(as_json)["input"] == [arguments[-1]]


def test_help_and_inspect_load_nothing_heavy(tmp_path):
    code = "import sys; from polyseme.cli import main; main(['--help']); main(sys.argv[1:]); print(*sys.modules)"
    loaded = run_python(code, "inspect", write_csv(tmp_path / "reviews.csv", reviews(9))).decode().split()
    assert "polyseme.data.inspection" in loaded and not {"torch", "numba", "sklearn", "huggingface_hub"} & {*loaded}
