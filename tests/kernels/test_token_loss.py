import pytest
import torch
from torch.nn import functional

from polyseme.kernels import token_loss
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.plain import Kernels
from tests.support import assert_close

KERNELS = {
    "plain": Kernels,
    "tuned": CpuKernels,
    "fused": lambda: FusedKernels(),
    "plain-bf16": lambda: Kernels(dtype=torch.bfloat16),
    "tuned-bf16": lambda: CpuKernels(torch.bfloat16),
}


def inputs(rows, biased=True):
    torch.manual_seed(0)
    x, vocabulary, bias = (torch.randn(shape, requires_grad=True) for shape in [(rows, 16), (70, 16), (70,)])
    return x, vocabulary, bias if biased else None, torch.randint(70, (rows,))


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(("rows", "biased"), [(1, True), (45, False), (1100, True)])
def test_values_and_gradients_are_those_of_cross_entropy(name, rows, biased):
    *tensors, targets = inputs(rows, biased)
    learned, tolerance = [each for each in tensors if each is not None], 0.05 if "bf16" in name else 1e-5
    ours = token_loss.cross_entropy(KERNELS[name](), *tensors, targets)
    reference = functional.cross_entropy(functional.linear(*tensors), targets, reduction="sum")
    assert_close(ours, reference, tolerance)
    for pair in zip(*(torch.autograd.grad(loss / 7, learned) for loss in (ours, reference)), strict=True):
        assert_close(*pair, tolerance)
    with torch.no_grad():
        assert_close(token_loss.cross_entropy(KERNELS[name](), *tensors, targets), reference, tolerance)


@pytest.mark.parametrize("frozen", [0, 1])
def test_either_side_may_be_frozen(frozen):
    x, vocabulary, _, targets = inputs(9)
    (x, vocabulary)[frozen].requires_grad_(False)
    learned = (vocabulary, x)[frozen]
    token_loss.cross_entropy(Kernels(), x, vocabulary, None, targets).backward()
    reference = functional.cross_entropy(x @ vocabulary.T, targets, reduction="sum")
    assert_close(learned.grad, torch.autograd.grad(reference, learned)[0])


def test_logits_come_a_chunk_at_a_time_and_are_not_made_again():
    sizes = []

    class Watched(Kernels):
        def multiply(self, x, weight, bias):
            sizes.append(len(x))
            return super().multiply(x, weight, bias)

    token_loss.cross_entropy(Watched(), *inputs(2000)).backward()
    assert sum(sizes) == 2000
    assert max(sizes) <= token_loss.ROWS_AT_ONCE


def test_no_rows_cost_nothing():
    loss = token_loss.cross_entropy(Kernels(), *inputs(0))
    loss.backward()
    assert loss == 0


@pytest.mark.parametrize("width", [7, 16, 45, 1000])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("kernels", [Kernels(), CpuKernels()], ids=["plain", "compiled"])
def test_smoothed_losses_and_slopes_are_torchs(kernels, smoothing, width):
    torch.manual_seed(width)
    logits, targets = (5 * torch.randn(40, width) - 100).requires_grad_(), torch.randint(width, (40,))
    wanted = functional.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
    slopes = logits.detach().clone()
    assert_close(kernels.cross_entropy(slopes, targets, smoothing), wanted, 1e-5)
    assert_close(slopes, torch.autograd.grad(wanted, logits)[0], 1e-5)
