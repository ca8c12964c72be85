"""What a run takes, from the shapes of its networks: arithmetic, memory and time."""

import time
from collections.abc import Iterator, Sequence

import torch
from torch import nn

from polyseme.kernels.plain import Kernels
from polyseme.kernels.token_loss import ROWS_AT_ONCE
from polyseme.layers.stack import Stack
from polyseme.networks.network import Network
from polyseme.networks.transformer import Transformer
from polyseme.pretraining.distilling import Distilling
from polyseme.pretraining.objective import Pretraining
from polyseme.pretraining.samples import Sample

_RUNTIME_BYTES = 600_000_000  # Python, torch and the kernels
_STATE_BYTES = {"adamw": 8, "lamb": 8, "muon": 5, "adagrad": 4, "adafactor": 0}  # the optimiser's, per weight
_HALF_SPEED_WIDTH = 150  # at this width, all that is not a multiply takes as long as the multiplies


def parameters(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def flops_per_sample(objective: Pretraining, samples: Sequence[Sample]) -> float:
    """A network that learns does three times its forward pass."""
    lengths = torch.tensor([[each.size - each.length, each.length, len(each.tokens)] for each in samples]).double()
    source, length, targets = lengths.T
    total = torch.zeros(len(samples))
    for network, learns in _networks(objective):
        backbone, head = network.backbone, network.head
        if isinstance(backbone, Transformer):
            forward = _stack_flops(backbone.decoder or backbone.stack, length, source)
            forward += _stack_flops(backbone.stack, source, 0 * source) if backbone.decoder else 0
        else:
            forward = 2 * length * _multiplied(backbone)
        if head and head.kind == "language":
            predicted = length if isinstance(objective, Distilling) else targets
            forward += 2 * predicted * (head.output.in_features * head.output.out_features)
        total += forward * (3 if learns else 1)
    return float(total.mean())


def bytes_per_device(
    objective: Pretraining, optimizer: str, kernels: Kernels, tokens: int, recompute: bool, shards: int
) -> int:
    """`tokens` are those of one pass."""
    narrow = kernels.dtype.itemsize
    # A weight and its gradient, the optimiser's state, a bf16 copy, and on a CPU the best state so far.
    per_weight = 8 + _STATE_BYTES[optimizer] + narrow % 4 + 4 * (kernels.device.type == "cpu")
    total = 0
    for network, learns in _networks(objective):
        total += parameters(network) * (per_weight if learns else 4 + narrow % 4) // shards
        if not isinstance(network.backbone, Transformer):  # each multiply's result is kept, and as much again
            total += tokens * 2 * narrow * sum(each.out_features for each in _linears(network.backbone))
        for stack in (each for each in network.backbone.children() if isinstance(each, Stack)):
            spec = stack.spec
            per_layer = 8 * spec.width + (2 + 2 * spec.feed_forward.gated) * spec.feed_forward.width
            kept = per_layer + spec.layers * (spec.width if recompute else per_layer) * learns
            total += tokens * kept * narrow + (shards > 1) * 16 * parameters(stack.blocks[0])  # two are whole at once
    table = objective.network.backbone.tokens
    return _RUNTIME_BYTES + total + 8 * (len(table) * ROWS_AT_ONCE + table.numel())


def flops_per_second(objective: Pretraining, kernels: Kernels) -> float:
    """From a few multiplies on this device, less the rest of a step's work."""
    width = objective.network.backbone.spec.width
    inner, rows, seconds = min(width, 2048), kernels.training_tokens, []
    x = torch.ones(rows, inner, dtype=kernels.dtype, device=kernels.device)
    weight = x.new_ones(4 * inner, inner).requires_grad_()
    with torch.enable_grad():
        for _ in range(5):
            began = time.perf_counter()
            float(kernels.multiply(x, weight, None).detach()[0, 0])
            seconds.append(time.perf_counter() - began)
    return 2 * rows * weight.numel() / min(seconds) / (1 + _HALF_SPEED_WIDTH / width)


def _networks(objective: Pretraining) -> Iterator[tuple[Network, bool]]:
    """Each, and whether it learns."""
    return ((each, each.backbone.tokens.requires_grad) for each in objective.children() if isinstance(each, Network))


def _linears(module: nn.Module) -> list[nn.Linear]:
    return [each for each in module.modules() if isinstance(each, nn.Linear)]


def _multiplied(module: nn.Module) -> int:
    """The weights that each token meets."""
    return sum(each.weight.numel() for each in _linears(module))


def _stack_flops(stack: Stack, length: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    spec = stack.spec
    weights = _multiplied(stack.blocks[0])
    keys = length / (1 + spec.causal) + source
    return 2 * spec.layers * length * (weights + 2 * keys * spec.attentions[0].heads * spec.attentions[0].head_width)
