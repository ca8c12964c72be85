"""A family's one table of weight names, read in both directions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from polyseme.catalog.family import AnyOf, Family, Joined
from polyseme.errors import ModelError

_OLD_ENDINGS = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}


@dataclass(frozen=True)
class WeightNames:
    family: Family
    head: str | None

    def stored(self, parameter: str) -> list[list[str]]:
        """For each part of our parameter, the names that it may be stored under, today's first."""
        owner, path = parameter.split(".", 1)
        table = self.family.backbone if owner == "backbone" else self.family.heads[str(self.head)]
        layer = re.search(r"\d+", path)
        key, ending = re.sub(r"\d+", "{i}", path), ""
        if key not in table:  # then the row is for its module
            key, dot, leaf = key.rpartition(".")
            ending = dot + leaf
        row = table[key]
        parts = [[name] for name in row] if isinstance(row, Joined) else [row if isinstance(row, AnyOf) else [row]]
        base = self.family.prefix
        start = base if owner == "backbone" else ""
        return [
            _with_old_spellings([start + name.format(i=layer and layer[0], base=base) + ending for name in part])
            for part in parts
        ]


def import_weights(network: nn.Module, tensors: dict[str, Tensor], names: WeightNames) -> None:
    """Moves tensors into the network, uncopied where they can be. Every parameter must find its own."""
    state = {}
    for parameter, placeholder in network.named_parameters():
        stored = names.stored(parameter)
        shape = (len(placeholder) // len(stored), *placeholder.shape[1:])
        parts = [_take(tensors, aliases, shape) for aliases in stored]
        state[parameter] = torch.cat(parts) if len(parts) > 1 else parts[0]
    network.load_state_dict(state, assign=True)


def export_weights(weights: Mapping[str, Tensor], names: WeightNames) -> dict[str, Tensor]:
    tensors = {}
    for parameter, weight in weights.items():
        stored = names.stored(parameter)
        for aliases, part in zip(stored, weight.detach().cpu().chunk(len(stored)), strict=True):
            tensors[aliases[0]] = part.clone() if len(stored) > 1 else part  # safetensors refuses shared memory
    return tensors


def _with_old_spellings(names: list[str]) -> list[str]:
    return names + [name.replace(new, old) for name in names for new, old in _OLD_ENDINGS.items() if new in name]


def _take(tensors: dict[str, Tensor], aliases: list[str], shape: tuple[int, ...]) -> Tensor:
    name, found = aliases[0], [tensors.pop(alias) for alias in aliases if alias in tensors]
    if not found:
        raise ModelError(f"the tensor {name} is missing")
    tensor = found[0]
    if tensor.shape != shape:
        raise ModelError(f"the tensor {name} has shape {list(tensor.shape)}, but config.json implies {list(shape)}")
    if not tensor.dtype.is_floating_point or tensor.dtype.itemsize < 2:
        raise ModelError(f"the tensor {name} is quantised ({tensor.dtype})")
    return tensor.float()
