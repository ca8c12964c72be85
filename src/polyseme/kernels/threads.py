"""How many threads to run. More than a container's quota allows makes every parallel step wait its turn."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch

from polyseme.errors import OptionError

_TORCH_DEFAULT = torch.get_num_threads()  # the physical cores, or OMP_NUM_THREADS

if hasattr(os, "register_at_fork"):  # a forked child would wait for ever for OpenMP threads that it does not have
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def use_threads(threads: int | None) -> None:
    """Sets the count for the whole process. With none given, a count that the program has set itself stands."""
    if threads is None and torch.get_num_threads() != _TORCH_DEFAULT:
        return
    if threads and threads > 8 * (os.cpu_count() or 1):
        raise OptionError(f"--threads {threads} is far more than this machine's cores. Try {usable_cores()}.")
    count = threads or min(_TORCH_DEFAULT, usable_cores())
    torch.set_num_threads(count)
    os.environ.setdefault("RAYON_NUM_THREADS", str(count))  # the tokenizers' pool


def usable_cores(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *(max(1, math.floor(quota)) for quota in _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """In cores: cgroup v1's, and v2's for this process's group and each one above it."""
    mount = root / "sys/fs/cgroup"
    sources = [[mount / "cpu/cpu.cfs_quota_us", mount / "cpu/cpu.cfs_period_us"], [mount / "cpu.max"]]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                group = Path(line.removeprefix("0::/"))
                sources += [[mount / folder / "cpu.max"] for folder in (group, *group.parents)]
    for files in sources:
        with suppress(OSError, ValueError):  # no such file, or the word "max"
            quota, period = (int(word) for file in files for word in file.read_text().split())
            if quota > 0:
                yield quota / period
