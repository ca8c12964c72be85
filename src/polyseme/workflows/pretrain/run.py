"""One run, from the checks on its arguments to the saved folder."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from polyseme.checkpoint.publishing import check_destination, publishing
from polyseme.data.corpora import Source, named_like, read_corpus
from polyseme.data.table import Data
from polyseme.errors import OptionError
from polyseme.files import Place, as_path, write_json
from polyseme.kernels.hardware import choose_kernels
from polyseme.model import Model, load
from polyseme.options import HardwareOptions, PretrainOptions, ReadOptions
from polyseme.options.checking import checked, only, require_trainable
from polyseme.pretraining import assembly
from polyseme.pretraining.assembly import Blueprint
from polyseme.pretraining.curriculum import Curriculum, Stream, split, streams_of, tokens_in
from polyseme.pretraining.journal import require_tensorboard
from polyseme.reports.terminal import say
from polyseme.results import Forecast
from polyseme.training.ranks import joined
from polyseme.training.snapshots import snapshots_for
from polyseme.workflows.pretrain import checkpoints, resuming, vectors
from polyseme.workflows.pretrain.design import Design
from polyseme.workflows.pretrain.drafting import drafted
from polyseme.workflows.pretrain.forecast import forecast, require_room
from polyseme.workflows.pretrain.training import PretrainingRun
from polyseme.workflows.pretrain.vocabulary import require_readable

_LOPSIDED = 0.75


def pretrain(
    *corpus: Data,
    out: Place | None = None,
    valid: Data | tuple[Data, ...] | None = None,
    dry_run: bool = False,
    **options: Unpack[PretrainOptions],
) -> Model | Forecast:
    """Trains a model on raw text, saves it in `out` and returns it. The same call resumes a run that was stopped.

    `valid` is a held-out corpus, or a tuple of them. With `dry_run`, returns what the run would take.
    """
    began, options = time.monotonic(), checked(options, PretrainOptions)
    _require_sense(options, out, dry_run)
    if vectors.is_meant(options):
        return vectors.pretrain_vectors(corpus, out, valid, dry_run, options, began)
    out, overwrite = as_path(out or "model"), options.get("overwrite", False)
    with joined({} if dry_run else options) as ranks:
        if ranks.is_first and not dry_run:
            check_destination(out, overwrite)
            checkpoints.require_free(out, options)
        fetching, design = time.monotonic(), Design.of(options)
        began += time.monotonic() - fetching  # a download is not part of --minutes
        kernels = choose_kernels(training=True, **only(options, HardwareOptions))
        sources = _read(corpus, design)
        held_corpus = valid if isinstance(valid, tuple) else () if valid is None else (valid,)
        held_sources = named_like(_read(held_corpus, design), sources) if held_corpus else []
        facts = {} if dry_run else resuming.given_facts(sources, held_sources, options)
        if not dry_run:
            resuming.require_same(out, facts, overwrite)
        blueprint = drafted(design, sources, out)
        if held_sources:
            require_readable(blueprint.learner.target.tokenizer, held_sources)
        objective = assembly.build(blueprint)
        if not dry_run:
            require_room(objective, blueprint, kernels, ranks, options)
            resuming.require_same(out, facts := facts | resuming.model_facts(blueprint), overwrite)
        training, held = _streams(design, blueprint, sources, held_sources)
        seed, static_masks = options.get("seed", 0), design.aim.options.get("static_masks")
        objective.curriculum = Curriculum(training, design.exponent(sources), seed, static_masks)
        _note_lopsided_pairs(objective.curriculum)
        if dry_run:
            return forecast(objective, blueprint, kernels, ranks, options)
        with snapshots_for(out, resuming.fingerprint(facts), ranks) as snapshots:
            if ranks.is_first:
                say(*(f"Starting afresh, since {change}." for change in resuming.changes_since(out, facts)))
                write_json(snapshots.path.parent / resuming.PLAN, facts)
            report = PretrainingRun(objective, blueprint, held, kernels, ranks, options, began).train(snapshots)
            if ranks.is_first:
                with publishing(out, overwrite) as folder:
                    assembly.write(folder, objective, blueprint, replace(blueprint.learner.target, pretraining=report))
            ranks.wait()
    return load(out, **only(options, HardwareOptions) | {"device": str(kernels.device)})


def _require_sense(options: PretrainOptions, out: Place | None, dry_run: bool) -> None:
    if out is None and not dry_run:
        raise OptionError("Pass --out, the folder to save the model in.")
    require_trainable(options)
    if "steps" in options and "epochs" in options:
        raise OptionError("--steps and --epochs both set the run's length. Choose one.")
    if "devices" in options and not dry_run:
        raise OptionError("--devices is for --dry-run. To train on several, start the command with torchrun.")
    if out is not None and "tensorboard" in options:
        if (events := as_path(options["tensorboard"])).resolve().is_relative_to(as_path(out).resolve()):
            raise OptionError("--tensorboard cannot be inside --out, which appears only at the end. Put it beside.")
        require_tensorboard(events)


def _read(corpus: Sequence[Data], design: Design) -> list[Source]:
    sources = read_corpus(corpus, only(design.options, ReadOptions), design.tables)
    design.uses(sources)  # refuses a corpus that no objective can use
    say(*(note for source in sources for note in source.notes()))
    return sources


def _streams(
    design: Design, blueprint: Blueprint, sources: Sequence[Source], held_sources: Sequence[Source]
) -> tuple[list[Stream], list[Stream]]:
    def streams(some: Sequence[Source]) -> list[Stream]:
        return streams_of(design.uses(some), blueprint.aim, blueprint.learner.target, blueprint.context)

    training, held = (streams(sources), streams(held_sources)) if held_sources else split(streams(sources))
    say(f"The corpus has {tokens_in(training):,} tokens to train on, and {tokens_in(held):,} are held out.")
    return training, held


def _note_lopsided_pairs(curriculum: Curriculum) -> None:
    if (share := sum(sample.pair for sample in curriculum.probe) / len(curriculum.probe)) > _LOPSIDED:
        say(f"{share:.0%} of the pairs for nsp are strangers, since the texts are short. --objective mlm suits them.")
