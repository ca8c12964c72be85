import errno
import os

import pytest

from polyseme.errors import ModelError, OutputError
from polyseme.files import named_within, read_json, read_object, replacing, write_json, writing


def test_a_file_is_replaced_only_when_complete(tmp_path):
    path = tmp_path / "새 폴더" / "결과.csv"
    for content in ("old", "new"):
        with replacing(path) as draft:
            draft.write_text(content)
            assert (draft.parent, draft.suffix) == (path.parent, ".csv")
            assert not path.exists() or path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("failure", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), OutputError)]
)
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, failure, seen):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(seen), replacing(path) as draft:
        draft.write_text("half")
        raise failure
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_open_in_excel(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(OutputError, match=r"out\.xlsx.*Excel"), replacing(tmp_path / "out.xlsx"):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("error", "mend"), [(OSError(errno.ENOSPC, "No space"), "disk is full"), (OSError("cable out"), "cable out")]
)
def test_refusals_name_the_path_and_the_mend(tmp_path, error, mend):
    with pytest.raises(OutputError, match=f"result.*{mend}"), writing(tmp_path / "result"):
        raise error


def test_files_and_folders_in_each_others_place(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    with pytest.raises(OutputError, match="a file stands"):
        write_json(tmp_path / "file" / "a.json", 1)
    with pytest.raises(OutputError, match="is a folder"):
        write_json(tmp_path / "folder", 1)


def test_links_stay_and_permissions_are_the_usual_ones(tmp_path):
    (tmp_path / "plain").touch()
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_json(tmp_path / "link", 1)
    assert read_json(tmp_path / "target") == 1
    assert (tmp_path / "target").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_json_keeps_hangul_readable_and_survives_lone_surrogates(tmp_path):
    value = {"label": "긍정", "file": "a\udcff.csv"}
    write_json(tmp_path / "a.json", value)
    assert '\n  "label": "긍정"' in (tmp_path / "a.json").read_text(encoding="utf-8")
    assert read_json(tmp_path / "a.json") == value


@pytest.mark.parametrize("content", [None, b"", b'{"a":', b"\xff\xfe\xfd", b"[]"])
def test_missing_or_damaged_json_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "config.json").write_bytes(content)
    with pytest.raises(ModelError, match=r"config\.json is (missing|damaged)"):
        read_object(tmp_path / "config.json")


@pytest.mark.parametrize("name", ["../a", "a/../../b", "/a", "..\\a", "C:a", None])
def test_a_name_may_not_leave_its_folder(tmp_path, name):
    with pytest.raises(ModelError, match="inside its folder"):
        named_within(tmp_path / "index.json", name)
