"""How a sentence-transformers folder turns token states into one vector."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polyseme.checkpoint.containment import contained
from polyseme.errors import ModelError
from polyseme.files import damaged, named_within, read_bytes, read_json, read_object

MODULES = "modules.json"
MODEL_SETTINGS = "config_sentence_transformers.json"
INPUT_SETTINGS = "sentence_bert_config.json"

# Before version 6 each mode had a flag, and the vectors were joined in this order.
FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
STEPS = ["Transformer", "Pooling", "Normalize"]


@dataclass(frozen=True)
class Pooling:
    modes: tuple[str, ...] = ("mean",)  # their vectors are joined in this order
    normalize: bool = False
    lower_case: bool = False


def read_pooling(folder: Path) -> Pooling:
    """Refuses a folder whose vectors we would get wrong."""
    if not (folder / MODULES).exists():
        return Pooling()
    modules = _modules(folder)
    for place, (kind, _) in enumerate(modules):
        if [kind] != STEPS[place : place + 1]:
            raise _unsupported(folder, f"a {kind} module")
    if len(modules) < 2:
        raise _unsupported(folder, "no Pooling module")
    settings = _settings(folder / MODEL_SETTINGS)
    prompt, prompts = settings.get("default_prompt_name"), settings.get("prompts") or {}
    if not isinstance(prompts, dict):
        raise damaged(folder / MODEL_SETTINGS, "its prompts have no names")
    if prompts.get(str(prompt)):
        raise _unsupported(folder, f"the default prompt {prompt!r}")
    normalize = len(modules) == len(STEPS)
    normalized = _settings(modules[2][1] / "config.json").values() if normalize else ()
    if any(each not in ("sentence_embedding", None) for each in normalized):
        raise _unsupported(folder, "a Normalize module for something other than the sentence's vector")
    lower_case = bool(_settings(folder / INPUT_SETTINGS).get("do_lower_case"))
    return Pooling(_modes(folder, read_object(modules[1][1] / "config.json")), normalize, lower_case)


def pooling_files(folder: Path) -> dict[str, bytes]:
    """The files that describe the pooling, by their names relative to `folder`. No module's weights are among them."""
    if not (folder / MODULES).exists():
        return {}
    files = [folder / name for name in (MODULES, MODEL_SETTINGS, INPUT_SETTINGS)]
    files += [path / "config.json" for _, path in _modules(folder) if path != folder]
    return {file.relative_to(folder).as_posix(): read_bytes(file) for file in files if file.is_file()}


def mean_pooling_files(width: int, limit: int) -> dict[str, bytes]:
    """In the older spelling, which every version of sentence-transformers reads."""
    modules = [
        {"idx": place, "name": str(place), "path": path, "type": f"sentence_transformers.models.{STEPS[place]}"}
        for place, path in enumerate(["", "1_Pooling"])
    ]
    files = {
        MODULES: modules,
        INPUT_SETTINGS: {"max_seq_length": limit, "do_lower_case": False},
        "1_Pooling/config.json": {"word_embedding_dimension": width, FLAGS["mean"]: True},
    }
    return {name: json.dumps(content, indent=2).encode() for name, content in files.items()}


def _modules(folder: Path) -> list[tuple[str, Path]]:
    """Each module's class and folder. A class from another package keeps its full name."""
    file = folder / MODULES
    try:
        modules = [(_kind(module["type"]), named_within(file, module["path"])) for module in read_json(file)]
    except (AttributeError, KeyError, TypeError) as error:
        raise damaged(file, "each module needs a type and a path") from error
    for _, path in modules:
        contained(folder, path / "config.json")
    return modules


def _kind(name: str) -> str:
    return name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name


def _modes(folder: Path, settings: dict[str, Any]) -> tuple[str, ...]:
    named = settings.get("pooling_mode") or [mode for mode, flag in FLAGS.items() if settings.get(flag)] or "mean"
    modes = tuple(map(str, named if isinstance(named, list) else [named]))
    for mode in modes:
        if mode not in FLAGS:
            raise _unsupported(folder, f"the pooling mode {mode!r}")
    return modes


def _settings(file: Path) -> dict[str, Any]:
    return read_object(file) if file.exists() else {}


def _unsupported(folder: Path, what: str) -> ModelError:
    return ModelError(
        f"{folder} has {what}, so Polyseme cannot reproduce its vectors. "
        "Choose another model, or embed with sentence-transformers."
    )
