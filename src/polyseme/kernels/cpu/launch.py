"""Compiling kernels, caching them on disk, and running them on tensors with torch's threads."""

import os
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
import torch
from numba import prange

Function = TypeVar("Function", bound=Callable[..., Any])
Array = np.ndarray
Lanes = Any  # a compiled vector: see vectors.py

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_LEAST_TO_SHARE = 16_384  # elements; below this, waking a thread costs more than it saves

# numba notices an edit to a kernel's own file only, so the cache's names carry a checksum of all that kernels call.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[1] / "noise.py"]
_EDITION = f"{zlib.crc32(b''.join(path.read_bytes() for path in _SOURCES)):08x}"


def compiled(function: Function) -> Function:
    """A helper that kernels call."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)  # type: ignore[no-any-return]


class Kernel:
    """Wraps `body(part, parts, *arguments)`, which does one thread's share. Calling it runs every part."""

    def __init__(self, body: Callable[..., None]) -> None:
        name = f"{body.__name__}_{_EDITION}"
        body.__qualname__ = name
        self._one_part = numba.njit(cache=True, **_OPTIONS)(body)
        # A copy with its own globals, not a closure: numba cannot cache a closure over a compiled function.
        every_part = FunctionType(_every_part.__code__, {**globals(), "_body": self._one_part})
        every_part.__qualname__ = f"{name}_parallel"
        self._every_part = numba.njit(cache=True, parallel=True, **_OPTIONS)(every_part)

    def __call__(self, first: torch.Tensor, *others: Any) -> None:
        arguments = tuple(_array(value) if isinstance(value, torch.Tensor) else value for value in (first, *others))
        parts = most_parts()
        if parts > 1 and first.numel() >= _LEAST_TO_SHARE and _pool_owner() == os.getpid():
            numba.set_num_threads(min(parts, numba.config.NUMBA_NUM_THREADS))  # a setting of the calling thread
            self._every_part(parts, arguments)
        else:
            self._one_part(0, 1, *arguments)


def most_parts() -> int:
    return torch.get_num_threads()


@compiled
def share(count: int, part: int, parts: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)


_body: Any  # each kernel's copy of `_every_part` has its own


def _every_part(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in prange(parts):
        _body(np.int64(part), parts, *arguments)  # noqa: F821


@cache
def _pool_owner() -> int | None:
    """The process that may use numba's threads, if any.

    Only the OpenMP layer will do, since it shares torch's threads: another pool would fight them, and `workqueue`
    aborts under concurrent calls. OpenMP does not survive a fork, so a child runs its kernels on one thread.
    """
    if numba.config.THREADING_LAYER == "default":
        numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
    threads = torch.get_num_threads()
    numba.get_num_threads()  # starts the pool, which resets OpenMP's thread count
    torch.set_num_threads(threads)
    return os.getpid() if numba.threading_layer() == "omp" else None


def _array(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
