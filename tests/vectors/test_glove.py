import numpy as np
import torch

from polyseme.kernels.cpu.glove import BIAS, descend
from polyseme.vectors.cooccurrence import CELL


def test_a_step_goes_down_the_papers_loss():
    torch.manual_seed(0)
    vectors, numbers = torch.randn(2, 2, 16), torch.full((2, 2, 3), 1e8)  # AdaGrad's rate is then lr / 1e4
    numbers[..., BIAS] = torch.randn(2, 2)
    start, biases = vectors.clone().requires_grad_(), numbers[..., BIAS].clone().requires_grad_()
    error = start[0, 0] @ start[1, 1] + biases[0, 0] + biases[1, 1] - np.log(30)
    ((30 / 100) ** 0.75 * error**2 / 2).backward()
    cells = np.zeros(1, CELL)
    cells["second"], cells["count"] = 1, 30
    descend(vectors, numbers.numpy(), np.ones(2, np.float32), cells, cells, np.zeros(1, np.uint8), 1, 1e4, 100.0, 0.0)
    assert torch.allclose(start - vectors, start.grad, atol=1e-4)
    assert torch.allclose(biases - numbers[..., BIAS], biases.grad, atol=1e-4)
