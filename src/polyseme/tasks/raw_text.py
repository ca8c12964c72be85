"""`evaluate` on a corpus: the figures of the objective that a model was pre-trained with."""

from typing import Any

import torch

from polyseme.catalog.pretraining import UPBRINGINGS
from polyseme.checkpoint.description import Description
from polyseme.checkpoint.source import GENERATOR
from polyseme.data.corpora import has_targets, read_corpus, sample_text
from polyseme.data.table import Data
from polyseme.errors import ModelError, OptionError
from polyseme.files import Place
from polyseme.layers.run import Run
from polyseme.networks.loading import Origin
from polyseme.options import CorpusOptions, ReadOptions
from polyseme.options.checking import only
from polyseme.pretraining import assembly
from polyseme.pretraining.aim import Aim, usual_context, usual_objective
from polyseme.pretraining.curriculum import Curriculum, streams_of, tokens_in
from polyseme.pretraining.held_out import held_out_figures
from polyseme.pretraining.uses import uses_of
from polyseme.reports.terminal import say
from polyseme.tasks.call import Call
from polyseme.training.passes import Passes
from polyseme.training.ranks import ALONE


def is_meant(call: Call, data: Data, report: Place | None) -> bool:
    """Rather than a task's scores. A published decoder's are its perplexity, which is the same thing."""
    if "objective" in call.options:
        return True
    description, has_others = call.description, call.options.keys() - ReadOptions.__annotations__.keys()
    if description.task or has_others or report or "label" in call.options:
        return False
    if call.backbone.causal and not description.pretraining:
        return False
    return not has_targets(data, only(call.options, ReadOptions))


@torch.no_grad()
def evaluate(call: Call, origin: Origin, data: Data, report: Place | None) -> dict[str, Any]:
    call.require_only(CorpusOptions, "is scored on raw text here")
    if report is not None:
        raise OptionError(f"{call.name} is scored on raw text here, where --report has no meaning. Leave it out.")
    description, kernels = call.description, call.kernels
    blueprint = _blueprint(call)
    aim = blueprint.aim
    objective = assembly.as_saved(blueprint, call.network, origin).to(kernels.device)
    sources = read_corpus([data], only(call.options, ReadOptions), aim.tables)
    say(*sources[0].notes())
    call.note_unreadable(sample_text(sources))
    uses = uses_of(sources, aim, UPBRINGINGS[description.family.name].both_ways)
    streams = streams_of(uses, aim, description, blueprint.context)
    passes, unigram = Passes(objective, ALONE, kernels.device), Curriculum(streams, 1.0, seed=0).unigram
    figures = held_out_figures(
        objective, streams, unigram, lambda batches: passes.totals(batches, Run(kernels)), kernels.inference_tokens
    )
    rows, tokens = sum(len(each.passages) for each in streams), tokens_in(streams)
    return {"objective": aim.name, "rows": rows, "tokens": tokens, **figures}


def _blueprint(call: Call) -> assembly.Blueprint:
    description, record = call.description, call.description.pretraining
    lost = ["distill"] if record else ["distill", "nsp", "sop", "rtd"]  # a published model may lack those heads
    name = call.options.get("objective") or usual_objective(description.family, call.backbone, record, without=lost)
    aim, generator = Aim.of(name, call.backbone, call.name, {}).inheriting(record.noise if record else {}), None
    if "distill" in aim:
        raise OptionError("A model keeps no teacher, so distill cannot be scored. Pass another --objective.")
    if "rtd" in aim:
        if not (description.folder / GENERATOR).is_dir():
            raise ModelError(f"{call.name} was saved without the generator that rtd is scored with.")
        generator = assembly.Role(Description.read(description.folder / GENERATOR))
    elif call.network.head_kind != "language":
        raise ModelError(f"{call.name} has no language-model head, so it cannot be scored on raw text.")
    return assembly.Blueprint(aim, usual_context(description), assembly.Role(description), generator)
