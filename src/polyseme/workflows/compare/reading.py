"""From a TOML file to a plan. All that can be checked without opening data or models is checked here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from polyseme.checkpoint.source import HUB_NAME
from polyseme.data import hub
from polyseme.data.corpus_names import parse_argument
from polyseme.data.folders import exists
from polyseme.files import as_path
from polyseme.options import (
    REFERENCES,
    ComparisonOptions,
    EvaluateOptions,
    FinetuneOptions,
    InspectOptions,
    PretrainOptions,
)
from polyseme.options.checking import only
from polyseme.workflows.compare.plan import BASELINE, SEEDS, Cost, DataSet, Entry, Plan, Pretrained
from polyseme.workflows.compare.sections import Section, blaming, suggestion
from polyseme.workflows.pretrain import vectors
from polyseme.workflows.pretrain.checkpoints import checkpoint_steps
from polyseme.workflows.pretrain.design import Design


def _types(*declared: type, without: Sequence[str] = ()) -> dict[str, Any]:
    barred = {"overwrite", "device", "threads", "shard", "devices", "tensorboard", *without}  # the run's own business
    barred.add("revision")  # a plan has it in the model's name, which is what its cells are known by
    return {name: kind for each in declared for name, kind in each.__annotations__.items() if name not in barred}


def _single(types: Mapping[str, Any]) -> set[str]:
    """Those for which a list is a sweep: it is no value of theirs."""
    return {name for name, kind in types.items() if "list" not in str(kind)}


_PATHS = list[str] | str
_READING = _types(InspectOptions)
_CELL = _types(EvaluateOptions, FinetuneOptions, without=["model", "seed", *_READING])
_PRETRAIN = _types(PretrainOptions) | {"corpus": _PATHS}
_MODEL = _CELL | {"model": str, "data": _PATHS, "seeds": int, "finetune": bool, "each_checkpoint": bool}
_DATA = _CELL | _READING | dict.fromkeys(["train", "valid", "test", "corpus"], _PATHS)
_DATA |= {"metric": str, "rows": int, "test_rows": int}
_PAPER = {"title": str, "about": str, "source": str, "seeds": int, "cost": Cost, "keep": bool, "scaling": bool}
_PAPER |= dict.fromkeys(["options", "pretrain", "models", "data", "published"], dict)
_TUNING_ONLY = _CELL.keys() - EvaluateOptions.__annotations__.keys() - {"precision"}


def read_plan(file: Path, options: ComparisonOptions) -> Plan:
    return _Reader(file, options).plan()


class _Reader:
    def __init__(self, file: Path, options: ComparisonOptions) -> None:
        self.file, self.options, top = file, options, Section.read(file)
        self.data_folder = as_path(options.get("data_folder", file.parent))
        top.require(_PAPER | {"paper": dict})
        (paper := top.within("paper")).require(_PAPER)
        if options.get("paper") and not paper.values:
            raise top.refusal("there is no [paper] part for --paper to take. Leave the option out.")
        self.both, self.parts = [top, paper], [top, paper] if options.get("paper") else [top]
        self.top = {key: value for part in self.parts for key, value in part.values.items()}
        self.made: dict[str, list[Pretrained | str]] = {}

    def plan(self) -> Plan:
        self._require_keys()
        for kind in ("models", "data"):
            if not self._owners(kind):
                raise self.parts[-1].refusal(f"a plan needs at least one [{kind}.NAME] table.")
        for name in self._owners("pretrain"):
            self._pretrained(name, ())
        data = [each for section in self._sections("data") for each in self._data_sets(section)]
        entries = [each for section in self._sections("models") for each in self._entries(section)]
        name = self.file.stem + "-paper" * (len(self.parts) > 1)
        said = {key: self.top[key] for key in ("about", "source", "cost", "keep", "scaling") if key in self.top}
        return Plan(name, self.top.get("title", self.file.stem), entries, data, **said)

    def _require_keys(self) -> None:
        """Of the part that is switched off too, so that a slip there is not found a month later."""
        names = {kind: [name for part in self.both for name in part.within(kind).values] for kind in ("models", "data")}
        for part in self.both:
            part.within("options").require(_CELL, _single(_CELL))
            for kind, types in (("pretrain", _PRETRAIN), ("models", _MODEL), ("data", _DATA)):
                sweepable = _single(_PRETRAIN) if kind == "pretrain" else {*_single(_CELL), "rows"}
                for name, value in (owner := part.within(kind)).values.items():
                    if value is False and part.path and name not in self.both[0].within(kind).values:
                        known = self.both[0].within(kind).values
                        raise owner.refusal(f"there is no {name!r} to drop. {suggestion(name, known)}")
                    if value is not False and not (kind == "pretrain" and isinstance(value, str)):
                        owner.within(name).require(types, sweepable)
            (published := part.within("published")).require(dict.fromkeys(names["models"], dict))
            for name in published.values:
                published.within(name).require(dict.fromkeys(names["data"], float | list[float]))

    def _owners(self, kind: str) -> dict[str, Section]:
        """For each name of this kind, the table that holds it: the paper's, if that has one of the name."""
        owners = {name: part.within(kind) for part in self.parts for name in part.within(kind).values}
        return {name: owner for name, owner in owners.items() if owner.values[name] is not False}

    def _sections(self, kind: str) -> list[Section]:
        return [owner.within(name) for name, owner in self._owners(kind).items()]

    def _pretrained(self, name: str, waiting: tuple[str, ...]) -> list[Pretrained | str]:
        owner = self._owners("pretrain")[name]
        if name in waiting:
            circle = " needs ".join([*waiting[waiting.index(name) :], name])
            raise owner.refusal(f"{circle}, so none can be made first. Break the cycle.")
        if name not in self.made:
            given, waiting = owner.values[name], (*waiting, name)
            is_ready = isinstance(given, str)
            self.made[name] = (
                self._models(owner, given, waiting) if is_ready else [*self._recipes(owner.within(name), waiting)]
            )
        return self.made[name]

    def _recipes(self, section: Section, waiting: tuple[str, ...]) -> Iterator[Pretrained]:
        if "corpus" not in section.values:
            raise section.refusal("corpus is missing. Give the text to pre-train on.")
        if {"steps", "epochs"} <= section.values.keys():
            raise section.refusal("steps and epochs both set the run's length. Choose one.")
        for values, swept in section.choices(_single(_PRETRAIN)):
            corpus = self._paths(section, values.pop("corpus"))
            options: Any = self._with_references(section, values, waiting)
            if not vectors.is_meant(options) and not options.keys() & {"model", "teacher", "generator"}:
                with blaming(section.place):
                    Design.of(options)  # refuses a family, a size or an objective that there is not
            told = {f"pretraining_{key}" if key in _CELL else key: value for key, value in swept.items()}
            yield Pretrained(section.path[-1], section.place, corpus, options, told)

    def _with_references(self, section: Section, values: dict[str, Any], waiting: tuple[str, ...] = ()) -> Any:
        for key in values.keys() & REFERENCES:
            name, (values[key], *others) = values[key], self._models(section, values[key], waiting)
            if others:
                raise section.refusal(f"{key} must be one model, and {name!r} sweeps over {len(others) + 1}.")
        if "examples" in values:
            values["examples"] = self._paths(section, values["examples"])[0]
        return values

    def _models(self, section: Section, name: str, waiting: tuple[str, ...] = ()) -> list[Pretrained | str]:
        if name in (own := self._owners("pretrain")):
            return self._pretrained(name, waiting)
        if name and exists(path := str(self.file.parent / as_path(name))):
            return [path]
        if "/" in name and HUB_NAME.fullmatch(name):
            return [name]
        mend = f" {suggestion(name, own)}" if own else ""
        raise section.refusal(f"{name!r} is no [pretrain] table, no path, and no hub name such as owner/model.{mend}")

    def _paths(self, section: Section, given: list[str] | str) -> list[str]:
        return [self._path(section, name) for name in _listed(given)]

    def _path(self, section: Section, name: str) -> str:
        if name.startswith(hub.SCHEME):
            if not hub.ADDRESS.fullmatch(name):
                raise section.refusal(f"{name} is not of the form hf://datasets/OWNER/NAME/FILE.")
            return name
        sides = []
        for side in [name] if exists(str(self.data_folder / name)) else name.split(",", 1):  # aligned files
            tag, _, rest = ("", "", side) if exists(str(self.data_folder / side)) else side.rpartition("=")
            sides.append(f"{tag}{'=' * bool(tag)}{self.data_folder / as_path(rest)}")
        for path in parse_argument(whole := ",".join(sides)).paths:
            if not name or not exists(path):
                raise section.refusal(f"there is no file {path}. Check the path, or pass --data-folder.")
        return whole

    def _data_sets(self, section: Section) -> Iterator[DataSet]:
        given = section.values.keys()
        if len({"corpus" in given, not given & {"train", "test"}}) > 1 or {"corpus", "valid"} <= given:
            raise section.refusal("give train, test or both, or else a corpus to score on.")
        if "train" not in given and (strays := sorted(given & {"valid", "rows", *_TUNING_ONLY})):
            raise section.refusal(f"{strays[0]} is for fine-tuning, and there is no train. Add it, or leave that out.")
        if len(_listed(section.values.get("corpus", []))) > 1:
            raise section.refusal("corpus must be one file or folder here.")
        files = {key: self._paths(section, section.values[key]) for key in given & {"train", "valid", "test", "corpus"}}
        for values, swept in section.choices({*_single(_CELL), "rows"}):
            own: Any = files | {key: values[key] for key in given & {"metric", "rows", "test_rows"}}
            reading, options = only(values, InspectOptions), self._cell_options(section, values)
            yield DataSet(section.path[-1], section.place, **own, reading=reading, options=options, swept=swept)

    def _cell_options(self, section: Section, values: Mapping[str, Any]) -> Any:
        return self._with_references(section, {key: value for key, value in values.items() if key in _CELL})

    def _entries(self, section: Section) -> list[Entry]:
        given, name, known = section.values, section.path[-1], self._owners("data")
        for other in (data := _listed(given.get("data", []))):
            if not any(other in part.within("data").values for part in self.both):
                raise section.refusal(f"there is no data set {other!r}. {suggestion(other, known)}")
        if not (tunes := given.get("finetune", True)) and (strays := sorted(given.keys() & _TUNING_ONLY)):
            raise section.refusal(f"{strays[0]} is for fine-tuning, which finetune = false rules out. Leave one out.")
        seeds = self.options.get("seeds", given.get("seeds", self.top.get("seeds", SEEDS)))
        model = given.get("model", name)
        starts = [BASELINE] if model.lower() == BASELINE else self._models(section, model)
        common = {} if starts == [BASELINE] else self.top.get("options", {})
        entries = []
        for start in starts:
            for values, swept in replace(section, values={**common, **given}).choices(_single(_CELL)):
                # What all models share gives way to a data set's options, and what one model sets does not.
                options = self._cell_options(section, values)
                own = {key: value for key, value in options.items() if key in given or key in swept}
                swept = {**(start.swept if isinstance(start, Pretrained) else {}), **swept}
                entry = Entry(name, start, own, swept, None, seeds, tunes, data or None, usual=options)
                entries += _along(section, entry) if given.get("each_checkpoint") else [entry]
        return self._with_figures(name, entries)

    def _with_figures(self, name: str, entries: list[Entry]) -> list[Entry]:
        if name not in (owners := self._owners("published")):
            return entries
        section = owners[name].within(name)
        figures = {data: _listed(figure) for data, figure in section.values.items()}
        for data, some in figures.items():
            if len(some) != len(entries):
                raise section.refusal(f"{data} needs a figure for each of the model's {len(entries)} settings.")
        return [
            replace(entry, published={data: some[place] for data, some in figures.items()})
            for place, entry in enumerate(entries)
        ]


def _along(section: Section, entry: Entry) -> list[Entry]:
    options = entry.start.options if isinstance(entry.start, Pretrained) else {}
    if not options.keys() >= {"steps", "checkpoints"} or "minutes" in options:
        raise section.refusal("each_checkpoint needs a [pretrain] table with steps and checkpoints, and no minutes.")
    steps = checkpoint_steps(options["steps"], options["checkpoints"])
    return [replace(entry, step=step, swept={**entry.swept, "step": step}) for step in steps]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
