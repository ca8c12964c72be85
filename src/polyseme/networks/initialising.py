"""Random weights to start from, on the scale that each part of an architecture needs."""

import torch
from torch import nn

from polyseme.layers.block import Attention, Block
from polyseme.layers.characters import CharacterEncoder, Highway
from polyseme.layers.lstm import Lstm
from polyseme.layers.positions import sinusoids
from polyseme.layers.stack import Stack
from polyseme.networks.neighbours import look_at_neighbours
from polyseme.networks.network import Network
from polyseme.networks.recurrent import Recurrent
from polyseme.networks.tagger import Tagger
from polyseme.networks.transformer import Transformer
from polyseme.spec import SinusoidPositions

USUAL_DEVIATION, WORD_DEVIATION = 0.02, 0.3
_FIRST_GAIN = 3.0


@torch.no_grad()
def draw_weights(part: nn.Module, generator: torch.Generator, deviation: float = USUAL_DEVIATION) -> None:
    for module in part.modules():
        for name, weight in module.named_parameters(recurse=False):
            if weight.ndim > 1:
                weight.normal_(std=deviation, generator=generator)
            else:
                weight.fill_(name == "weight")  # a norm's gain
    for module in part.modules():
        if isinstance(module, Lstm | CharacterEncoder):
            _keep_variance(module, generator)
        if isinstance(module, Tagger):
            module.bytes.normal_(generator=generator)
            if module.words:
                module.words.tokens.normal_(std=WORD_DEVIATION, generator=generator)


@torch.no_grad()
def initialise(network: Network, generator: torch.Generator) -> None:
    """For a network that will learn everything from nothing."""
    backbone = network.backbone
    if not isinstance(backbone, Transformer):
        draw_weights(network, generator, backbone.spec.width**-0.5)
        is_bytes = isinstance(backbone, Recurrent) and backbone.characters is not None
        backbone.tokens.normal_(std=1.0 if is_bytes else backbone.spec.token_width**-0.5, generator=generator)
        if isinstance(backbone, Recurrent) and not is_bytes:  # the table is also the softmax's, and so must be small
            backbone.get_parameter("blocks.0.rightward.input.weight").mul_(_FIRST_GAIN)
        return
    deviation = (0.4 / backbone.stack.spec.width) ** 0.5  # the usual 0.02 at a width of 1,000
    draw_weights(network, generator, deviation)
    for name, scale in scales(network).items():
        network.get_parameter(name).mul_(scale)
    for stack in filter(None, (backbone.stack, backbone.decoder)):
        _shape(stack)
    if not backbone.stack.spec.causal:
        look_at_neighbours(backbone.stack, backbone.tokens, deviation)


def scales(network: Network) -> dict[str, float]:
    """The weights that must be larger or smaller than usual, since the architecture leaves out or adds a factor."""
    found, head = {}, network.head
    if head and head.spec.tied:
        found["backbone.tokens"] = 1 / head.spec.scale
    for path, stack in network.named_modules():
        if isinstance(stack, Stack):
            each = stack.spec.attentions[0]
            for name, module in stack.named_modules(prefix=path):
                if isinstance(module, Attention) and each.scale == 1:
                    found[f"{name}.query.weight"] = each.head_width**-0.5
    return found


def _keep_variance(module: Lstm | CharacterEncoder, generator: torch.Generator) -> None:
    """Nothing norms these layers' outputs, so each is drawn to pass on the size of its input."""
    for linear in module.modules():
        if isinstance(linear, nn.Linear):
            linear.weight.normal_(std=linear.in_features**-0.5, generator=generator)
    for highway in module.modules():
        if isinstance(highway, Highway):
            highway.gate.bias.fill_(-2)  # it starts by changing little


def _shape(stack: Stack) -> None:
    if (table := stack.embedding.positions) is not None:  # so that neighbours start out alike
        waves = sinusoids(SinusoidPositions(), torch.arange(len(table)), table.shape[1])
        table[:, : waves.shape[1]] = waves * table.std() * 2**0.5 * (1 if stack.spec.causal else 0.1)
    for block in stack.blocks:
        assert isinstance(block, Block)
        outputs = [each.output for each in (block.attention, block.cross_attention) if each]
        for linear in (*outputs, block.feed_forward.down):  # their sum over the layers stays level with depth
            linear.weight.mul_((2 * stack.spec.layers) ** -0.5)
