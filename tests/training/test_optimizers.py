import pytest
import torch

from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.plain import Kernels
from polyseme.training.optimizers import OPTIMIZERS, Step, Weight, orthogonalised
from polyseme.training.ranks import ALONE
from polyseme.training.schedule import Schedule
from tests.support import assert_close

MATRICES = [(32, 32), (48, 32), (32, 48), (32, 32), (7, 5)]
RATE, DECAY, CLIPPING = 0.01, 0.1, 0.5


def drawn(shapes, seed):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def our_moves(name, shapes, kernels, steps=4, **settings):
    values = dict(enumerate(drawn(shapes, 0)))
    weights = {key: Weight(each, each.shape, 1.0, True, each.ndim == 2) for key, each in values.items()}
    schedule = Schedule(steps, 1, RATE, 0, weight_decay=DECAY, **settings)
    optimizer = OPTIMIZERS[name](weights, schedule, kernels, ALONE)
    for number in range(1, steps + 1):
        optimizer.apply(dict(enumerate(drawn(shapes, number))), Step(number, RATE, CLIPPING))
    return [end - start for end, start in zip(values.values(), drawn(shapes, 0), strict=True)]


def torchs_moves(kind, shapes, steps=4, shrink=1.0, **settings):
    values = drawn(shapes, 0)
    optimizer = kind(values, **{"lr": RATE} | settings)
    for number in range(1, steps + 1):
        for weight, gradient in zip(values, drawn(shapes, number), strict=True):
            weight.mul_(shrink).grad = CLIPPING * gradient
        optimizer.step()
    return [end - start for end, start in zip(values, drawn(shapes, 0), strict=True)]


def assert_same_moves(ours, theirs, tolerance=1e-4):
    for pair in zip(ours, theirs, strict=True):
        assert_close(*pair, tolerance)


@pytest.mark.parametrize("kernels", [Kernels(), CpuKernels()], ids=["plain", "tuned"])
@pytest.mark.parametrize(
    ("name", "own", "kind", "theirs"),
    [
        ("adamw", {"beta1": 0.8, "beta2": 0.9, "eps": 0.1}, torch.optim.AdamW, {"betas": (0.8, 0.9), "eps": 0.1}),
        ("adafactor", {}, torch.optim.Adafactor, {"eps": (1e-15, 1e-3)}),
        ("adagrad", {}, torch.optim.Adagrad, {"eps": 1e-8, "weight_decay": 0, "shrink": 1 - RATE * DECAY}),
    ],
)
def test_equal_to_torchs(name, own, kind, theirs, kernels):
    shapes = [*MATRICES, (32,), (3,)]
    expected = torchs_moves(kind, shapes, **{"weight_decay": DECAY} | theirs)
    assert_same_moves(our_moves(name, shapes, kernels, **own), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_equals_torchs_up_to_its_bf16(dtype):
    expected = torchs_moves(torch.optim.Muon, MATRICES, weight_decay=DECAY, adjust_lr_fn="match_rms_adamw")
    assert_same_moves(our_moves("muon", MATRICES, FusedKernels(dtype)), expected, 0.05)


def test_muons_fast_kernels_equal_the_plain_ones():
    fast, plain = (our_moves("muon", MATRICES, kernels) for kernels in (FusedKernels(), Kernels()))
    assert_same_moves(fast, plain)


def test_muon_leaves_the_rest_to_adamw_at_a_rate_of_its_own():
    expected = torchs_moves(torch.optim.AdamW, [(32,)], lr=3 * RATE, weight_decay=DECAY)
    assert_same_moves(our_moves("muon", [(32,)], CpuKernels(), table_rate=3), expected)


def test_a_direction_of_zero_stays_zero():
    assert not orthogonalised(torch.zeros(2, 16, 32), CpuKernels()).any()


def test_lamb_moves_a_matrix_by_the_rate_times_its_norm_in_adamws_direction():
    shapes = [(48, 32), (32,)]
    (matrix, vector), (adams_matrix, adams_vector) = (
        our_moves(name, shapes, Kernels(), steps=1) for name in ("lamb", "adamw")
    )
    assert_close(matrix, adams_matrix / adams_matrix.norm() * RATE * drawn(shapes, 0)[0].norm())
    assert_close(vector, adams_vector)
