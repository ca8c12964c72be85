"""Our own multiplies, against torch's in double precision."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import polyseme
from polyseme.kernels.cpu import launch
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.vectors import FEATURES
from polyseme.kernels.plain import ACTIVATIONS
from tests.support import SIZES, assert_close, run_python, tiny_model

needs_int8 = pytest.mark.skipif("avx2" not in FEATURES, reason="int8 needs AVX2")
INT8 = FusedKernels(int8=True)
SETS = [
    pytest.param(FusedKernels(), 1e-5, id="fp32"),
    pytest.param(FusedKernels(torch.bfloat16), 2e-2, id="bf16"),
    pytest.param(INT8, 4e-2, id="int8", marks=needs_int8),
]
every_set = pytest.mark.parametrize(("kernels", "tolerance"), SETS)
seeded = settings(max_examples=40, deadline=None, derandomize=True)


@pytest.fixture(autouse=True)
def uneven_parts(monkeypatch):
    monkeypatch.setattr(launch, "most_parts", lambda: 3)
    torch.manual_seed(0)


def exactly(x, linear):
    return nn.functional.linear(
        x.double(), linear.weight.double(), None if linear.bias is None else linear.bias.double()
    )


@every_set
@seeded
@given(
    rows=st.integers(0, 14) | st.integers(230, 800), depth=st.integers(1, 70) | st.integers(250, 1100),
    outputs=st.integers(8, 140), biases=st.lists(st.booleans(), min_size=1, max_size=3), transposed=st.booleans(),
)  # fmt: skip
@torch.no_grad()
def test_any_shape(kernels, tolerance, rows, depth, outputs, biases, transposed):
    linears, x = [nn.Linear(depth, outputs, bias) for bias in biases], torch.randn(rows, depth).to(kernels.dtype)
    for linear in linears if transposed else ():  # as GPT-2 stores them
        linear.weight.data = linear.weight.T.contiguous().T
    for found, linear in zip(kernels.project_each(x, linears), linears, strict=True):
        assert found.shape == (rows, outputs)
        if rows:
            assert_close(found, exactly(x, linear), tolerance)


@pytest.mark.parametrize(("kernels", "tolerance"), SETS[:2])
@seeded
@given(rows=st.integers(0, 300), depth=st.integers(1, 300), outputs=st.integers(1, 300))
def test_gradients_of_any_shape(kernels, tolerance, rows, depth, outputs):
    linear, x = nn.Linear(depth, outputs), torch.randn(rows, depth).to(kernels.dtype).requires_grad_()
    inputs, gradient = [x, linear.weight], torch.randn(rows, outputs).to(kernels.dtype)
    expected = torch.autograd.grad(exactly(x, linear), inputs, gradient.double())
    for found, wanted in zip(torch.autograd.grad(kernels.project(x, linear), inputs, gradient), expected, strict=True):
        assert found.shape == wanted.shape
        if wanted.numel():
            assert_close(found, wanted, tolerance)


@every_set
@pytest.mark.parametrize("activation", ACTIVATIONS)
@torch.no_grad()
def test_activations(kernels, tolerance, activation):
    linear, x = nn.Linear(48, 80), torch.randn(9, 48).to(kernels.dtype)
    assert_close(kernels.activated(x, linear, activation), ACTIVATIONS[activation](exactly(x, linear)), tolerance)


@pytest.mark.parametrize("activation", ["gelu", "gelu-tanh"])
@torch.no_grad()
def test_gelu_in_bf16_errs_little_more_than_its_rounding(activation):
    identity, x = nn.Linear(16, 16, bias=False), torch.linspace(-12, 12, 1600)
    identity.weight.data, x = torch.eye(16), torch.cat([x, torch.tensor([-7e4, 7e4] * 8)]).view(-1, 16).bfloat16()
    found = FusedKernels(torch.bfloat16).activated(x, identity, activation)
    torch.testing.assert_close(found.float(), ACTIVATIONS[activation](x.float()), rtol=2**-8, atol=1e-4)


@torch.no_grad()
def test_bf16_logits_survive_a_huge_channel_whose_weights_hardly_vary():
    """As in GPT-2."""
    vocabulary, x = torch.randn(2000, 64) / 8, torch.randn(3, 64).bfloat16().float()
    vocabulary[:, 7], x[:, 7] = vocabulary[:, 7] / 100 - 0.4, 200
    assert (FusedKernels(torch.bfloat16).logits(x, vocabulary, None) - x @ vocabulary.T).abs().max() < 0.02


@every_set
@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
@torch.no_grad()
def test_a_row_is_the_same_to_the_bit_beside_any_others(kernels, tolerance, fault):
    linear, x = nn.Linear(640, 100), torch.randn(500, 640).to(kernels.dtype)
    x[3, 600] = fault
    together = kernels.project(x, linear)
    assert not together[3].isfinite().any()
    for row in (0, 4, 499):
        assert torch.equal(together[row], kernels.project(x[row : row + 1], linear)[0])


@every_set
@torch.no_grad()
def test_an_edit_to_any_packed_tensor_is_seen(kernels, tolerance):
    linears, x = [nn.Linear(32, 16) for _ in range(3)], torch.randn(4, 32).to(kernels.dtype)
    for edited in (linears[2].bias, linears[2].weight):
        kernels.project_each(x, linears)
        edited.add_(1)
        assert_close(kernels.project_each(x, linears)[2], exactly(x, linears[2]), tolerance)
    linears[0].weight[0, 0] = torch.nan
    assert kernels.project(x, linears[0])[:, 0].isnan().all()


@needs_int8
@torch.no_grad()
def test_int8_survives_outlying_channels_and_tokens_and_weights_that_share_a_mean():
    linear, x = nn.Linear(256, 64), torch.randn(32, 256)
    x[:, 7] *= 1000
    x[3] *= 1000
    linear.weight[:, 7] /= 1000  # so that the small channels matter
    linear.weight += torch.randn(256)
    found, expected = (each - each.mean(1, keepdim=True) for each in (INT8.project(x, linear), exactly(x, linear)))
    assert torch.cosine_similarity(found, expected).min() > 0.999


@needs_int8
@pytest.mark.parametrize("model_type", SIZES)
def test_int8_runs_every_family(tmp_path, model_type):
    tiny_model(tmp_path, model_type, noise=0.02)
    model, texts = polyseme.load(tmp_path, precision="fp32", device="cpu"), ["the film was good", "a poor plot " * 9]
    exact, model.kernels = model.embed(texts), INT8
    assert 0 < np.abs(model.embed(texts) - exact).max() < 0.03 * np.abs(exact).max()


ON_AVX2 = """
import sys, torch
from polyseme.kernels.cpu.fused import FusedKernels
x, weight = torch.load(sys.argv[1])
torch.save([FusedKernels(int8=int8).multiply(x, weight, None) for int8 in (False, True)], sys.argv[1])
"""


@pytest.mark.skipif(not FEATURES & {"avx512f", "avxvnni"}, reason="on this CPU, every other test is of AVX2")
def test_avx2_alone_gives_the_same_products(tmp_path):
    """Its int8 instruction saturates unless the signs are arranged for it. Rows like the weights make large sums."""
    weight = torch.randn(70, 600)
    torch.save([x := weight[:13], weight], file := tmp_path / "factors.pt")
    run_python(ON_AVX2, file, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma,+f16c")
    fp32, int8 = torch.load(file)
    assert_close(fp32, x @ weight.T, 1e-5)
    assert_close(int8, INT8.multiply(x, weight, None), 1e-3)
