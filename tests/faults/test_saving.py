"""Kills, full disks and rival runs while something is written, and damage to what was kept for later."""

import itertools
import math
import multiprocessing
import os
import random
import shutil
import signal
import sys

import pytest
import torch

import polyseme
from polyseme.checkpoint.source import locate
from polyseme.errors import OutputError
from polyseme.files import read_json, write_json
from polyseme.training import fitting
from polyseme.training.snapshots import Snapshots
from polyseme.training.trainer import Trainer
from polyseme.workflows.compare.store import Result, Store
from tests.faults.disks import files_limited_to
from tests.faults.mutations import flipped
from tests.support import reviews

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod"}
forks = pytest.mark.skipif(sys.platform != "linux", reason="forks")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def out(classifier, tmp_path):
    """Holds the earlier model."""
    return shutil.copytree(classifier, tmp_path / "models" / "out")


@pytest.fixture
def finetune(encoder, out, monkeypatch):
    """With a snapshot after every step."""
    monkeypatch.setattr(fitting, "_FIRST_SNAPSHOT", 0)
    monkeypatch.setattr(fitting, "_SNAPSHOT_SHARE", math.inf)
    options = {"epochs": 2, "batch_size": 8, "lr": 5e-3, "baseline": False, "overwrite": True, "threads": 1}
    threads = torch.get_num_threads()
    yield lambda: polyseme.finetune(reviews(20), model=encoder, out=out, **options)
    torch.set_num_threads(threads)


def content(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def changes_made(work, killed_at=None):
    """Does the work in a child, which gets a SIGKILL just before that one of its changes to the disk."""
    forking = multiprocessing.get_context("fork")
    count = forking.RawValue("i")

    def watch(event, arguments):
        if event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            if count.value == killed_at:
                os.kill(os.getpid(), signal.SIGKILL)
            count.value += 1

    child = forking.Process(target=lambda: (torch.set_num_threads(1), sys.addaudithook(watch), work()), daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == (0 if killed_at is None else -signal.SIGKILL)
    return count.value


def survives_kills(work, out, classifier, samples, last):
    """At random changes, and at each of the last ones, where the folders trade places."""

    def restore():
        shutil.rmtree(out)
        shutil.copytree(classifier, out)

    earlier, seen = content(out), set()
    work()
    later = weights(out)
    restore()
    changes = changes_made(work)
    for point in [*random.Random(0).sample(range(changes - last), samples), *range(changes - last, changes)[::2]]:
        restore()
        changes_made(work, killed_at=point)
        found = polyseme.load(out).description.folder
        assert content(found) == earlier or weights(found) == later
        seen.add(weights(found))
        work()
        assert weights(out) == later and list(out.parent.iterdir()) == [out]
    assert len(seen) == 2


@forks
def test_a_kill_while_saving(encoder, classifier, out):
    model = polyseme.load(encoder)
    survives_kills(lambda: model.save(out, overwrite=True), out, classifier, samples=8, last=18)


@forks
def test_a_kill_while_fine_tuning(finetune, classifier, out, capsys):
    survives_kills(finetune, out, classifier, samples=8, last=2)
    assert "Resuming at step" in capsys.readouterr().err


def test_a_second_run_is_refused_and_the_first_finishes(finetune, out, monkeypatch):
    finetune()
    alone, advance = weights(out), Trainer.advance

    def with_a_rival(trainer):
        if trainer.step == 2:
            with pytest.raises(OutputError, match="Another run is training into"):
                finetune()
        return advance(trainer)

    monkeypatch.setattr(Trainer, "advance", with_a_rival)
    finetune()
    assert weights(out) == alone and list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("room", [0, 2000, 50_000])
def test_a_model_that_does_not_fit(encoder, out, room):
    model, earlier = polyseme.load(encoder), content(out)
    with files_limited_to(room), pytest.raises(OutputError, match=r"Cannot write .*models.out"):
        model.save(out, overwrite=True)
    assert content(out) == earlier and list(out.parent.iterdir()) == [out]


def test_a_run_whose_model_does_not_fit_goes_on_from_its_snapshot(finetune, out, monkeypatch, capsys):
    earlier, save = content(out), polyseme.Model.save

    def cramped(*arguments):
        with files_limited_to(50_000):
            save(*arguments)

    with monkeypatch.context() as patch, pytest.raises(OutputError):
        patch.setattr(polyseme.Model, "save", cramped)
        finetune()
    assert content(out) == earlier
    steps = finetune().report.steps
    assert f"Resuming at step {steps} of {steps}" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx", ".parquet", ".npy"])
def test_results_that_do_not_fit(classifier, tmp_path, suffix):
    model, texts = polyseme.load(classifier), [row["text"] for row in reviews(300)]
    run, file = model.embed if suffix == ".npy" else model.predict, tmp_path / f"results{suffix}"
    run(texts, file)
    earlier = file.read_bytes()
    with files_limited_to(len(earlier) // 2), pytest.raises(OutputError, match=f"Cannot write .*results{suffix}"):
        run(texts, file)
    assert content(tmp_path) == {file.name: earlier}


def test_a_snapshot_that_does_not_fit_keeps_the_last(tmp_path):
    snapshots = Snapshots(tmp_path / "run.safetensors")
    snapshots.write({"step": 1}, {"weight": torch.ones(4000)})
    with files_limited_to(8000), pytest.raises(OutputError):
        snapshots.write({"step": 2}, {"weight": torch.ones(4000)})
    assert snapshots.notes() == {"step": 1} and list(tmp_path.iterdir()) == [snapshots.path]


def test_a_damaged_snapshot_is_never_resumed(tmp_path):
    snapshots = Snapshots(tmp_path / "run.safetensors")
    snapshots.write({"step": 1}, {"weight": torch.ones(8)})
    whole = snapshots.path.read_bytes()
    for at, damage in itertools.product(range(len(whole)), [flipped, lambda whole, at: whole[:at]]):
        snapshots.path.write_bytes(damage(whole, at))
        assert snapshots.notes() is None


def test_a_changed_conversion_is_made_again(tmp_path):
    (source := tmp_path / "vectors.txt").write_text("good 1 2\nbad 3 4\n")
    for name in ("model.safetensors", "words.json"):
        whole = (file := locate(source) / name).read_bytes()
        file.write_bytes(flipped(whole, -20))
        os.utime(file, (0, 0))  # the clock may not have moved since it was made
        assert (locate(source) / name).read_bytes() == whole


def test_a_changed_result_of_a_comparison_is_not_believed(tmp_path):
    store, result = Store(tmp_path), Result({"accuracy": 0.5}, {"accuracy": [0.4, math.nan]})
    store.record("cell", result)
    assert store.result("cell").scores == result.scores
    [file] = tmp_path.rglob("cell.json")
    write_json(file, read_json(file) | {"scores": {"accuracy": 0.9}})
    assert store.result("cell") is None
