"""Which task a model serves in `predict` and `evaluate`."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

from polyseme.checkpoint.description import Description
from polyseme.data.inputs import Inputs
from polyseme.data.table import Data
from polyseme.data.writing import results_file
from polyseme.errors import ModelError, OptionError
from polyseme.options import Task as TaskName
from polyseme.options import TemplateOptions
from polyseme.options.checking import flag, only
from polyseme.tasks import language
from polyseme.tasks.answer import Answering
from polyseme.tasks.call import Call
from polyseme.tasks.choose import Choose
from polyseme.tasks.classify import Classify, how_to_train
from polyseme.tasks.embed import Embed
from polyseme.tasks.fill_mask import FillMask, has_masks
from polyseme.tasks.multilabel import Multilabel
from polyseme.tasks.regress import Regress
from polyseme.tasks.seq2seq import Completion, Seq2Seq
from polyseme.tasks.tag import Tag
from polyseme.tasks.task import Predictor, Task
from polyseme.tasks.templates.task import Templated
from polyseme.tasks.templates.template import EXAMPLE
from polyseme.tasks.text_to_text import TextToText
from polyseme.tasks.zero_shot import ZeroShot

TASKS: dict[TaskName, type[Task]] = {
    "classify": Classify,
    "multilabel": Multilabel,
    "regress": Regress,
    "tag": Tag,
    "answer": Answering,
    "choose": Choose,
    "seq2seq": Seq2Seq,
    "embed": Embed,
    "lm": Completion,
}


def learned(description: Description) -> type[Task]:
    assert description.task
    return TextToText if description.settings.get("text_to_text") else TASKS[description.task]


def predictions(call: Call, data: Data, out: Path | None) -> Iterator[Any]:
    """Whatever is wrong with the model, the options or the first rows is raised now."""
    return _each(*predictor_of(call, data), out)


def predictor_of(call: Call, data: Data) -> tuple[Predictor, Iterator[Inputs]]:
    """With the data's parts, of which the first has been read."""
    if "template" in call.options:
        templated, data = _made(Templated, call), list(data) if isinstance(data, Iterator) else data
        templated.prepare(data)
        first = next(parts := templated.call.parts(data))
        return templated, chain([first], parts)
    fills = call.description.task is None and "classes" not in call.options and language.fills_masks(call)
    predictor: Predictor | None = None if fills else evaluator(call)
    first = next(parts := call.parts(data))
    if predictor is None:  # an encoder-decoder that knows a mask can also write
        predictor = evaluator(call) if call.backbone.decoder and not has_masks(first) else _made(FillMask, call)
    return predictor, chain([first], parts)


def _each(predictor: Predictor, parts: Iterable[Inputs], out: Path | None) -> Iterator[Any]:
    with results_file(out, predictor.columns) if out else nullcontext() as write:
        for inputs in parts:
            results = predictor.label(inputs)
            if write:
                write(inputs.table, results)
            yield from results


def evaluator(call: Call) -> Task:
    if "template" in call.options:
        return _made(Templated, call)
    if "classes" in call.options and not call.description.settings.get("text_to_text"):
        call.task = "classify"
        return _made(ZeroShot, call)
    if call.description.task:
        return _made(learned(call.description), call)
    if not language.reads_left_to_right(call):
        raise ModelError(how_to_train(call))
    call.task = "seq2seq" if call.backbone.decoder else "lm"
    return _made(TASKS[call.task], call)


def _made[Kind: Predictor](kind: type[Kind], call: Call) -> Kind:
    if "template" not in call.options and (loose := sorted(only(call.options, TemplateOptions))):
        raise OptionError(f"{flag(loose[0])} goes with --template. Pass that too, as in --template {EXAMPLE}.")
    call.require_only(kind.options, kind.doing)
    if "hypothesis" in call.options.keys() - set(call.spare) and "classes" not in call.options:
        raise OptionError("--hypothesis is the sentence for each of --classes. Pass those too.")
    return kind(call)
