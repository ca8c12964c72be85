"""A classifier that starts as a linear probe on the mean of the tokens' states, for when there are few rows.

A sentence model was trained through that mean, and its first token says far less. But the first token is all that
transformers' classifiers read, so the last layer is set to bring the mean there.
"""

import torch
from torch import Tensor, nn

from polyseme.layers.stack import Stack
from polyseme.networks.ridge import Ridge
from polyseme.spec import BackboneSpec, Band, TransformerSpec

_MEAN_GAIN = 4.0  # beside the token's own state, which the residual path keeps
_LOGIT_SPREAD = 1.0  # unsure enough that training still has slopes to follow


def can_average(backbone: BackboneSpec) -> bool:
    """Whether the last layer is its own, sees every token alike, and reads states that are already normed."""
    if not isinstance(backbone, TransformerSpec) or backbone.decoder:
        return False
    stack, last = backbone.stack, backbone.stack.attentions[-1]
    is_square = last.heads * last.head_width == stack.width
    return is_square and last.pattern == Band() and not (stack.blocks or stack.final_norm or stack.relative)


@torch.no_grad()
def average_in_last_layer(stack: Stack) -> None:
    """With no query, every token gets the same weight. Training may then learn better weights."""
    attention = stack.get_submodule(f"blocks.{len(stack.blocks) - 1}.attention")
    for name, gain in {"query": 0.0, "value": 1.0, "output": _MEAN_GAIN}.items():
        linear = attention.get_submodule(name)
        assert isinstance(linear, nn.Linear)
        nn.init.eye_(linear.weight).mul_(gain)
        if linear.bias is not None:
            linear.bias.zero_()


@torch.no_grad()
def fit_output(output: nn.Linear, features: Tensor, importances: Tensor, classes: Tensor) -> None:
    """By ridge regression. A feature's weight is penalised the less, the greater its importance."""
    targets = nn.functional.one_hot(classes, output.out_features).float()
    importances = importances / importances.square().mean().sqrt().clamp_min(1e-12)
    weight = (Ridge(features * importances).weights(targets) * importances[:, None]).T
    if (spread := (features @ weight.T).var(0, correction=0).mean().sqrt()) > 0:
        weight, counts = weight * _LOGIT_SPREAD / spread, targets.sum(0).clamp_min(0.5)
        halfway = (targets.T @ features / counts[:, None] + features.mean(0)) / 2  # to each class's centre
        output.weight.copy_(weight)
        output.bias.copy_((counts / counts.mean()).log() - (weight * halfway).sum(1))
