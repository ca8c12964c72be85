import errno
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from polyseme.checkpoint.publishing import check_destination, publishing
from polyseme.errors import OutputError
from polyseme.files import read_json, replacing, write_json

FILES = ["1_Pooling/config.json", "config.json", "polyseme.json"]

# Dies without any tidying, as under kill -9, just before its nth change to the disk.
DYING = f"""
import itertools, os, sys
from pathlib import Path
from polyseme.checkpoint.publishing import publishing
from polyseme.files import write_json

changes = itertools.count()
def die(event, _):
    if event in ("os.rename", "os.rmdir") and next(changes) == int(sys.argv[2]):
        os._exit(9)
with publishing(Path(sys.argv[1]), overwrite=True) as staging:
    for name in {FILES}:
        write_json(staging / name, {{"version": 2}})
    sys.addaudithook(die)
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "감성 분석"


def publish(out, version, overwrite=False):
    with publishing(out, overwrite) as staging:
        assert not list(staging.iterdir())
        for name in FILES:
            write_json(staging / name, {"version": version})


def version_of(out):
    (version,) = {read_json(out / name)["version"] for name in FILES}
    return version


@pytest.mark.parametrize("exists", [False, True])
def test_a_missing_or_empty_folder_receives_the_model(out, exists):
    if exists:
        out.mkdir()
    publish(out, 1)
    assert read_json(out / "polyseme.json") == {"version": 1, "files": FILES}
    assert list(out.parent.iterdir()) == [out]


def test_checking_makes_nothing_and_publishing_makes_the_parents(out):
    check_destination(out / "a" / "b", overwrite=False)
    assert not out.exists()
    publish(out / "a" / "b", 1)
    assert version_of(out / "a" / "b") == 1


def test_only_overwrite_replaces_a_model(out):
    publish(out, 1)
    (out / ".DS_Store").touch()
    with pytest.raises(OutputError, match="--overwrite"):
        publish(out, 2)
    publish(out, 3, overwrite=True)
    assert version_of(out) == 3
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("name", ["notes.txt", "1_Pooling/notes.txt", ".git/HEAD", "polyseme.json"])
@pytest.mark.parametrize("finished", [False, True])
def test_a_folder_with_anything_else_is_never_replaced(out, name, finished):
    if finished:
        publish(out, 1)
    write_json(out / name, "mine")
    with pytest.raises(OutputError, match="did not save"):
        publish(out, 2, overwrite=True)
    assert read_json(out / name) == "mine"


def test_a_file_that_arrives_during_the_save_is_kept(out):
    publish(out, 1)
    with pytest.raises(OutputError, match=r"notes\.txt"), publishing(out, overwrite=True) as staging:
        write_json(staging / "polyseme.json", {})
        (out / "notes.txt").touch()
    assert version_of(out) == 1


def test_a_full_disk_names_the_destination_and_keeps_the_earlier_model(out):
    publish(out, 1)
    with (
        pytest.raises(OutputError, match=r"감성 분석.weights: the disk is full"),
        publishing(out, overwrite=True) as staging,
        replacing(staging / "weights"),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert version_of(out) == 1
    assert list(out.parent.iterdir()) == [out]


def test_an_interrupt_between_the_two_moves_puts_the_earlier_model_back(out, monkeypatch):
    publish(out, 1)
    rename = os.rename

    def interrupted(source, target):
        if Path(source).name == "new":
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(os, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        publish(out, 2, overwrite=True)
    assert version_of(out) == 1


def test_a_kill_at_any_point_leaves_one_whole_model(out):
    seen = set()
    for step in itertools.count():
        publish(out, 1, overwrite=True)
        code = subprocess.run([sys.executable, "-c", DYING, out, str(step)]).returncode
        assert code in (0, 9)
        was_there = out.exists()
        with pytest.raises(OutputError, match="--overwrite"):
            check_destination(out, overwrite=False)
        seen.add((was_there, version_of(out)))
        assert list(out.parent.iterdir()) == [out]
        if code == 0:
            break
    assert seen == {(True, 1), (False, 1), (True, 2)}


def test_a_second_run_does_not_disturb_the_first(out):
    with publishing(out, overwrite=False) as staging:
        write_json(staging / "polyseme.json", {"version": 1})
        with pytest.raises(OutputError, match="Another run"):
            publish(out, 2)
    assert read_json(out / "polyseme.json")["version"] == 1


def test_a_link_stays_a_link(out, tmp_path):
    link = tmp_path / "latest"
    link.symlink_to(out)
    publish(link, 1)
    publish(link, 2, overwrite=True)
    assert link.is_symlink()
    assert version_of(out) == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "working directory"), ("..", "working directory"), ("file", "is a file"), ("file/model", "is a file")],
)
def test_places_that_cannot_hold_a_model(out, monkeypatch, name, message):
    out.mkdir()
    (out / "file").touch()
    monkeypatch.chdir(out)
    with pytest.raises(OutputError, match=message):
        check_destination(Path(name), overwrite=True)


def test_a_forbidden_place_is_refused_before_the_work(out, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(OutputError, match="may not write"):
        check_destination(out, overwrite=False)
