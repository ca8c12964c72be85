"""The plain LSTM against torch's, and the fast one against the plain one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from polyseme.kernels.cpu import launch
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.plain import Kernels
from polyseme.kernels.recurrence import Cell, State, Walk
from polyseme.packing import Steps, offsets
from tests.support import assert_close

KERNEL_SETS = {
    "fp32": (CpuKernels(), 1e-5),
    "fp32-fused": (FusedKernels(), 1e-5),
    "bf16": (FusedKernels(torch.bfloat16), 3e-2),
}
every_set = pytest.mark.parametrize(("kernels", "tolerance"), KERNEL_SETS.values(), ids=KERNEL_SETS)


@pytest.fixture(autouse=True, scope="module")
def uneven_parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "most_parts", lambda: 3)
        patch.setattr(launch, "_LEAST_TO_SHARE", 5000)
        yield


def counts_of(lengths):
    return Steps.of(offsets(np.array(lengths)), np.array(lengths)).counts


def random_walk(counts, inputs=32, cell=48, projected=0, clips=(0, 0), starts=False, seed=0):
    generator, width = torch.Generator().manual_seed(seed), projected or cell

    def drawn(*shape, deviation=None):
        values = torch.randn(shape, generator=generator) * (deviation or shape[-1] ** -0.5)
        return values.bfloat16().float().requires_grad_()

    matrices = drawn(4 * cell, inputs), drawn(4 * cell, deviation=0.5), drawn(4 * cell, width)
    weights = Cell(*matrices, drawn(width, cell) if projected else None, *clips)
    start = State(*(drawn(counts[0], size, deviation=0.5).detach() for size in (width, cell))) if starts else None
    return Walk(drawn(counts.sum(), inputs, deviation=1), weights, start)


def results_of(kernels, walks, counts, truncation=0):
    """Outputs and states with and without gradients, then the gradients."""
    leaves = [each for walk in walks for each in (walk.x, *walk.cell[:4]) if each is not None and each.requires_grad]
    walks = [  # the hidden matrix is no leaf, as under weight dropout
        Walk(x.to(kernels.dtype), cell._replace(hidden=cell.hidden * 1), start) for x, cell, start in walks
    ]
    with torch.no_grad():
        inferred = kernels.recur(walks, counts, truncation)
    learnt, generator = kernels.recur(walks, counts, truncation), torch.Generator().manual_seed(1)
    assert not any(part.requires_grad for _, state in learnt for part in state)
    loss = sum((outputs * torch.randn(outputs.shape, generator=generator)).sum() for outputs, _ in learnt)
    found = [each for outputs, state in inferred + learnt for each in (outputs, *state)]
    return [*found, *torch.autograd.grad(loss, leaves)]


def assert_twins(kernels, tolerance, *arguments):
    for fast, plain in zip(results_of(kernels, *arguments), results_of(Kernels(), *arguments), strict=True):
        assert_close(fast, plain, tolerance)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("projected", [0, 6])
def test_the_plain_form_is_torchs(projected):
    counts, theirs = counts_of([5, 3, 3, 1]), nn.LSTM(7, 10, proj_size=projected)
    x, _, start = random_walk(counts, 7, 10, projected, starts=True)
    bias, projection = theirs.bias_ih_l0 + theirs.bias_hh_l0, getattr(theirs, "weight_hr_l0", None)
    cell = Cell(theirs.weight_ih_l0, bias, theirs.weight_hh_l0, projection, 0, 0)
    [(outputs, state)] = Kernels().recur([Walk(x, cell, start)], counts)
    expected, last = theirs(PackedSequence(x, torch.as_tensor(counts)), tuple(part[None] for part in start))
    ours, wanted = (torch.autograd.grad(y.square().sum(), [x, *theirs.parameters()]) for y in (outputs, expected.data))
    for found, right in zip([outputs, *state, *ours], [expected.data, last[0][0], last[1][0], *wanted], strict=True):
        assert_close(found, right, 1e-5)


@every_set
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    lengths=st.lists(st.integers(1, 12), min_size=1, max_size=20),
    inputs=st.sampled_from([2, 16, 50, 300]),
    cell=st.sampled_from([8, 16, 25, 50, 80]),
    projected=st.sampled_from([0, 0, 16, 22, 72]),
    ways=st.integers(1, 2),
    starts=st.booleans(),
    truncation=st.sampled_from([0, 1, 4]),
)
def test_any_shape(kernels, tolerance, lengths, inputs, cell, projected, ways, starts, truncation):
    counts = counts_of(lengths)
    walks = [random_walk(counts, inputs, cell, projected, starts=starts, seed=way) for way in range(ways)]
    assert_twins(kernels, tolerance, walks, counts, truncation)


@every_set
@pytest.mark.parametrize("projected", [0, 24])
def test_steps_of_several_runs(kernels, tolerance, projected):
    counts = counts_of([2] * 200 + [5] * 130 + [40])
    assert_twins(kernels, tolerance, [random_walk(counts, cell=40, projected=projected, starts=True)], counts, 3)


@every_set
def test_clipping(kernels, tolerance):
    counts = counts_of([9, 7, 7, 4] * 8)
    walks = [random_walk(counts, cell=40, projected=24, clips=(0.6, 0.15))]
    for fast, plain in zip(results_of(kernels, walks, counts), results_of(Kernels(), walks, counts), strict=True):
        allowed = tolerance if kernels.dtype == torch.float32 else 0.12  # rounding carries a few values over a limit
        assert (fast - plain).norm() < allowed * plain.norm()


@pytest.mark.parametrize("learner", range(5))
def test_frozen_weights(learner):
    walk = random_walk(counts := counts_of([4, 2]), projected=16)
    for index, each in enumerate((walk.x, *walk.cell[:4])):
        each.requires_grad_(index == learner)
    assert_twins(CpuKernels(), 1e-5, [walk], counts)


@pytest.mark.parametrize("kernels", [FusedKernels(int8=True), CpuKernels(narrow=True)], ids=["int8", "narrow"])
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16, torch.float16])
@torch.inference_mode()
def test_sets_for_inference(kernels, stored):
    walk = random_walk(counts := counts_of([6, 3]), projected=16)
    walks = [walk._replace(cell=Cell(*(each.to(stored) for each in walk.cell[:4]), 0, 0))]
    assert_close(kernels.recur(walks, counts)[0][0], Kernels().recur(walks, counts)[0][0], 1e-5)


@every_set
@torch.no_grad()
def test_batch_mates_change_nothing(kernels, tolerance):
    x, cell, _ = random_walk(counts := counts_of([9] + [5] * 20), projected=16)
    x, rows = x.to(kernels.dtype), offsets(counts)
    together = kernels.recur([Walk(x, cell)], counts)[0][0]
    assert torch.equal(together[rows], kernels.recur([Walk(x[rows], cell)], counts_of([9]))[0][0])


@every_set
def test_threads_share_weights_and_get_the_same_bits(kernels, tolerance):
    walks = [random_walk(counts := counts_of([9, 8, 5] * 9), projected=16, seed=way) for way in range(2)]
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: results_of(kernels, walks, counts), range(4))
    assert all(all(map(torch.equal, first, other)) for other in others)


def test_a_changed_weight_is_packed_again():
    kernels, walks = CpuKernels(), [random_walk(counts := counts_of([3, 2]))]
    kernels.recur(walks, counts)
    with torch.no_grad():
        walks[0].cell.input.neg_()
    assert_twins(kernels, 1e-5, walks, counts)


def test_a_second_backward_pass_is_refused():
    loss = CpuKernels().recur([random_walk(counts := counts_of([3]))], counts)[0][0].sum()
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
