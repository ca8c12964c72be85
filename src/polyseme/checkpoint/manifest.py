"""polyseme.json: what a saved model does, and how its inputs are built."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, get_args

from polyseme.checkpoint.forms import refusal, require_form
from polyseme.checkpoint.limits import MOST
from polyseme.checkpoint.source import is_read
from polyseme.data.columns import Columns
from polyseme.errors import ModelError
from polyseme.files import damaged, named_within, read_object
from polyseme.options import NoiseOptions, Task
from polyseme.options.checking import fault
from polyseme.results import PretrainingReport, Report, VectorsReport
from polyseme.spec import HeadKind, Join

FORMAT = 1
_HEADS: dict[Task | None, HeadKind] = {"tag": "token", "answer": "span", "choose": "choice"}
_HEADS |= {"classify": "sequence", "multilabel": "sequence", "regress": "sequence"}
_REPORTS = {"report": Report, "pretraining": PretrainingReport, "vectors": VectorsReport}


class _Tagger(TypedDict):
    join: Join
    word_width: int


class _Features(TypedDict, total=False):
    layers: list[int]
    mixed: bool
    lstm: int
    tagger: _Tagger | None


class _Wording(TypedDict, total=False):
    prefix: str
    joiner: str | None
    separator: str
    control: str | None


class _Terms(TypedDict, total=False):
    words: list[str]
    marks: tuple[str, str]
    scale: tuple[float, float, float]


_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(["both_orders", "crf", "entities", "pieces", "text_to_text"], bool),
    **dict.fromkeys(["gain", "offset", "temperature"], float),
    **dict.fromkeys(["window", "longest_answer"], int),
    **dict.fromkeys(["labels", "joined"], list[str]),
    "thresholds": list[float],
    "no_answer_threshold": float | None,
    "cuts": list[tuple[int, str]],
    "features": _Features,
    "wording": _Wording,
    "terms": _Terms,
}
_RANGES = {  # without their ends
    **dict.fromkeys(["gain", "offset"], (-math.inf, math.inf)),
    **dict.fromkeys(["temperature", "window"], (0, math.inf)),
    "longest_answer": (0, MOST),
}


def read_manifest(path: Path) -> dict[str, Any]:
    """As the fields of a `Description`."""
    if not path.exists():
        return {}
    manifest = read_object(path)
    try:
        require_form("format", manifest["format"], int)
        require_form("task", manifest["task"], str | None)
        if manifest["format"] > FORMAT or manifest["task"] not in (None, *get_args(Task)):
            raise ModelError(f"{path.parent} was saved by a newer Polyseme. Upgrade to open it.")
        _require_files(path, manifest.get("files", []))
        return _fields(manifest)
    except KeyError as error:
        raise damaged(path, f"it has no {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise damaged(path, error) from error


def require_agreement(
    task: Task | None, head: HeadKind | None, settings: Mapping[str, Any], labels: Sequence[str]
) -> None:
    """Between the manifest's parts, and with the config's labels. Raises a ValueError."""
    if writes := settings.get("text_to_text"):
        if task not in _HEADS or "terms" not in settings:
            raise refusal("text_to_text", writes)
        if len(settings["terms"].get("words", ())) != len(settings.get("labels", ())):
            raise ValueError("its terms are not one for each label")
    if task and head != (None if writes else _HEADS.get(task)):
        raise ValueError(f"the task {task} does not go with the head {head}")
    if task == "regress" and head and len(labels) != 1:
        raise ValueError("the task regress does not go with several labels")
    if head and len(settings.get("thresholds", labels)) != len(labels):
        raise ValueError("its thresholds are not one for each label")


def _fields(manifest: dict[str, Any]) -> dict[str, Any]:
    fields = {name: manifest[name] for name in ("task", "columns", "max_length")}
    fields |= {"head": manifest.get("head"), "settings": manifest.get("settings", {})}
    require_form("head", fields["head"], HeadKind | None)
    _require_settings(fields["settings"])
    if fields["max_length"] is not None and fault("max_length", fields["max_length"]):
        raise refusal("max_length", fields["max_length"])
    if (columns := fields["columns"]) is not None:
        lists = {name: tuple(value) for name, value in columns.items() if isinstance(value, list)}
        fields["columns"] = Columns(**columns | lists)
        require_form("columns", fields["columns"], Columns)
    for name, kind in _REPORTS.items():
        fields[name] = kind(**manifest[name]) if manifest.get(name) else None
        require_form(name, fields[name], kind | None)
    for name, value in fields["pretraining"].noise.items() if fields["pretraining"] else ():
        if name not in NoiseOptions.__annotations__ or fault(name, value):
            raise refusal(name, value)
    return fields


def _require_settings(settings: Any) -> None:
    require_form("settings", settings, dict[str, Any])
    for name in settings.keys() & _SETTINGS.keys():
        require_form(name, value := settings[name], _SETTINGS[name])
        is_outside = name in _RANGES and not _RANGES[name][0] < value < _RANGES[name][1]
        if is_outside or (name == "thresholds" and not all(0 <= each <= 1 for each in value)):
            raise refusal(name, value)


def _require_files(manifest: Path, names: Any) -> None:
    """Most are optional in a folder, so a lost one would change the results in silence."""
    require_form("files", names, list[str])
    for name in filter(is_read, names):
        if not (file := named_within(manifest, name)).exists():
            raise ModelError(
                f"{file} is missing. Copy the model again, or take it off the files that {manifest.name} lists."
            )
