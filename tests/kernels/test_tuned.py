"""Each fast kernel against its plain twin in fp32, outputs and gradients."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from polyseme.kernels.attention import Scores
from polyseme.kernels.cpu import elementwise, launch
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.noise import Noise
from polyseme.kernels.plain import AdamStep, Kernels
from polyseme.packing import Layout
from tests.support import assert_close

KERNEL_SETS = {
    "fp32": (CpuKernels(), 1e-5),
    "fp32-fused": (FusedKernels(), 1e-5),
    "bf16": (CpuKernels(torch.bfloat16), 3e-2),
    "bf16-fused": (FusedKernels(torch.bfloat16), 3e-2),
}
every_set = pytest.mark.parametrize(("kernels", "tolerance"), KERNEL_SETS.values(), ids=KERNEL_SETS)


@pytest.fixture(autouse=True)
def uneven_parts(monkeypatch):
    """Five parts on any host, and for small tensors too."""
    for module in (launch, elementwise):
        monkeypatch.setattr(module, "most_parts", lambda: 5)
    monkeypatch.setattr(launch, "_LEAST_TO_SHARE", 1000)


def drop_for(layout, rate):
    return Noise(seed=1, step=2).drop(rate, layout, "site") if rate else None


def assert_twins(kernels, tolerance, operation, shapes, *modules):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator).bfloat16() for shape in shapes]
    parameters = [parameter for module in modules for parameter in module.parameters()]
    for parameter in parameters:
        parameter.data = torch.randn(parameter.shape, generator=generator) * 0.3
    results = []
    for each in (kernels, Kernels()):
        leaves = [x.to(each.dtype, copy=True).requires_grad_() for x in inputs]
        output = operation(each, *leaves)
        weights = torch.randn(output.shape, generator=generator.manual_seed(1))
        with torch.no_grad():
            inferred = operation(each, *leaves)
        results.append([output, inferred, *torch.autograd.grad((output * weights).sum(), leaves + parameters)])
    for fast, plain in zip(*results, strict=True):
        assert_close(fast, plain, tolerance)


@every_set
@pytest.mark.parametrize("rows", [3, 400])  # on one thread, and on all
@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize("width", [48, 40])  # fused, and not a whole number of vectors
def test_feed_forward_and_norm(kernels, tolerance, rows, rate, width):
    drop = drop_for(Layout.packed(np.array([rows])), rate)
    up, down, norm = nn.Linear(width, 3 * width), nn.Linear(3 * width, width), nn.LayerNorm(width)
    shape = (rows, width)
    assert_twins(kernels, tolerance, lambda k, x: k.feed_forward(x, up, down, "gelu", drop), [shape], up, down)
    assert_twins(kernels, tolerance, lambda k, x, y: k.add_norm(x, y, norm, drop), [shape, shape], norm)
    for other in (norm, nn.LayerNorm(width, bias=False), nn.RMSNorm(width, 1e-6)):
        assert_twins(kernels, tolerance, lambda k, x, other=other: k.add_norm(x, None, other), [shape], other)
    gate = nn.Linear(width, 3 * width, bias=False)
    assert_twins(
        kernels, tolerance, lambda k, x: k.feed_forward(x, gate, down, "gelu-tanh", drop, up), [shape], gate, up, down
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    rows=st.integers(0, 140),
    outputs=st.integers(1, 40),
    inputs=st.sampled_from([16, 24, 80]),
    stored=st.sampled_from([torch.float32, torch.bfloat16, torch.float16]),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
@torch.no_grad()
def test_multiplying_by_a_matrix_as_it_is_stored(rows, outputs, inputs, stored, flags):
    (transposed, biased, narrow), generator = flags, torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(size, generator=generator) for size in [(rows, inputs), (outputs, inputs), outputs])
    weight = weight.bfloat16().to(stored)
    weight = weight.T.contiguous().T if transposed else weight
    product = CpuKernels(narrow=narrow).multiply(x, weight, bias if biased else None)
    torch.testing.assert_close(product, x @ weight.float().T + bias * biased, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("activation", "form"), [("gelu", "none"), ("gelu-tanh", "tanh")])
def test_gelu_is_exact_far_into_both_tails(activation, form):
    identity = nn.Linear(16, 16)
    identity.weight.data, identity.bias.data = torch.eye(16), torch.zeros(16)
    x = torch.cat([torch.linspace(-12, 12, 1600), torch.tensor([-7e4, 7e4] * 8)]).view(-1, 16)
    output = CpuKernels().feed_forward(x, identity, identity, activation, None)
    torch.testing.assert_close(output, nn.functional.gelu(x.double(), approximate=form).float(), rtol=1e-6, atol=1e-6)


@every_set
def test_a_nan_is_not_swallowed(kernels, tolerance):
    layout, x = Layout.packed(np.array([4])), torch.ones(4, 16, dtype=kernels.dtype)
    x[0, 0] = torch.nan
    key_value = torch.ones(4, 16, dtype=kernels.dtype)
    assert kernels.attend(x, key_value, key_value, layout, layout, Scores(1, 1.0), None)[0].isnan().all()
    assert kernels.add_norm(x, x, nn.LayerNorm(16))[0].isnan().all()
    assert kernels.feed_forward(x, nn.Linear(16, 16), nn.Linear(16, 16), "gelu", None)[0].isnan().all()


@every_set
@pytest.mark.parametrize("shape", [(3, 5), (512, 64)])
def test_adam_step_and_the_forms_derived_from_the_weight(kernels, tolerance, shape):
    torch.manual_seed(0)
    linear, x = nn.Linear(shape[1], shape[0]), torch.randn(8, shape[1]).to(kernels.dtype)
    gradient, step = torch.randn(shape).to(kernels.dtype), AdamStep(0.5, 0.9, 0.99, 0.98, 0.1, 1e-6)
    fast = [linear.weight, torch.randn(shape), torch.rand(shape)]
    plain = [tensor.detach().clone() for tensor in fast]
    kernels.project(x, linear)
    with torch.no_grad():
        kernels.project(x, linear)
        kernels.adam(fast[0], gradient, *fast[1:], step)
        Kernels().adam(plain[0], gradient, *plain[1:], step)
        assert_close(kernels.project(x, linear), linear(x.float()), tolerance)
    assert_close(kernels.project(x, linear), linear(x.float()), tolerance)
    assert torch.equal(kernels.multiplier.cast(linear.weight), linear.weight.to(kernels.dtype))
    for ours, twin in zip(fast, plain, strict=True):
        assert_close(ours, twin, 1e-6)
    assert_close(kernels.squared_norm(gradient), gradient.double().square().sum(), 1e-6)


@pytest.mark.parametrize("kernels", [kind(dtype=torch.bfloat16) for kind in (Kernels, CpuKernels, FusedKernels)])
@torch.no_grad()
def test_logits_are_not_rounded_to_bf16(kernels):
    vocabulary, x = torch.randn(50, 32).bfloat16().float(), torch.randn(3, 32).bfloat16().float()
    assert_close(kernels.logits(x, vocabulary, torch.full((50,), -1e5)), x @ vocabulary.T - 1e5, 1e-6)


def test_dropout_is_even_and_independent():
    layout = Layout.packed(np.array([300, 300]))

    def mask(seed=0, step=0, site="a"):
        return CpuKernels().drop(torch.ones(600, 512), Noise(seed, step).drop(0.1, layout, site)) == 0

    first = mask()
    assert first.float().mean() == pytest.approx(0.1, abs=0.003)
    neighbours = [first.roll(1, 0), first.roll(300, 0), first.roll(1, 1), mask(seed=1), mask(step=1), mask(site="b")]
    for other in neighbours:
        assert (first & other).float().mean() == pytest.approx(0.01, abs=0.001)
