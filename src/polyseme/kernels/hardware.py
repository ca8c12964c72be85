"""The choice of device, precision and kernel set."""

import ctypes
import os
import platform
from typing import Unpack

import torch

from polyseme.errors import OptionError
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.cpu.vectors import FEATURES
from polyseme.kernels.cuda.tuned import CudaKernels
from polyseme.kernels.plain import Kernels
from polyseme.kernels.threads import usable_cores, use_threads
from polyseme.options import HardwareOptions, Precision
from polyseme.reports.terminal import say

# The values of ONEDNN_MAX_CPU_ISA that rule each ability out.
_BEFORE_BF16 = {"SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE", "AVX512_CORE_VNNI"}
_BEFORE_AMX = _BEFORE_BF16 | {"AVX512_CORE_BF16", "AVX512_CORE_FP16"}


def choose_kernels(training: bool = False, **options: Unpack[HardwareOptions]) -> Kernels:
    use_threads(options.get("threads"))
    device, wanted = choose_device(options.get("device", "auto"), training), options.get("precision", "auto")
    kernels = _cpu_kernels(wanted, training) if device.type == "cpu" else _accelerator_kernels(device, wanted)
    if wanted not in ("auto", kernels.precision):
        say(f"This {device.type.upper()} has no fast {wanted} here, so the model runs in {kernels.precision}.")
    return kernels


def is_launched() -> bool:
    """Whether torchrun has started this process as one of several."""
    return _launchers("WORLD_SIZE") > 1


def share_cores(threads: int | None) -> None:
    """Among this machine's ranks. torchrun would leave each with one thread, by setting OMP_NUM_THREADS to 1."""
    ranks = _launchers("LOCAL_WORLD_SIZE")
    if threads is None and ranks > 1 and _launchers("OMP_NUM_THREADS") <= 1:
        physical = torch.cpu.get_capabilities().get("num_physical_cores") or usable_cores()
        threads = max(1, min(physical, usable_cores()) // ranks)
    use_threads(threads)


def _launchers(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def choose_device(name: str, training: bool) -> torch.device:
    return _ranks_device(str(name)) if training and is_launched() else _device(name)


def _ranks_device(name: str) -> torch.device:
    gpus, index = torch.cuda.device_count(), _launchers("LOCAL_RANK")
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    if name not in ("auto", "cuda"):
        raise OptionError(f"Several processes cannot share --device {name}. Pass cpu, or cuda for a GPU each.")
    if index >= gpus:
        raise OptionError(f"Each process needs a GPU, and this machine has {gpus}. Start fewer, or pass --device cpu.")
    return torch.device("cuda", index)


def _device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = {"auto": present[0], "cuda": "cuda:0"}.get(str(name), str(name))
    if name not in present:
        raise OptionError(f"There is no device {name!r} on this machine. Pass --device {' or '.join(present)}.")
    return torch.device(name)


def _accelerator_kernels(device: torch.device, wanted: Precision) -> Kernels:
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    dtype = torch.bfloat16 if native and wanted != "fp32" else torch.float32
    if device.type == "cuda" and torch.version.cuda:  # ROCm calls itself cuda too
        return CudaKernels(device, dtype, torch.cuda.get_device_properties(device).total_memory)
    return Kernels(device, dtype)


def _cpu_kernels(wanted: Precision, training: bool) -> Kernels:
    _keep_freed_memory()
    has_tiles = {"avx2", "fma"} <= FEATURES
    if wanted == "int8" and has_tiles:
        return FusedKernels(torch.bfloat16 if "avx512bf16" in FEATURES else torch.float32, int8=True)
    if wanted in ("auto", "bf16") and has_native_bf16():
        is_ours = "avx512bf16" in FEATURES and not _onednn_uses("amx_bf16", _BEFORE_AMX)
        return FusedKernels(torch.bfloat16) if is_ours else CpuKernels(torch.bfloat16)
    if wanted == "bf16" and not training:
        say("This CPU has no fast bf16 arithmetic, so the weights are bf16 and the sums are fp32.")
        return CpuKernels(narrow=True)
    # MKL, torch's BLAS, leaves AVX-512 unused on AMD. Elsewhere it is level with our tiles or ahead.
    is_behind = "avx512f" in FEATURES and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    return FusedKernels(library_trains=not is_behind) if has_tiles else CpuKernels()


def has_native_bf16() -> bool:
    x86 = _onednn_uses("avx512_bf16", _BEFORE_BF16)
    return x86 or (_onednn_uses("bf16", set()) and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported()))


def _onednn_uses(capability: str, too_old: set[str]) -> bool:
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")
    enabled = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return bool(enabled and torch.cpu.get_capabilities().get(capability) and cap.upper() not in too_old)


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and faulting them in again would cost a fifth of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        if not libc.mallopt(mmap_threshold, 1 << 27):
            libc.mallopt(mmap_threshold, 1 << 25)  # the most that versions before 2.35 accept
        libc.mallopt(trim_threshold, (1 << 31) - 1)
