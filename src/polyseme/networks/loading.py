"""A network from a checkpoint, and back to named tensors."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from polyseme.checkpoint.description import Description
from polyseme.checkpoint.source import read_tensors
from polyseme.checkpoint.weights import WeightNames, export_weights, import_weights
from polyseme.data.labels import label_key
from polyseme.errors import ModelError
from polyseme.files import damaged
from polyseme.networks.heads import LanguageHead, SequenceHead
from polyseme.networks.network import Network
from polyseme.networks.transformer import Transformer

_FRESH_DEVIATION = 0.02


def load_network(description: Description) -> tuple[Network, dict[str, Tensor]]:
    """The backbone, under its head if it classifies, and the stored tensors that neither uses."""
    tensors = _stored(description)
    with torch.device("meta"):
        head = _sequence_head(description, len(description.labels)) if description.labels else None
    return _filled(description, tensors, head), tensors


def load_language_model(description: Description) -> Network:
    tensors, spec = _stored(description), description.spec.language_head
    # transformers 5 writes `tied` whatever the truth, so a projection that is stored is believed.
    [[projection]] = WeightNames(description.family, LanguageHead.kind).stored("head.projection")
    with torch.device("meta"):
        head = LanguageHead(replace(spec, tied=spec.tied and projection not in tensors), description.spec.backbone)
    return _filled(description, tensors, head)


def new_classifier(description: Description, labels: Sequence[str], seed: int) -> Network:
    """A network to train, in memory of its own. Labels that the checkpoint's head knows by name keep their weights."""
    head = _sequence_head(description, len(labels))
    network, _ = load_network(description)
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for linear in (head.dense, head.output):
            linear.weight.normal_(std=_FRESH_DEVIATION, generator=generator)
            linear.bias.zero_()
        if isinstance(earlier := network.head, SequenceHead):
            head.dense = earlier.dense
            known = {label_key(label): row for row, label in enumerate(description.labels)}
            for row, key in enumerate(map(label_key, labels)):
                if key in known:
                    head.output.weight[row] = earlier.output.weight[known[key]]
                    head.output.bias[row] = earlier.output.bias[known[key]]
    network.head = head.eval()
    unmap(network)
    return network


def unmap(network: Network) -> None:
    """Copies the weights out of their file, which Windows cannot replace while it is mapped."""
    for parameter in network.parameters():
        parameter.data = parameter.data.clone()


def stored_tensors(network: Network, description: Description, unused: dict[str, Tensor]) -> dict[str, Tensor]:
    """As transformers' class for this config stores them: a bare backbone's names have no prefix."""
    tensors = unused | export_weights(network.state_dict(), WeightNames(description.family, network.head_kind))
    if description.config.get("architectures") == [description.family.class_stem + "Model"]:
        return {name.removeprefix(description.family.prefix): tensor for name, tensor in tensors.items()}
    return tensors


def _stored(description: Description) -> dict[str, Tensor]:
    """Named as in a checkpoint that has a head."""
    tensors, prefix = read_tensors(description.folder), description.family.prefix
    if any(name.startswith(prefix) for name in tensors):
        return tensors
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _sequence_head(description: Description, labels: int) -> SequenceHead:
    if description.spec.sequence_head is None:
        raise ModelError(f"Polyseme cannot classify with a {description.family.name} model. Choose an encoder.")
    return SequenceHead(description.spec.sequence_head, description.spec.backbone.stack.width, labels)


def _filled(description: Description, tensors: dict[str, Tensor], head: SequenceHead | LanguageHead | None) -> Network:
    with torch.device("meta"):
        network = Network(Transformer(description.spec.backbone), head)
    try:
        import_weights(network, tensors, WeightNames(description.family, network.head_kind))
    except ModelError as fault:
        raise damaged(description.folder, fault) from None
    return network.eval()
