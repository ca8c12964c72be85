"""Cross-entropy over a vocabulary, a few hundred rows at a time, so that memory never holds every token's logits."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from polyseme.kernels.plain import Kernels

ROWS_AT_ONCE = 512  # each chunk adds a whole matrix to the gradient, so fewer rows would not pay for that pass

Judge = Callable[[Tensor, slice], Tensor]  # overwrites these rows' logits with their slopes; gives their summed loss


def cross_entropy(
    kernels: Kernels, x: Tensor, vocabulary: Tensor, bias: Tensor | None, targets: Tensor, smoothing: float = 0.0
) -> Tensor:
    """Of `x @ vocabulary.T + bias`, summed."""

    def judge(logits: Tensor, rows: slice) -> Tensor:
        return kernels.cross_entropy(logits, targets[rows], smoothing)

    return vocabulary_loss(kernels, x, vocabulary, bias, judge)


def vocabulary_loss(kernels: Kernels, x: Tensor, vocabulary: Tensor, bias: Tensor | None, judge: Judge) -> Tensor:
    """Any loss on `x @ vocabulary.T + bias`. Each chunk's gradients are made while its logits are at hand."""
    learns = torch.is_grad_enabled()
    weights = [each for each in (vocabulary, bias) if learns and each is not None and each.requires_grad]
    learns = bool(weights) or (learns and x.requires_grad)
    loss, by_rows, by_weights = torch.zeros((), device=x.device), list[Tensor](), list[Tensor]()
    if not len(x):
        return x.sum().float()
    chunks = -(-len(x) // ROWS_AT_ONCE)
    for first, end in pairwise(len(x) * chunk // chunks for chunk in range(chunks + 1)):
        count, rounded = end - first, rounded_rows(kernels, x.detach()[first:end])
        logits = (kernels.multiply if learns else kernels.logits)(rounded.requires_grad_(learns), vocabulary, bias)
        slopes = logits.detach()  # a multiply's backward pass does not read its result, so it is overwritten
        loss += judge(slopes[:count], slice(first, end))
        if learns:
            slopes[count:] = 0
            by_row, *found = torch.autograd.grad(logits, [rounded, *weights], slopes)
            by_rows.append(by_row[:count])
            by_weights = list(map(Tensor.add_, by_weights, found)) if by_weights else [each.float() for each in found]
    if not learns:
        return loss
    tie: Callable[..., Tensor] = _KnownGradients.apply
    return tie(loss, [torch.cat(by_rows).to(x.dtype), *by_weights], x, *weights)


def rounded_rows(kernels: Kernels, x: Tensor) -> Tensor:
    """As a multiply takes them."""
    return functional.pad(x.to(kernels.dtype), (0, 0, 0, kernels.round_rows(len(x)) - len(x)))


class _KnownGradients(torch.autograd.Function):
    """Ties a loss to its inputs by gradients that are already made. They are scaled in place, so they serve once."""

    @staticmethod
    def forward(context: Any, loss: Tensor, gradients: list[Tensor], *inputs: Tensor) -> Tensor:
        context.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients = vars(context).pop("gradients")
        return None, None, *(gradient.mul_(scale) for gradient in gradients)
