"""What the fine-tuned model will be: its task's head, and whatever the recipe adds."""

from dataclasses import replace
from typing import Any

from polyseme.checkpoint.description import Description
from polyseme.data import fingerprints
from polyseme.data.examples import Examples
from polyseme.errors import OptionError
from polyseme.networks.probing import can_average
from polyseme.options import FinetuneOptions
from polyseme.options.checking import flag
from polyseme.tasks.registry import TASKS
from polyseme.tasks.text_to_text import TextToText
from polyseme.text import framing
from polyseme.workflows.recipe import RECIPES
from polyseme.workflows.tagger import with_tagger

_WITH_HEADS = ("classify", "multilabel", "regress", "tag", "answer", "choose")
_TASKS_OF = {
    "crf": ("tag",),
    "from_probe": ("classify",),
    "both_orders": ("classify", "multilabel", "regress"),
    **dict.fromkeys(["features", "lstm", "join", "lm_weight", "frame_tokens", "text_to_text"], _WITH_HEADS),
}
_RIVALS = [
    ("from_probe", "features"),
    ("from_probe", "from_scratch"),
    ("from_probe", "transfer_layers"),
    ("freeze", "unfreeze"),
]


def shaped(start: Description, training: Examples, options: FinetuneOptions) -> Description:
    _require_fit(start, training, options)
    usually_writes = start.settings.get("text_to_text") or (start.family.writes_labels and not start.head)
    needs_head = any(options.get(name) for name in _TASKS_OF if name != "text_to_text")
    writes = training.task in _WITH_HEADS and options.get("text_to_text", usually_writes and not needs_head)
    if writes and needs_head:
        raise OptionError("--text-to-text trains no head, so the options for one do not go with it. Leave them out.")
    framed = start if writes else _framed(start, training, options)
    framed, tagger = with_tagger(start, training, options) if "join" in options else (framed, None)
    target = (TextToText if writes else TASKS[training.task]).describe(framed, training, options)
    if features := _features(start, options):
        target = target.with_settings(features=features | {"tagger": tagger})
    earlier_rows = b"" if options.get("from_scratch") else start.trained_rows
    trained_rows = fingerprints.merged(earlier_rows, fingerprints.of(training.identities()))
    return replace(target, columns=training.columns, max_length=options.get("max_length"), trained_rows=trained_rows)


def _require_fit(start: Description, training: Examples, options: FinetuneOptions) -> None:
    for name, tasks in _TASKS_OF.items():
        if options.get(name) and training.task not in tasks:
            given = (
                f"--recipe {options['recipe']}" if name in RECIPES.get(options.get("recipe", ""), {}) else flag(name)
            )
            raise OptionError(f"{given} is for {', '.join(tasks)}, and this task is {training.task}. Leave it out.")
    if options.get("from_scratch") and "transfer_layers" in options:
        raise OptionError("--from-scratch keeps no layers, so it does not go with --transfer-layers. Choose one.")
    backbone = start.spec.backbone
    for name in filter(options.get, ("lm_weight", "lm_epochs")):
        if backbone.decoder or not backbone.causal:
            raise OptionError(
                f"{flag(name)} needs a left-to-right model, and {start.name} is not one. Pass {flag(name)} 0."
            )
    if "features" in options and any(map(options.get, ("lm_weight", "lm_epochs", "frame_tokens"))):
        raise OptionError(
            "--features freezes the model, so it cannot learn new tokens or its own loss. Leave them out."
        )
    if options.get("from_probe") and not can_average(backbone):
        raise OptionError(f"--from-probe is for an encoder like BERT, and {start.name} is not one. Leave it out.")
    for first, second in _RIVALS:
        if options.get(first) and options.get(second, False) is not False:
            raise OptionError(f"{flag(first)} does not go with {flag(second)}. Choose one.")
    if options.get("lstm") and "features" not in options:
        raise OptionError("--lstm reads frozen features. Pass --features too, such as --features mix.")
    if "join" in options and not options.get("lstm"):
        raise OptionError("--join is for TagLM's tagger. Pass --recipe taglm too, or --features and --lstm.")
    if "vectors" in options and "join" not in options:
        raise OptionError("--vectors is for TagLM's tagger. Pass --recipe taglm, or give the vectors as --model.")
    if options.get("transfer_layers", 0) > backbone.layers:
        raise OptionError(f"--transfer-layers is more than the {backbone.layers} that {start.name} has.")


def _framed(start: Description, training: Examples, options: FinetuneOptions) -> Description:
    """With nothing between them, a pair's two texts would run together."""
    is_usual = training.task in _WITH_HEADS and len(training.texts[0]) > 1 and "features" not in options
    if framing.is_framed(start.tokenizer) or not options.get("frame_tokens", is_usual and not start.head):
        return start
    tokenizer = framing.framed(start.tokenizer)
    if tokenizer is None:
        if options.get("frame_tokens"):
            raise OptionError(f"The tokenizer of {start.name} cannot take new tokens. Pass --no-frame-tokens.")
        return start
    return start.with_tokenizer(tokenizer, max(tokenizer.size, start.spec.backbone.vocabulary))


def _features(start: Description, options: FinetuneOptions) -> dict[str, Any] | None:
    if "features" not in options:
        return None
    given, depth = options["features"], start.spec.backbone.layers
    words = (",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)).replace(",", " ").split()
    mixed, every = words[:1] == ["mix"], {str(layer): layer % (depth + 1) for layer in range(-depth - 1, depth + 1)}
    if not words or not every.keys() >= set(words[mixed:]):
        raise OptionError(
            f"--features must be mix, or layers from 0 to {depth} such as {depth - 1},{depth}; not {given!r}."
        )
    layers = [every[word] for word in words[mixed:]] or list(range(depth + 1))
    if mixed and len({start.spec.backbone.widths[layer] for layer in layers}) > 1:
        raise OptionError(
            f"The layers of {start.name} differ in width, so they cannot be mixed. Pass --features {depth}."
        )
    return {"layers": layers, "mixed": mixed, "lstm": options.get("lstm", 0)}
