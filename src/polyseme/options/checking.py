"""Whether the options that were given are known and in range."""

import math
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, get_args

from polyseme.errors import OptionError
from polyseme.files import Place, as_path
from polyseme.options import HardwareOptions, LanguageOptions

_COUNTS = {  # the least of each
    **dict.fromkeys(
        ["threads", "max_length", "batch_size", "max_new_tokens", "beams", "stride", "restarts", "lstm"], 1
    ),
    **dict.fromkeys(
        ["batch_tokens", "depth", "heads", "ngram", "static_masks", "steps", "checkpoints", "devices", "vocab_size"], 1
    ),
    **dict.fromkeys(["width", "context"], 8),
    **dict.fromkeys(["window", "min_count", "seeds"], 1),
    **dict.fromkeys(["request_bytes", "request_texts", "request_tokens", "queue"], 1),
    **dict.fromkeys(["layer", "shots", "port"], 0),
    **dict.fromkeys(["seed", "min_new_tokens", "top_k", "no_repeat_ngram", "transfer_layers"], 0),
}
_AMOUNTS: dict[str, tuple[str, Callable[[float], bool]]] = {
    **dict.fromkeys(["epochs", "lr", "minutes", "head_rate"], ("above 0", lambda value: 0 < value < math.inf)),
    **dict.fromkeys(["warm_up", "balance", "min_score", "exponent"], ("from 0 to 1", lambda value: 0 <= value <= 1)),
    "mask_rate": ("above 0 and under 1", lambda value: 0 < value < 1),
    "freeze": ("from 0 to 1", lambda value: 0 <= value <= 1),
    "dropout": ("from 0 to 0.9", lambda value: 0 <= value <= 0.9),
    "span_length": ("from 1 to 100", lambda value: 1 <= value <= 100),
    "layer_decay": ("from 1 to 100", lambda value: 1 <= value <= 100),
    "lm_epochs": ("from 0 to 1000", lambda value: 0 <= value <= 1000),
    "lm_weight": ("from 0 to 1000", lambda value: 0 <= value <= 1000),
    "temperature": ("from 0 to 1000", lambda value: 0 <= value <= 1000),
    "top_p": ("above 0 and at most 1", lambda value: 0 < value <= 1),
    "repetition_penalty": ("from 0.001 to 1000", lambda value: 0.001 <= value <= 1000),
    "length_penalty": ("from -20 to 20", lambda value: -20 <= value <= 20),
}
_SWITCHES = {"whole", "crf", "text_to_text", "frame_tokens", "both_orders", "from_scratch"}
_SWITCHES |= {
    "recompute",
    "shard",
    "whole_words",
    "unfreeze",
    "from_probe",
    "cased",
    "jamo",
    "carry_state",
    "original",
    "paper",
    "baseline",
    "allow_anyone",
}
_WORDS = {"family", "size", "objective", "mask_shares", "noise", "revision", "host", "api_key", "name"}
_CODES = LanguageOptions.__annotations__.keys()


def checked(given: Mapping[str, Any], declared: type) -> Any:
    """The options that were given a value, once each is known to be declared and in range.

    A `revision` of a `model` becomes part of its name.
    """
    for name in given.keys() - declared.__annotations__.keys():
        guess = get_close_matches(name, declared.__annotations__, n=1)
        mend = f"Did you mean {guess[0]!r}?" if guess else f"The options are {', '.join(declared.__annotations__)}."
        raise OptionError(f"There is no option {name!r}. {mend}")
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        choices = [each for each in get_args(declared.__annotations__[name]) if isinstance(each, str)]  # a Literal's
        if wanted := " or ".join(choices) if choices and value not in choices else fault(name, value):
            raise OptionError(f"{flag(name)} must be {wanted}, not {value!r}.")
        if name in _COUNTS or name in _AMOUNTS:  # NumPy's numbers would not go into JSON
            options[name] = int(value) if name in _COUNTS else float(value)
    if "revision" in options and "model" in declared.__annotations__:
        models = named if isinstance(named := options.get("model", []), list | tuple) else [named]
        if len(models) != 1:
            raise OptionError("--revision is for a single --model. Pass one, or name each model as NAME@REVISION.")
        options["model"] = pinned(models[0], options.pop("revision"))
    return options


def pinned(model: Place, revision: str | None) -> Place:
    """As NAME@REVISION."""
    if revision is None:
        return model
    if as_path(model).exists() or not isinstance(model, str):
        raise OptionError(f"--revision is for a model on the hub, and {model} is a path. Leave it out.")
    if "@" in model:
        raise OptionError(f"{model} already names a revision. Leave out --revision.")
    return f"{model}@{revision}"


def require_trainable(options: HardwareOptions) -> None:
    if options.get("precision") == "int8":
        raise OptionError("--precision int8 is for running a model, not for training one. Leave it out.")


def only(options: Mapping[str, Any], declared: type) -> Any:
    return {name: value for name, value in options.items() if name in declared.__annotations__}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def fault(name: str, value: Any) -> str | None:
    """What the option must be, if this value is not that."""
    if name in _COUNTS and not (hasattr(value, "__index__") and _COUNTS[name] <= value < 2**63):
        return f"a whole number from {_COUNTS[name]}"
    if name in _AMOUNTS and not (hasattr(value, "__float__") and _AMOUNTS[name][1](value)):
        return f"a number {_AMOUNTS[name][0]}"
    if name in _CODES and not isinstance(value, str):
        return "a code, as text"
    if name in _WORDS and not isinstance(value, str):
        return "text"
    if name in _SWITCHES and value not in (True, False):
        return "True or False"
    if name in ("stop", "plus", "minus"):
        texts = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(text, str) and text for text in texts):
            return "a text that is not empty, or a list of them"
    return None
