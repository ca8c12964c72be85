import numba
import numpy as np
import pytest
from numba.core.caching import CacheImpl

from polyseme.kernels.cpu import launch
from tests.faults.disks import files_limited_to
from tests.faults.mutations import flipped


def double(values):
    values[0] *= 2


@pytest.fixture
def is_compiled(tmp_path, monkeypatch):
    """Runs a kernel as a new process would, and says whether it had to be compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run():
        kernel, values = launch._cached(double), np.ones(1)
        kernel(values)
        assert values[0] == 2
        return not kernel.stats.cache_hits

    return run


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_damaged_code_is_compiled_again(is_compiled, tmp_path, pattern):
    assert is_compiled()
    for damage in (lambda _: b"", lambda whole: whole[:-100], lambda whole: flipped(whole, len(whole) // 2)):
        [file] = tmp_path.rglob(pattern)
        file.write_bytes(damage(file.read_bytes()))
        assert is_compiled() and not is_compiled()


def test_code_that_cannot_be_stored_still_runs(is_compiled):
    with files_limited_to(100):
        assert is_compiled()


def test_code_runs_where_there_is_no_folder_for_it(is_compiled, monkeypatch):
    """`make test-install` runs a whole model so, from a read-only install and home."""
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert is_compiled() and is_compiled()
