"""A network from a checkpoint, and back into one."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from polyseme.checkpoint.description import Description
from polyseme.checkpoint.publishing import MANIFEST
from polyseme.checkpoint.source import HEAD_WEIGHTS, WEIGHTS
from polyseme.checkpoint.tensors import read_tensors, write_tensors
from polyseme.checkpoint.weights import WeightNames, are_equal, export_weights, import_weights
from polyseme.errors import ModelError
from polyseme.files import damaged
from polyseme.networks.heads import Head
from polyseme.networks.network import Network
from polyseme.networks.unset import without_weights
from polyseme.reports.terminal import say
from polyseme.spec import HeadKind, TransformerSpec


@dataclass(frozen=True)
class Origin:
    """What saving needs in order to lose nothing of the checkpoint that a network came from."""

    names: frozenset[str] = frozenset()
    unused: dict[str, Tensor] = field(default_factory=dict)  # such as a second pre-training head


def load_network(description: Description) -> tuple[Network, Origin]:
    """The backbone, under the head that the checkpoint's class has, else under its language head if that is stored."""
    tensors = _with_one_token_table(description, read_tensors(description.folder))
    description.require_unchanged()
    present = frozenset(tensors)
    with without_weights():
        network = Network(description.spec, description.head, len(description.head_labels))
        if description.head is None and (head := _language_head(description, tensors)):
            network.head = head
    try:
        unused = import_weights(network, tensors, weight_names(description, network.head_kind, present))
    except ModelError as fault:
        raise damaged(description.folder, fault) from None
    if beyond := _of_more_layers(present - unused.keys(), unused):
        if (description.folder / MANIFEST).exists():  # its head was trained on all of them
            raise damaged(description.folder, f"the tensor {min(beyond)} belongs to a layer that config.json lacks")
        say(f"The weights of {description.name} have more layers than its config.json, so the last ones are left out.")
        present, unused = present - beyond, {name: tensor for name, tensor in unused.items() if name not in beyond}
    return network.eval(), Origin(present, unused)


def unmap(network: Network) -> None:
    """Copies the weights out of their file, which Windows cannot replace while it is mapped."""
    for parameter in network.parameters():
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)


def write_network(folder: Path, network: Network, description: Description, origin: Origin) -> None:
    """As transformers' class for this config stores it. What that class has no place for gets a file of its own."""
    names = weight_names(description, network.head_kind, origin.names)
    weights = network.state_dict()
    if own := {name: weights.pop(name).cpu() for name in list(weights) if _lies_apart(name, names)}:
        write_tensors(folder / HEAD_WEIGHTS, own)
    write_tensors(folder / WEIGHTS, origin.unused | export_weights(weights, names))


def weight_names(description: Description, head: HeadKind | None, present: frozenset[str] = frozenset()) -> WeightNames:
    head = None if description.spec.features else head
    backbone = description.spec.backbone
    heads = backbone.stack.attentions[0].heads if isinstance(backbone, TransformerSpec) else 1
    return WeightNames(description.family, head, heads, present)


def _of_more_layers(used: Collection[str], unused: Collection[str]) -> set[str]:
    def in_any_layer(name: str) -> str:
        return re.sub(r"\.\d+\.", ".N.", name, count=1)

    kinds = set(map(in_any_layer, used))
    return {name for name in unused if in_any_layer(name) in kinds}


def _lies_apart(parameter: str, names: WeightNames) -> bool:
    return names.family.is_in_transformers and names.is_our_own(parameter)


def _with_one_token_table(description: Description, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A tied table may be stored as the embedding, as the language head's projection, or as both."""
    spec, names = description.spec.heads.get("language"), weight_names(description, "language", frozenset(tensors))
    projection, tokens = names.row("head.output.weight").name, names.row("backbone.tokens").name
    stored = tensors.get(projection) if spec and spec.tied else None
    if stored is not None and are_equal(tensors.setdefault(tokens, stored), stored):
        del tensors[projection]
    return tensors


def _language_head(description: Description, tensors: dict[str, Tensor]) -> Head | None:
    """None if it needs tensors of its own and the checkpoint has none of them: configs often name the wrong class."""
    spec, backbone = description.spec.heads.get("language"), description.spec.backbone
    if spec is None:
        return None
    names = weight_names(description, "language", frozenset(tensors))
    # transformers 5 may write `tied` whatever the truth, so a projection that is stored is believed.
    spec = replace(spec, tied=spec.tied and names.row("head.output.weight").name not in tensors)
    head = Head("language", spec, backbone, backbone.vocabulary, backbone.width)
    rows = [names.row(f"head.{name}") for name, _ in head.named_parameters()]
    needed = [row.name for row in rows if not row.optional_row]
    return head if not needed or any(name in tensors for name in needed) else None
