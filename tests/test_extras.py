import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from packaging import markers
from packaging.requirements import Requirement

import polyseme
from polyseme.checkpoint.foreign.elmo import convert_elmo
from polyseme.extras import install_command
from polyseme.pretraining.journal import require_tensorboard

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = sorted(EXTRAS.keys() - {"all", "dev", "peers"})


@pytest.mark.parametrize("extra", FOR_USERS)
def test_the_command_installs_the_extras_own_packages_into_this_python(extra):
    python, *words = shlex.split(install_command(extra))
    assert [python, *words[:3]] == [sys.executable, "-m", "pip", "install"]
    assert sorted(words[3:]) == sorted(line.partition(";")[0] for line in EXTRAS[extra])


def test_the_command_leaves_out_what_this_platform_cannot_have(monkeypatch):
    windows = markers.default_environment() | {"sys_platform": "win32"}
    monkeypatch.setattr(markers, "default_environment", lambda: dict(windows))
    assert "uvicorn" in install_command("serve")
    assert "uvloop" not in install_command("serve")


def test_all_holds_every_extra():
    assert sorted(Requirement(*EXTRAS["all"]).extras) == FOR_USERS


@pytest.mark.parametrize(
    ("extra", "module", "use"),
    [("tensorboard", "tensorboard", require_tensorboard), ("elmo", "h5py", lambda path: convert_elmo(*[path] * 3))],
)
def test_a_missing_extra_is_named_with_the_command(monkeypatch, tmp_path, extra, module, use):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "polyseme.checkpoint.foreign.hdf5", raising=False)
    with pytest.raises(polyseme.Error, match=f"needs the extra '{extra}'") as caught:
        use(tmp_path)
    assert str(caught.value).endswith(install_command(extra))
