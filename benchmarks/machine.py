"""What all contenders share: threads, instructions and precisions. Importing this does not load torch."""

import os
import subprocess
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version

CAPS = {
    "avx2": {
        "ONEDNN_MAX_CPU_ISA": "AVX2",  # also the copies inside OpenVINO and CTranslate2
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2",
        "CT2_FORCE_CPU_ISA": "AVX2",
        "OV_CPU_MAX_ISA": "AVX2",
    }
}
CANNOT_BE_CAPPED = {"onnxruntime"}
_LIBRARIES = "torch", "transformers", "sentence-transformers", "openvino", "onnxruntime", "ctranslate2"


def cap(isa):
    """Libraries read these as they load, so the command starts again with them set."""
    if not CAPS[isa].items() <= os.environ.items():
        sys.exit(subprocess.call([sys.executable, *sys.orig_argv[1:]], env=os.environ | CAPS[isa]))


def share_threads():
    """Gives every process started from here on the threads that Polyseme would take."""
    import torch

    from polyseme.kernels.threads import usable_cores

    count = str(min(torch.get_num_threads(), usable_cores()))
    os.environ |= {"OMP_NUM_THREADS": count, "RAYON_NUM_THREADS": count}


def threads():
    return int(os.environ["OMP_NUM_THREADS"])


@cache
def precisions(device="cpu"):
    """Those that Polyseme has here, its default first. Not for a peer's process, whose allocator it would tune."""
    from polyseme.kernels.hardware import choose_kernels

    wanted = ["auto", "fp32", "int8"] if device == "cpu" else ["auto", "fp32"]
    return list(dict.fromkeys(choose_kernels(device=device, precision=each).precision for each in wanted))


def has_vnni():
    """Without it, the libraries' int8 multiplies saturate or crawl."""
    import torch

    found = torch.cpu.get_capabilities()
    return os.environ.get("ONEDNN_MAX_CPU_ISA") != "AVX2" and bool(found.get("avx512_vnni") or found.get("avx_vnni"))


def description(device="cpu"):
    import torch

    cpu = torch.cpu.get_capabilities()["cpu_name"], torch.backends.cpu.get_cpu_capability(), f"{threads()} threads"
    hardware = cpu if device == "cpu" else [torch.cuda.get_device_name(device)]
    return ", ".join([*hardware, *filter(None, map(_version, _LIBRARIES))])


def _version(library):
    try:
        return f"{library} {version(library)}"
    except PackageNotFoundError:
        return None
