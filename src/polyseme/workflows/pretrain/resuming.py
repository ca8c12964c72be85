"""Whether a command is the one that left an unfinished run, and what differs if it is not."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from polyseme.checkpoint.tensors import weight_stamps
from polyseme.data.corpora import Source
from polyseme.data.table import listed
from polyseme.errors import OptionError
from polyseme.files import read_object
from polyseme.options import REFERENCES, HardwareOptions, PretrainOptions, ScaleOptions
from polyseme.options.checking import flag
from polyseme.pretraining.assembly import Blueprint
from polyseme.training.snapshots import unfinished_folder
from polyseme.workflows.naming import key_of

PLAN = "plan.json"
_NO_BEARING = {"overwrite", "tensorboard", "devices", *HardwareOptions.__annotations__, *ScaleOptions.__annotations__}


Facts = dict[str, Any]


def given_facts(sources: Sequence[Source], valid: Sequence[Source], options: PretrainOptions) -> Facts:
    """Those that are known before any long work."""
    settings = {"seed": 0, **{name: value for name, value in options.items() if name not in _NO_BEARING}}
    corpora = [
        {
            "name": source.name,
            "as": [role, source.is_tagged and source.tag, source.languages],
            "files": source.digests(),
        }
        for role, some in (("corpus", sources), ("valid", valid))
        for source in some
    ]
    named = {name: "MODEL" for name in REFERENCES if name in settings}  # known by content, wherever they lie
    return dict(json.loads(json.dumps({"settings": settings | named, "corpora": corpora})))


def model_facts(blueprint: Blueprint) -> Facts:
    generator, target = blueprint.generator, blueprint.learner.target
    starts = {
        "model": blueprint.learner.start,
        "teacher": blueprint.teacher,
        "vectors": blueprint.vectors,
        "generator": generator and generator.start,
    }
    facts: Facts = {
        f"the files of {flag(name)}": weight_stamps(start.folder) for name, start in starts.items() if start
    }
    facts["the tokenizer"] = list(map(target.tokenizer.token_of, range(target.tokenizer.size)))
    return {"models": {name: key_of(*fact) for name, fact in facts.items()}}


def require_same(out: Path, facts: Facts, overwrite: bool) -> None:
    """Days of work are not given up for a mistyped command."""
    if overwrite or not any(unfinished_folder(out).glob("*.safetensors")):
        return
    if changes := changes_since(out, facts):
        raise OptionError(
            f"{out} has an unfinished run, but {listed(changes, 5, '; ')}. "
            "Give its own command to go on, or pass --overwrite to start afresh."
        )


def changes_since(out: Path, facts: Facts) -> list[str]:
    plan = unfinished_folder(out) / PLAN
    return list(_changes(read_object(plan), facts)) if plan.exists() else []


def fingerprint(facts: Facts) -> str:
    corpora = [(each["as"], list(each["files"].values())) for each in facts["corpora"]]
    return key_of(facts["settings"], corpora, facts["models"])


def _changes(before: Facts, now: Facts) -> Iterator[str]:
    for name in sorted(before["settings"].keys() | now["settings"].keys()):
        was, new = (each["settings"].get(name, "not given") for each in (before, now))
        if was != new:
            yield f"{flag(name)} was {was} and is now {new}"
    if [each["as"] for each in before["corpora"]] != [each["as"] for each in now["corpora"]]:
        yield f"its corpus was {' '.join(each['name'] for each in before['corpora'])}"
        return
    for was, new in zip(before["corpora"], now["corpora"], strict=True):
        if list(was["files"].values()) != list(new["files"].values()):
            yield from _file_changes(was["files"], new["files"])
    yield from (
        f"{name} changed" for name, digest in now.get("models", {}).items() if before["models"].get(name) != digest
    )


def _file_changes(before: dict[str, str], now: dict[str, str]) -> list[str]:
    new = [name for name, digest in now.items() if digest not in before.values()]
    gone = [name for name, digest in before.items() if name not in now and digest not in now.values()]
    changes = [f"{name} {'has changed' if name in before else 'is new'}" for name in new]
    return changes + [f"{name} is gone" for name in gone] or ["the files are in another order"]
