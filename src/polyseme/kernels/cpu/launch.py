"""Compiling kernels, caching them on disk, and running them on tensors with torch's threads."""

import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import torch
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.extending import intrinsic

Array = np.ndarray
Lanes = Any  # a compiled vector: see vectors.py
# numba compiles a helper anew for each of Python's own constants, but not for NumPy's.
TRUE, FALSE, whole = cast(bool, np.True_), cast(bool, np.False_), cast(type[int], np.int64)

NO_VECTOR: Array = np.zeros(0, np.float32)  # for a bias that is not there: a None would be compiled for anew

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_helper = partial(numba.njit, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
_calling_thread = threading.local()  # numba's thread count is a setting of each
_TENSORS = {torch.Tensor, torch.nn.Parameter}
_BITS = {torch.bfloat16: torch.int16, torch.float16: torch.uint16}
_LEAST_TO_SHARE = 16_384  # elements; below this, waking a thread costs more than it saves

# numba notices an edit to a kernel's own file only, so the cache's names carry a checksum of all that kernels call.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[1] / "noise.py"]
_EDITION = f"{zlib.crc32(b''.join(path.read_bytes() for path in _SOURCES)):08x}"


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that kernels call."""
    return _helper(forceinline=True)(function)  # type: ignore[no-any-return]


def called[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper too large to copy into each place that calls it."""
    return _helper()(function)  # type: ignore[no-any-return]


def borrowing[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that makes and returns no array. It counts no references, which threads would contend for."""
    return _helper(forceinline=True, _nrt=False)(function)  # type: ignore[no-any-return]


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Each ends in a checksum, and a damaged one counts as absent: numba would fail on it for good, or run it."""

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[BytesIO]:
        yield (content := BytesIO())
        with suppress(OSError), super()._open_for_write(path) as file:  # on a full disk, the next run compiles too
            file.write(content.getvalue() + zlib.crc32(content.getvalue()).to_bytes(4))

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None


def _is_intact(path: str) -> bool:
    with suppress(OSError):
        content = Path(path).read_bytes()
        return len(content) > 4 and zlib.crc32(content[:-4]).to_bytes(4) == content[-4:]
    return False


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba's own first gets ready to compile, for a quarter of a second. Stored code needs only the runtime."""

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _cached(function: Callable[..., None], parallel: bool = False) -> Any:
    dispatcher = numba.njit(parallel=parallel, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written, so every process compiles for itself
        dispatcher._cache = _QuickCache(function)
    return dispatcher


class Kernel:
    """Wraps `body(part, parts, *arguments)`, which does one thread's share. Calling it runs every part."""

    def __init__(self, body: Callable[..., None]) -> None:
        body.__qualname__ += f"_{_EDITION}"
        self._one_part = _cached(body)
        self._addresses: dict[bytes, int] = {}

    def __call__(self, first: Any, *others: Any, work: int | None = None) -> None:
        """`work` is the elements that it will read, if those are not the first tensor's."""
        arguments = tuple([as_array(each) if type(each) in _TENSORS else each for each in (first, *others)])
        parts = most_parts()
        if parts > 1 and (work or first.numel()) >= _LEAST_TO_SHARE and _pool_owner() == os.getpid():
            if getattr(_calling_thread, "parts", None) != parts:
                numba.set_num_threads(min(parts, numba.config.NUMBA_NUM_THREADS))
                _calling_thread.parts = parts
            _every_part(self._address(arguments), parts, arguments)
        else:
            self._one_part(0, 1, *arguments)

    def _address(self, arguments: tuple[Any, ...]) -> int:
        """Of the machine code for these types. A parallel loop that named the body would compile it four more times."""
        kinds = compute_fingerprint(arguments)
        if kinds not in self._addresses:
            signature = tuple(map(numba.typeof, (0, 1, *arguments)))
            self._one_part.compile(signature)
            code = self._one_part.overloads[signature]
            self._addresses[kinds] = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
        return self._addresses[kinds]


def applied(function: type[torch.autograd.Function], *arguments: Any) -> torch.Tensor:
    return function.apply(*arguments)  # type: ignore[no-any-return]


def most_parts() -> int:
    return torch.get_num_threads()


@called
def on_cache_lines(size: int, like: Array) -> Array:
    """Room that starts on one. A vector that lay across two would take twice as long to load."""
    room = np.empty(size + 64 // like.itemsize, like.dtype)
    skipped = -np.int64(room.ctypes.data) % 64 // like.itemsize
    return room[skipped : skipped + size]


@compiled
def share(count: int, part: int, parts: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)


@intrinsic  # type: ignore[untyped-decorator]
def _pointer_to(_: Any, arguments: Any) -> Any:
    """A parallel loop that took many arrays by value would take half a minute to compile."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, context.get_value_as_data(builder, arguments, values[0]))

    return numba.types.CPointer(arguments)(arguments), generate


@intrinsic  # type: ignore[untyped-decorator]
def _call(_: Any, address: Any, part: Any, parts: Any, arguments: Any) -> Any:
    """Calls a kernel's body, and returns whether it raised."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kinds, convention = (parts, parts, *arguments.dtype), context.call_conv
        body = builder.inttoptr(values[0], convention.get_function_type(numba.none, kinds).as_pointer())
        others = cgutils.unpack_tuple(builder, context.unpack_value(builder, arguments.dtype, values[3]))
        operands = [values[1], values[2], *others]
        return convention.call_function(builder, body, numba.none, kinds, operands)[0].is_error

    return numba.boolean(address, part, parts, arguments), generate


@partial(_cached, parallel=True)
def _every_part(address: int, parts: int, arguments: tuple[Any, ...]) -> None:
    failures, pointer = 0, _pointer_to(arguments)
    for part in numba.prange(parts):
        failures += _call(address, part, parts, pointer)
    if failures:
        raise MemoryError("a kernel could not allocate its scratch space")  # the one thing a body can raise


@cache
def _pool_owner() -> int | None:
    """The process that may use numba's threads, if any.

    Only the OpenMP layer will do, since it shares torch's threads: another pool would fight them, and `workqueue`
    aborts under concurrent calls. OpenMP does not survive a fork, so a child runs its kernels on one thread.
    """
    if sys.platform == "darwin":  # numba would load a second OpenMP runtime there, which aborts the process
        return None
    if numba.config.THREADING_LAYER == "default":
        numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
    threads = torch.get_num_threads()
    numba.get_num_threads()  # starts the pool, which resets OpenMP's thread count
    torch.set_num_threads(threads)
    return os.getpid() if numba.threading_layer() == "omp" else None


def as_array(tensor: torch.Tensor) -> Array:
    bits = _BITS.get(tensor.dtype)
    return (tensor.view(bits) if bits else tensor).numpy(force=True)
