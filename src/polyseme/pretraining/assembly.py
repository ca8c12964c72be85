"""The networks and heads that an aim needs: built, given their first weights, and saved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from polyseme.catalog.pretraining import UPBRINGINGS
from polyseme.checkpoint.description import Description
from polyseme.checkpoint.source import GENERATOR
from polyseme.errors import ModelError
from polyseme.networks.heads import Head
from polyseme.networks.initialising import draw_weights, initialise, scales
from polyseme.networks.loading import Origin, load_network, weight_names, write_network
from polyseme.networks.network import Network
from polyseme.networks.seeding import seed_table
from polyseme.networks.starting import new_origin
from polyseme.networks.transformer import Transformer
from polyseme.networks.unset import given_room, without_weights
from polyseme.packing import Floats
from polyseme.pretraining.aim import Aim
from polyseme.pretraining.both_ways import BothWays
from polyseme.pretraining.distilling import Distilling, Imitating, inheritance
from polyseme.pretraining.objective import Pretraining
from polyseme.pretraining.replacing import Replacing
from polyseme.spec import DenseSpec, HeadSpec, TransformerSpec


@dataclass(frozen=True)
class Role:
    """One network: what it will be saved as, and the checkpoint that it goes on from, if any."""

    target: Description
    start: Description | None = None


@dataclass(frozen=True)
class Blueprint:
    aim: Aim
    context: int
    learner: Role
    generator: Role | None = None
    teacher: Description | None = None
    vectors: Description | None = None  # to start the token table from

    @property
    def classifies(self) -> bool:
        return self.learner.target.head is not None


def build(blueprint: Blueprint) -> Pretraining:
    """On the meta device, so that any size can be weighed before it is made."""
    target, teacher = blueprint.learner.target, blueprint.teacher
    with without_weights():
        pair = _own_head("pair", target) if blueprint.aim.pair_term else None
        if blueprint.generator:
            detector, generator = _own_head("detector", target), _network(blueprint.generator.target)
            return Replacing(Network(target.spec), generator, detector, pair)
        if teacher and blueprint.classifies:
            scaling = teacher.settings.get("gain", 1.0), teacher.settings.get("offset", 0.0)
            return Imitating(_network(target), _network(teacher), str(teacher.task), *scaling)
        if teacher:
            return Distilling(_network(target), _network(teacher), pair)
        if "bilm" in blueprint.aim:
            return BothWays(_network(target))
        smoothing = UPBRINGINGS[target.family.name].smoothing if "translate" in blueprint.aim else 0.0
        return Pretraining(_network(target), pair, smoothing)


@torch.no_grad()
def fill(objective: Pretraining, blueprint: Blueprint, seed: int, unigram: Floats) -> None:
    """In fp32, on the CPU. Whatever no checkpoint supplies is random."""
    chance, learner = torch.Generator().manual_seed(seed), blueprint.learner
    stored = _start(objective.network, learner, chance, unigram)
    if blueprint.vectors:
        seed_table(objective.network.backbone.tokens, learner.target.tokenizer, blueprint.vectors)
    for name, head in _own_heads(objective):
        draw_weights(given_room(head), chance)
        _take(head, _stored_head(name, head, learner.target, stored))
    if isinstance(objective, Replacing) and blueprint.generator:
        if blueprint.generator.start:
            _partner(blueprint.generator.start, objective.generator, "--generator")
        _start(objective.generator, blueprint.generator, chance, unigram)
        _share_embeddings(objective, bool(learner.start), bool(blueprint.generator.start))
    if isinstance(objective, Distilling | Imitating) and blueprint.teacher:
        objective.teacher = _partner(blueprint.teacher, objective.network, "--teacher").requires_grad_(False)
        if inherits(blueprint):
            _take(objective.network, inheritance(objective.teacher, objective.network))
    if isinstance(objective, Distilling) and objective.bridge is not None:
        objective.bridge = nn.Parameter(torch.eye(*objective.bridge.shape))
    objective.rates = {f"network.{name}": scale for name, scale in scales(objective.network).items()}


def inherits(blueprint: Blueprint) -> bool:
    """Whether a new student can start from its teacher's layers."""
    if blueprint.learner.start or not blueprint.teacher:
        return False
    student, teacher = (each.spec.backbone for each in (blueprint.learner.target, blueprint.teacher))
    if not (isinstance(student, TransformerSpec) and isinstance(teacher, TransformerSpec)):
        return False
    ours, theirs = student.stack, teacher.stack
    shapes = [(each.width, each.feed_forward.width, each.final_norm is None) for each in (ours, theirs)]
    return shapes[0] == shapes[1] and ours.layers <= theirs.layers


def as_saved(blueprint: Blueprint, network: Network, origin: Origin) -> Pretraining:
    """Around a network that is already loaded, with the other parts that its checkpoint holds."""
    objective, description = build(blueprint), blueprint.learner.target
    objective.network = network
    for name, head in _own_heads(objective):
        if len(weights := _stored_head(name, head, description, origin.unused)) < len(head.state_dict()):
            raise ModelError(f"{description.name} has no head for {blueprint.aim.name}. Pass another --objective.")
        head.load_state_dict({name: weight.float() for name, weight in weights.items()}, assign=True)
    if isinstance(objective, Replacing) and blueprint.generator:
        objective.generator = load_network(blueprint.generator.target)[0]
    return objective


def write(folder: Path, objective: Pretraining, blueprint: Blueprint, finished: Description) -> None:
    start, heads = blueprint.learner.start, dict[str, Tensor]()
    for name, head in _own_heads(objective):
        heads |= {_stored_name(name, part, finished): weight.cpu() for part, weight in head.state_dict().items()}
    idle = new_origin(start, finished).unused if start else _idle(finished)
    # With no head of its own, the backbone keeps the prefix that the class for these heads expects.
    names = frozenset() if objective.network.head else frozenset([finished.family.prefix])
    finished.write(folder)
    write_network(folder, objective.network, finished, Origin(names, idle | heads))
    if isinstance(objective, Replacing) and blueprint.generator:
        (folder / GENERATOR).mkdir()
        blueprint.generator.target.write(folder / GENERATOR)
        write_network(folder / GENERATOR, objective.generator, blueprint.generator.target, Origin())


def _network(description: Description) -> Network:
    return Network(description.spec, description.head or "language", len(description.head_labels))


def _own_head(name: str, description: Description) -> Head:
    backbone = description.spec.backbone
    assert isinstance(backbone, TransformerSpec)
    if name == "pair":
        return Head("sequence", HeadSpec("first", dense=DenseSpec("tanh")), backbone, 2, backbone.width)
    dense = DenseSpec(backbone.stack.feed_forward.activation)
    return Head("token", HeadSpec(dense=dense), backbone, 1, backbone.width)


def _own_heads(objective: Pretraining) -> Iterator[tuple[str, Head]]:
    """Those that only pre-training has."""
    return ((name, child) for name, child in objective.named_children() if isinstance(child, Head))


def _stored_name(head: str, parameter: str, description: Description) -> str:
    layer, _, leaf = parameter.partition(".")
    layers = UPBRINGINGS[description.family.name].heads.get(head, (f"{head}.dense", f"{head}.output"))
    return f"{layers[layer == 'output']}.{leaf}"


def _stored_head(name: str, head: Head, description: Description, stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    names = {part: _stored_name(name, part, description) for part in head.state_dict()}
    return {part: stored[theirs] for part, theirs in names.items() if theirs in stored}


def _start(network: Network, role: Role, chance: torch.Generator, unigram: Floats) -> Mapping[str, Tensor]:
    """Returns the checkpoint's other tensors."""
    initialise(given_room(network), chance)
    head = network.head if network.head_kind == "language" else None
    if head and head.spec.biased:  # or the first steps would go to learning it, through every layer
        logs = torch.from_numpy(unigram).log()
        head.output.bias.copy_(logs - logs.mean())
    if not role.start:
        return {}
    earlier, origin = load_network(role.start)
    if head and earlier.head and earlier.head_kind == "language" and head.spec.tied and not earlier.head.spec.tied:
        head.spec, head.output.weight = replace(head.spec, tied=False), nn.Parameter(network.backbone.tokens.clone())
    keeps_head = head and earlier.head_kind == "language"
    weights = {
        name: weight for name, weight in earlier.state_dict().items() if keeps_head or not name.startswith("head.")
    }
    if head and head.positions is not None:  # a released checkpoint has the table, though its config does not say so
        stored = weight_names(role.target, "language", origin.names).row("head.positions").name
        weights.setdefault("head.positions", origin.unused.get(stored, torch.zeros_like(head.positions)))
    _take(network, weights)
    return origin.unused


def _take(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Those that it has a place for."""
    for name, weight in module.named_parameters():
        if name in weights and weights[name].shape == weight.shape:
            weight.copy_(weights[name])


def _partner(description: Description, like: Network, option: str) -> Network:
    network = load_network(description)[0]
    if network.head_kind != like.head_kind:
        raise ModelError(f"{description.name} was saved without a language-model head. Choose another {option}.")
    return network


def _share_embeddings(objective: Replacing, is_trained: bool, generator_is_trained: bool) -> None:
    """A trained table takes the place of a new one. Two trained ones that differ stay apart."""
    ours, its = objective.network.backbone, objective.generator.backbone
    assert isinstance(ours, Transformer) and isinstance(its, Transformer)
    embeddings = ours.stack.embedding, its.stack.embedding
    for owner, sharer, name in [(ours, its, "tokens"), (*embeddings, "positions"), (*embeddings, "segments")]:
        table, other = getattr(owner, name), getattr(sharer, name)
        is_alike = table is not None and other is not None and table.shape == other.shape
        if is_alike and generator_is_trained and not is_trained:
            table.copy_(other)
        if is_alike and (not generator_is_trained or torch.equal(table, other)):
            setattr(sharer, name, table)


def _idle(description: Description) -> dict[str, Tensor]:
    """A pooler that every class of the family expects, whether it was trained or not."""
    width, family = description.spec.backbone.width, description.family
    pooler = {"pooler.weight": torch.eye(width), "pooler.bias": torch.zeros(width)}
    return {family.prefix + name: pooler[name] for name in family.idle if name in pooler}
