"""Caps on what one test may add to its process's memory and time, far above what linear work takes."""

import signal
import sys

import psutil
import pytest

MOST_BYTES, MOST_SECONDS = 3 << 30, 120


@pytest.fixture(autouse=True)
def capped():
    if sys.platform != "linux":
        pytest.skip("the cap on memory is Linux's")
    import resource

    limits = resource.getrlimit(resource.RLIMIT_DATA)
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"over {MOST_SECONDS} s of processor time"))
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + MOST_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)
    resource.setrlimit(resource.RLIMIT_DATA, limits)
    signal.signal(signal.SIGPROF, handler)
