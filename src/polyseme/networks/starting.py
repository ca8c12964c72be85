"""A network to train: a checkpoint's backbone, under a head that is new or that goes on from the checkpoint's."""

import torch
from torch import Tensor, nn

from polyseme.checkpoint.description import Description
from polyseme.checkpoint.tensors import read_tensors
from polyseme.data.labels import label_key
from polyseme.errors import ModelError, OptionError
from polyseme.layers.stack import Stack
from polyseme.networks.backbone import Backbone
from polyseme.networks.heads import Head
from polyseme.networks.initialising import USUAL_DEVIATION, draw_weights, initialise
from polyseme.networks.loading import Origin, load_network, unmap
from polyseme.networks.network import Network
from polyseme.networks.recurrent import Recurrent
from polyseme.networks.static import Static
from polyseme.networks.transformer import Transformer
from polyseme.networks.unset import given_room, without_weights
from polyseme.spec import HeadKind

NOTHING_KEPT = -1  # for `kept_layers`, where 0 still keeps the embeddings


def head_of(description: Description) -> HeadKind | None:
    """That of a fine-tuned model."""
    return description.head or (None if description.task == "embed" else "language")


def goes_on(start: Description, target: Description) -> bool:
    """Whether the checkpoint's head already does the target's task."""
    return (start.task, start.head, start.spec.features) == (target.task, target.head, target.spec.features)


@torch.no_grad()
def new_network(start: Description, target: Description, seed: int, kept_layers: int | None = None) -> Network:
    """In fp32 and in memory of its own. `kept_layers` of each stack keep their weights; None is all."""
    (earlier, _), kind, generator = load_network(start), head_of(target), torch.Generator().manual_seed(seed)
    with without_weights():
        network = Network(target.spec, kind, len(target.head_labels))
    for part in (network.features, network.crf, None if kind == "language" else network.head):
        if part:
            draw_weights(given_room(part), generator)
    if isinstance(earlier.backbone, Transformer) and not target.spec.backbone.decoder:
        earlier.backbone.decoder = None
    network.backbone = earlier.backbone
    if network.word_table is network.backbone:
        _grow(network.backbone, "tokens", target.spec.backbone.vocabulary, generator)
    elif network.word_table and earlier.features and earlier.word_table:  # a new tagger has the earlier one's words
        network.word_table.tokens = earlier.word_table.tokens
    if kind == "language":
        network.head = language_head(start, earlier, target, generator)
    elif network.head and earlier.head and kept_layers is None and goes_on(start, target):
        _carry_over(earlier, network, start, target)
    elif network.head and not network.head.spec.dense:
        network.head.output.weight.zero_()  # straight from a backbone, a few channels may be in the hundreds
    unmap(network.float())
    if kept_layers == NOTHING_KEPT:
        initialise(network, generator)
    elif kept_layers is not None:
        _forget(network.backbone, kept_layers, generator)
    network.backbone.requires_grad_(not network.features)
    if isinstance(network.backbone, Static) and network.backbone.ngrams is not None:
        network.backbone.ngrams.requires_grad_(False)  # they serve the words that training never sees
    return network.eval()


def language_head(start: Description, loaded: Network, target: Description, generator: torch.Generator) -> Head:
    spec = target.spec.heads.get("language")
    if loaded.head_kind != "language" and spec and spec.tied and not spec.dense:
        backbone = target.spec.backbone  # such a head is the token table, which every checkpoint has, and a bias
        with without_weights():
            head = Head("language", spec, backbone, backbone.vocabulary, backbone.width)
        draw_weights(given_room(head), generator)
        return head
    if not loaded.head or loaded.head_kind != "language":
        raise ModelError(f"{start.name} was saved without a language-model head. Choose a model that has one.")
    for name in ("weight", "bias"):
        _grow(loaded.head.output, name, target.spec.backbone.vocabulary, generator)
    return loaded.head


def new_origin(start: Description, target: Description) -> Origin:
    family, tensors = start.family, read_tensors(start.folder) if start.family.idle else {}
    bare = {name.removeprefix(family.prefix): tensor for name, tensor in tensors.items()}
    prefix = family.prefix_under(None if target.spec.features else head_of(target))
    return Origin(unused={prefix + name: bare[name].clone() for name in family.idle if name in bare})


def _carry_over(earlier: Network, network: Network, start: Description, target: Description) -> None:
    """Outputs match by their labels' names, so a label may move, go or be new."""
    assert earlier.head and network.head
    if target.labels:
        known = {label_key(label): row for row, label in enumerate(start.labels)}
        for new, old in zip(network.head.output.parameters(), earlier.head.output.parameters(), strict=True):
            for row, key in enumerate(map(label_key, target.labels)):
                if key in known:
                    new[row] = old[known[key]]
        earlier.head.output = network.head.output
    network.head, network.features = earlier.head, earlier.features
    if network.crf and earlier.crf and start.labels == target.labels:
        network.crf = earlier.crf


def _grow(module: nn.Module, name: str, rows: int, generator: torch.Generator) -> None:
    """New tokens start near the mean of the old ones."""
    table: Tensor | None = getattr(module, name)
    if table is not None and len(table) < rows:
        noise = USUAL_DEVIATION * torch.randn(rows - len(table), *table.shape[1:], generator=generator)
        setattr(module, name, nn.Parameter(torch.cat([table.float(), table.float().mean(0) + noise])))


def _forget(backbone: Backbone, kept_layers: int, generator: torch.Generator) -> None:
    if isinstance(backbone, Recurrent):
        draw_weights(backbone.blocks[kept_layers:], generator)
    for stack in (each for each in backbone.children() if isinstance(each, Stack)):
        if len(stack.blocks) < stack.spec.layers:
            raise OptionError("This model's layers share their weights, so --transfer-layers cannot part them.")
        draw_weights(stack.blocks[kept_layers:], generator)
