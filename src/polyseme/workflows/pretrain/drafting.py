"""From a design and its corpus to each network that will be saved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from polyseme.catalog.deberta import MASK_DECODER
from polyseme.catalog.electra import ELECTRA
from polyseme.catalog.resizing import resized
from polyseme.checkpoint.description import Description
from polyseme.checkpoint.source import GENERATOR
from polyseme.data.corpora import Source
from polyseme.errors import ModelError, OptionError
from polyseme.options import ShapeOptions
from polyseme.pretraining.aim import kind_of
from polyseme.pretraining.assembly import Blueprint, Role
from polyseme.pretraining.uses import Use, require_every_term
from polyseme.reports.terminal import say
from polyseme.spec import TransformerSpec
from polyseme.text.learning import token_fields
from polyseme.workflows.pretrain import vocabulary
from polyseme.workflows.pretrain.design import Design, needs_words
from polyseme.workflows.starting_point import static_model


def drafted(design: Design, sources: Sequence[Source], out: Path) -> Blueprint:
    """Learns a tokenizer, unless there is one to go on with."""
    start, uses = design.start, design.uses(sources)
    require_every_term(uses, design.aim)
    base = replace(start, config=design.config) if start else vocabulary.new_description(design, sources, uses)
    if needs_words(base):
        base = vocabulary.with_words(base, design, sources)
    if {"model", "teacher", "generator", "tokenizer"} & design.options.keys():
        vocabulary.require_readable(base.tokenizer, sources)
        vocabulary.require_signals(base.tokenizer, design, uses)
    target = _like(design.classifier, base) if design.classifier else _under_its_head(design, base, uses)
    if start and start.task and start.task != target.task:
        say(f"Only the backbone of {start.name} goes on. Fine-tune the result to make it do {start.task} again.")
    if design.teacher:
        _require_partner(target, design.teacher, "--teacher")
    generator = _generator(design, target) if "rtd" in design.aim else None
    learner = Role(replace(target, name=str(out), folder=out), start)
    return Blueprint(design.aim, design.context, learner, generator, design.teacher, _vectors(design))


def _vectors(design: Design) -> Description | None:
    if "vectors" in design.options and "bilm" in design.aim:
        raise OptionError(f"{design.family.name} reads characters, and has no word table. Leave out --vectors.")
    return static_model(design.options["vectors"]) if "vectors" in design.options else None


def _under_its_head(design: Design, base: Description, uses: Sequence[Use]) -> Description:
    aim, settings = design.aim, dict[str, Any]()
    translates, detects = aim.terms == ("translate",), "rtd" in aim
    if design.upbringing.mask_decoder and not detects and not design.config.get("position_biased_input", True):
        base, settings = replace(base, config={**base.config, MASK_DECODER: True}), {"mask_decoder": True}
    target = base.for_task("seq2seq" if translates else None, None if detects else "language", **settings)
    if base.task != target.task:  # how the earlier task read its rows
        target = replace(target, columns=None, max_length=None)
    heads = design.upbringing.heads
    if "detector" in heads if detects else aim.pair_term and "pair" in heads:  # transformers has a class for them
        classes = [f"{design.family.class_stem}ForPreTraining"]
        target = replace(target, config={**target.config, "architectures": classes})
    is_one_pair = len({use.source.languages for use in uses}) == 1 and uses[0].languages
    if translates and is_one_pair and set(uses[0].languages) <= set(target.tokenizer.languages):
        target = replace(target, tokenizer=target.tokenizer.in_language(*uses[0].languages))
    return target if design.start else replace(target, generation=_generation(target, design.context, translates))


def _like(classifier: Description, base: Description) -> Description:
    kept = {name: value for name, value in classifier.settings.items() if name not in ("gain", "offset")}
    student = base.for_task(classifier.task, "sequence", classifier.head_labels, **kept)
    return replace(
        student, columns=classifier.columns, max_length=classifier.max_length, trained_rows=classifier.trained_rows
    )


def _generator(design: Design, target: Description) -> Role:
    start, beside = design.generator, design.start and design.start.folder / GENERATOR
    if not start and beside and beside.is_dir():
        start = Description.read(beside)
    if start:
        _require_partner(target, start, "--generator")
        return Role(start.for_task(None, "language"), start)
    if design.start:
        say(f"{design.start.name} has no generator beside it, so a new one is trained; --generator names its own.")
    backbone = target.spec.backbone
    assert isinstance(backbone, TransformerSpec)
    stack = backbone.stack
    shape: ShapeOptions = {
        "depth": stack.layers,
        "width": max(1, round(stack.width / 4 / 64)) * 64,
        "context": stack.token_limit or design.context,
        "dropout": stack.embedding.dropout,
    }
    config = resized(ELECTRA, ELECTRA.config("tiny"), shape) | token_fields(target.tokenizer, ELECTRA.model_type)
    config |= {"vocab_size": backbone.vocabulary, "embedding_size": backbone.token_width}
    config |= {"type_vocab_size": max(1, stack.embedding.segments)}
    return Role(Description.new(ELECTRA, config, target.tokenizer).for_task(None, "language"))


def _require_partner(target: Description, other: Description, option: str) -> None:
    vocabulary.require_same_tokens(target, other, option)
    if not target.head and kind_of(target.spec.backbone) != (kind := kind_of(other.spec.backbone)):
        raise ModelError(f"{other.name} is {kind}, and the model is not. Pass another {option}.")


def _generation(target: Description, context: int, translates: bool) -> dict[str, Any] | None:
    backbone, config = target.spec.backbone, target.config
    if not (backbone.decoder or backbone.causal):
        return None
    generation = {name: config.get(name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    if backbone.decoder:
        generation |= {"decoder_start_token_id": backbone.start_token, "max_new_tokens": context - 1}
        generation |= {"num_beams": 4} if translates else {}
        if not target.tokenizer.needs_target_language and len(opening := target.tokenizer.frame(target=True)[0]):
            generation["forced_bos_token_id"] = int(opening[0])
    return {name: value for name, value in generation.items() if value is not None}
