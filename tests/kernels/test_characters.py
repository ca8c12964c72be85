"""Filters along words: the plain form against a convolution over every place, and the fast form against that."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from polyseme.kernels.cpu import launch
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.plain import Kernels
from polyseme.layers.characters import BYTE_ROWS, spelled_out
from tests.support import assert_close

KERNEL_SETS = {
    "plain": (Kernels(), 1e-5),
    "fp32": (CpuKernels(), 1e-5),
    "bf16": (FusedKernels(torch.bfloat16), 3e-2),
}


def convolved(spellings, table, filters):
    vectors = table[spellings].mT  # (words, width, places)
    kernels = [each.weight.unflatten(1, (-1, table.shape[1])).mT for each in filters]
    found = [functional.conv1d(vectors, kernel, each.bias) for kernel, each in zip(kernels, filters, strict=True)]
    return torch.cat([each.max(2).values for each in found], dim=1)


@pytest.mark.parametrize(("kernels", "tolerance"), KERNEL_SETS.values(), ids=KERNEL_SETS)
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    words=st.lists(st.text("abcdeé한", min_size=1, max_size=30), min_size=1, max_size=12),
    width=st.sampled_from([4, 16]),
    shapes=st.lists(st.tuples(st.integers(1, 7), st.sampled_from([16, 48])), min_size=1, max_size=4),
)
@example(words=["x" * size for size in range(39, 51)], width=16, shapes=[(1, 16), (4, 32), (7, 64)])  # little filler
def test_against_a_convolution_over_every_place(kernels, tolerance, words, width, shapes):
    with torch.random.fork_rng(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "most_parts", lambda: 3)
        patch.setattr(launch, "_LEAST_TO_SHARE", 200)
        torch.manual_seed(0)
        table = torch.randn(BYTE_ROWS, width, requires_grad=True)
        filters = nn.ModuleList(nn.Linear(span * width, channels) for span, channels in shapes)
        spellings, lengths = spelled_out(words, 50)
        expected = convolved(spellings, table, filters)
        found = kernels.strongest_matches(spellings, lengths, table, filters)
        with torch.no_grad():
            assert torch.equal(kernels.strongest_matches(spellings, lengths, table, filters), found)
        weights, leaves = torch.randn(expected.shape), [table, *filters.parameters()]
        ours, theirs = ([y, *torch.autograd.grad((y * weights).sum(), leaves)] for y in (found, expected))
    assert found.dtype == kernels.dtype
    for each, right in zip(ours, theirs, strict=True):
        assert_close(each, right, tolerance)


def test_channels_that_fill_no_vector():
    table, filters, words = torch.randn(BYTE_ROWS, 4), [nn.Linear(8, 5)], spelled_out(["a", "word"], 50)
    assert_close(CpuKernels().strongest_matches(*words, table, filters), convolved(words[0], table, filters), 1e-5)
