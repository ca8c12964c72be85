"""The options that a run takes where the user gives none: a paper's, or those that suit the starting model."""

from typing import Any, cast

from polyseme.checkpoint.description import Description
from polyseme.checkpoint.pooling import Pooling
from polyseme.data.examples import Examples
from polyseme.networks.probing import can_average
from polyseme.options import FinetuneOptions, Recipe
from polyseme.spec import StaticSpec, TransformerSpec
from polyseme.workflows.inheritance import inherited

_PAPERS: FinetuneOptions = {"batch_size": 32, "epochs": 3, "head_rate": 1, "balance": 0, "freeze": 0}
RECIPES: dict[str, FinetuneOptions] = {
    "bert": _PAPERS | {"lr": 2e-5, "warm_up": 0.1},
    "gpt": _PAPERS | {"lr": 6.25e-5, "warm_up": 0.002, "frame_tokens": True, "lm_weight": 0.5},
    "features": {"features": "mix"},
    "taglm": {"features": "-1", "lstm": 200, "join": "middle", "crf": True},
    "ulmfit": {"lm_epochs": 4, "layer_decay": 2.6, "schedule": "slanted", "unfreeze": True},
}

_FOR_TRAINED_WEIGHTS = ("lm_epochs", "layer_decay", "unfreeze")
_FOR_FEATURES = ("features", "lstm", "join")
_ANOTHER_START = {"from_scratch", "transfer_layers", "text_to_text", "lm_weight"}
_ULMFIT_LAYERS = 3
_PROBES_BELOW = 500  # rows


def with_recipe(options: FinetuneOptions, start: Description, examples: Examples) -> FinetuneOptions:
    """What the user has set stands. A recipe is a fresh start, so it replaces what the starting model was given."""
    usual: Any
    if "recipe" in options:
        usual = _fitted(options["recipe"], start, examples)
    else:
        usual = inherited(start, examples)
        usual = usual if start.report and start.task == examples.task else _usual(start, examples, options)
    is_whole = options.get("features") == "none"
    dropped = [*_FOR_FEATURES * is_whole, *_FOR_TRAINED_WEIGHTS * bool(options.get("from_scratch"))]
    merged: Any = {name: value for name, value in usual.items() if name not in dropped} | options
    if is_whole:
        del merged["features"]
    return cast(FinetuneOptions, merged)


def _usual(start: Description, examples: Examples, options: FinetuneOptions) -> FinetuneOptions:
    """The older models do best in the ways that their papers used them."""
    backbone, task = start.spec.backbone, examples.task
    if task in ("embed", "seq2seq", "lm") or options.keys() & _ANOTHER_START:
        return {}
    if isinstance(backbone, TransformerSpec):
        is_few = task == "classify" and len(examples) < _PROBES_BELOW and len(examples.texts[0]) == 1
        reads_mean = start.pooling_files and isinstance(start.pooling, Pooling) and start.pooling.modes == ("mean",)
        suits = is_few and reads_mean and can_average(backbone) and "features" not in options
        return {"from_probe": True} if suits else {}
    if backbone.causal:
        return {} if "features" in options else _fitted("ulmfit", start, examples)
    if task == "tag":
        return _fitted("taglm", start, examples)
    needs_context = task == "answer" or not isinstance(backbone, StaticSpec)
    return {"features": "mix", "lstm": 200} if needs_context and "features" not in options else {}


def _fitted(name: Recipe, start: Description, examples: Examples) -> FinetuneOptions:
    recipe, backbone = RECIPES[name], start.spec.backbone
    if name == "gpt" and examples.task == "regress" and len(examples.texts[0]) == 2:
        return recipe | {"both_orders": True}
    if name == "taglm" and isinstance(backbone, StaticSpec):
        return recipe | {"join": "input"}
    if name == "ulmfit":  # however deep the model, its embeddings get the same share of the rate
        decay: float = recipe["layer_decay"] ** min(1, (_ULMFIT_LAYERS + 1) / backbone.depth)
        is_language_model = backbone.causal and not start.task and examples.task not in ("seq2seq", "lm")
        return recipe | {"layer_decay": decay, "lm_epochs": recipe["lm_epochs"] * is_language_model}
    return recipe
