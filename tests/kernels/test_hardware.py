import os

import pytest
import torch

import polyseme
from polyseme.kernels import hardware
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.threads import usable_cores
from tests.support import run_python

AVX2 = {"avx2": True, "fma": True}
AVX512 = AVX2 | {"avx512_f": True, "avx512_vnni": True, "avx512_bf16": True}
AMX = AVX512 | {"amx_bf16": True}
needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch was built without oneDNN")


@pytest.fixture
def cpu(monkeypatch):
    def pretend(flags, cap=""):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags | {"architecture": "x86_64"})
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", cap)
        monkeypatch.setattr(hardware, "FEATURES", {flag.replace("_", "") for flag in flags})

    return pretend


@needs_onednn
@pytest.mark.parametrize(
    ("flags", "cap", "wanted", "precision", "kind"),
    [
        (AVX2, "", "auto", "fp32", FusedKernels),
        (AVX2, "", "int8", "int8", FusedKernels),
        (AVX512, "", "auto", "bf16", FusedKernels),
        (AVX512, "", "fp32", "fp32", FusedKernels),
        (AVX512, "AVX2", "auto", "fp32", FusedKernels),
        (AVX512, "avx512_core_vnni", "auto", "fp32", FusedKernels),
        (AMX, "", "auto", "bf16", CpuKernels),
        (AMX, "AVX512_CORE_BF16", "auto", "bf16", FusedKernels),
        ({"neon": True}, "", "auto", "fp32", CpuKernels),
        ({"neon": True}, "", "int8", "fp32", CpuKernels),
    ],
)
def test_only_native_precisions_are_used(cpu, capsys, flags, cap, wanted, precision, kind):
    cpu(flags, cap)
    kernels = hardware.choose_kernels(device="cpu", precision=wanted)
    assert (kernels.precision, type(kernels)) == (precision, kind)
    assert ("runs in fp32" in capsys.readouterr().err) == (wanted not in ("auto", precision))


def test_bf16_is_never_emulated_but_may_halve_the_weights(cpu, capsys):
    cpu(AVX2)
    running = hardware.choose_kernels(device="cpu", precision="bf16")
    assert (running.precision, running.dtype) == ("bf16", torch.float32)
    assert "the sums are fp32" in capsys.readouterr().err
    assert hardware.choose_kernels(training=True, device="cpu", precision="bf16").precision == "fp32"
    assert "runs in fp32" in capsys.readouterr().err


def test_an_absent_device_is_named():
    with pytest.raises(polyseme.Error, match=r"no device 'cuda:99'.*cpu"):
        hardware.choose_kernels(device="cuda:99")


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, 64),
        ({"sys/fs/cgroup/cpu.max": "200000 100000"}, 2),
        ({"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        ({"proc/self/cgroup": "0::/pod/app", "sys/fs/cgroup/pod/cpu.max": "300000 100000"}, 3),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "400000", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_the_containers_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert usable_cores(tmp_path) == cores


LOADED = """
import os, sys, numpy, torch, polyseme
model = polyseme.load(sys.argv[1], device="cpu", threads=int(sys.argv[2]))
texts = ["the film was good " * 10] * 40
expected = model.embed(texts)
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_compiled_kernels_leave_the_thread_count_alone(encoder, threads):
    assert (
        int(run_python(LOADED + "print(torch.get_num_threads())", encoder, threads, NUMBA_NUM_THREADS="4")) == threads
    )


def test_eight_threads_without_openmp(encoder):
    work = """
from concurrent.futures import ThreadPoolExecutor
print(sum(numpy.allclose(each, expected, atol=1e-5) for each in ThreadPoolExecutor(8).map(model.embed, [texts] * 32)))
"""
    assert int(run_python(LOADED + work, encoder, 2, NUMBA_THREADING_LAYER="workqueue")) == 32


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_can_use_the_model(encoder):
    work = """
import multiprocessing
def embed(_):
    return model.embed(texts)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(sum(numpy.allclose(each, expected, atol=2e-2) for each in pool.map_async(embed, range(2)).get(60)))
"""
    assert int(run_python(LOADED + work, encoder, 2)) == 2
