"""Everything in a model's folder except the weights."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from polyseme.catalog import family_of
from polyseme.catalog.family import Config, Family
from polyseme.checkpoint.hub import commit_of
from polyseme.checkpoint.limits import require_buildable, require_plausible
from polyseme.checkpoint.manifest import FORMAT, read_manifest, require_agreement
from polyseme.checkpoint.pooling import Pooling, pooling_files, read_pooling
from polyseme.checkpoint.publishing import MANIFEST
from polyseme.checkpoint.source import CONFIG, GENERATION, HUB_NAME, TRAINED_ROWS, locate
from polyseme.checkpoint.tokenizing import read_tokenizer
from polyseme.data.columns import Columns
from polyseme.errors import ModelError
from polyseme.files import Place, damaged, read_bytes, read_object, replacing, write_json
from polyseme.options import Task
from polyseme.reports.card import model_card
from polyseme.reports.course import course_files
from polyseme.results import PretrainingReport, Report, VectorsReport
from polyseme.spec import FeaturesSpec, HeadKind, HeadSpec, Spec, TaggerSpec
from polyseme.text.tokenizer import Tokenizer

_PROBLEMS: dict[Task, str] = {
    "classify": "single_label_classification",
    "multilabel": "multi_label_classification",
    "regress": "regression",
}
_HEAD_TASKS: dict[HeadKind | None, Task] = {"token": "tag", "span": "answer", "choice": "choose"}


@dataclass(frozen=True)
class Description:
    name: str  # as the user gave it
    folder: Path
    config: Config
    family: Family
    spec: Spec
    tokenizer: Tokenizer
    pooling: Pooling | ModelError  # a refusal waits until someone asks for vectors
    pooling_files: dict[str, bytes]
    generation: Config | None  # generation_config.json
    trained_rows: bytes  # a short hash of each, from `data.fingerprints`
    task: Task | None = None
    head: HeadKind | None = None  # one for a task; a language head is known by its tensors
    settings: Mapping[str, Any] = field(default_factory=dict)  # the task's own, as JSON holds them
    columns: Columns | None = None
    max_length: int | None = None
    report: Report | None = None
    pretraining: PretrainingReport | None = None  # until it is fine-tuned
    vectors: VectorsReport | None = None  # likewise
    edition: bytes | None = None  # of the folder, when it was read

    @classmethod
    def read(cls, model: Place, with_weights: bool = True) -> Self:
        folder = locate(model, with_weights)
        edition = _edition(folder)
        config, manifest = read_object(folder / CONFIG), read_manifest(folder / MANIFEST)
        family, files, settings = family_of(config), pooling_files(folder), manifest.get("settings", {})
        with _blaming(folder / CONFIG):
            require_plausible(family, config)
            require_buildable(family.spec(config))
            labels = _labels(config)
            head = manifest["head"] = manifest.get("head") or family.task_head(config)
            manifest["task"] = manifest.get("task") or _task_of(head, config, labels) or ("embed" if files else None)
        with _blaming(folder / (MANIFEST if edition else CONFIG)):
            spec = _spec(family, config, settings)
            if spec.features:
                require_buildable(spec)
            if head and head not in spec.heads:
                raise ValueError(f"this model has no {head} head")
            if edition:
                require_agreement(manifest["task"], head, settings, labels)
        tokenizer = read_tokenizer(folder, config, spec.backbone)
        pooling: Pooling | ModelError
        try:
            pooling = read_pooling(folder)
        except ModelError as refusal:
            pooling = refusal
        generation = read_object(folder / GENERATION) if (folder / GENERATION).exists() else None
        rows = read_bytes(folder / TRAINED_ROWS) if (folder / TRAINED_ROWS).exists() else b""
        parts = config, family, spec, tokenizer, pooling, files, generation, rows
        return cls(str(model), folder, *parts, **manifest, edition=edition)

    @classmethod
    def new(cls, family: Family, config: Config, tokenizer: Tokenizer) -> Self:
        """Of a model that has no folder yet."""
        return cls(family.name, Path(), config, family, family.spec(config), tokenizer, Pooling(), {}, None, b"")

    @property
    def pinned_name(self) -> str:
        """A hub model's as NAME@COMMIT, which gives the same files whenever it is asked for."""
        commit = commit_of(self.folder) if HUB_NAME.fullmatch(self.name) else None
        return f"{self.name.partition('@')[0]}@{commit}" if commit else self.name

    def require_unchanged(self) -> None:
        """Weights that are read later must not be those of a model that has taken this one's place."""
        if self.edition is not None and self.edition != _edition(self.folder):
            raise ModelError(f"{self.name} was replaced while it was being read. Try again.")

    @cached_property
    def head_labels(self) -> tuple[str, ...]:
        """The names of a sequence or token head's outputs, in their order."""
        return _labels(self.config) if self.head in ("sequence", "token") else ()

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, labels or tags. A model that writes them out has them among its settings."""
        has_some = self.task in ("classify", "multilabel", "tag")
        return (self.head_labels or tuple(self.settings.get("labels", ()))) if has_some else ()

    @property
    def latest_report(self) -> Report | PretrainingReport | VectorsReport | None:
        return self.report or self.pretraining or self.vectors

    def in_fp32(self) -> Self:
        """Or transformers would round the weights back to the precision that they came in."""
        config = {name: value for name, value in self.config.items() if name != "torch_dtype"}
        return replace(self, config=config | {"dtype": "float32"})

    def for_task(self, task: Task | None, head: HeadKind | None, labels: Sequence[str] = (), **settings: Any) -> Self:
        """This backbone under `head`. `labels` name a sequence or token head's outputs."""
        stale = {"num_labels", "id2label", "label2id", "problem_type"}
        config = {name: value for name, value in self.in_fp32().config.items() if name not in stale and name[:1] != "_"}
        config |= self.family.classes(head)
        if head == "choice" and self.family.class_name(head).endswith("DoubleHeadsModel"):
            labels = ["choice"]  # that class sizes its head by the labels
        if labels:
            config["id2label"] = {str(index): label for index, label in enumerate(labels)}
            config["label2id"] = {label: index for index, label in enumerate(labels)}
        if task and head == "sequence":
            config["problem_type"] = _PROBLEMS[task]
        spec = _spec(self.family, config, settings)
        if (head and head not in self.spec.heads) or (spec.backbone.decoder and not self.spec.backbone.decoder):
            raise ModelError(f"{self.name} was saved without the decoder that this task needs. Choose another model.")
        writes = head == "language"
        shaped = replace(self, config=config, spec=spec, task=task, head=None if writes else head, settings=settings)
        generation = self.generation if writes else None
        return replace(
            shaped,
            pooling=Pooling(),
            pooling_files={},
            generation=generation,
            report=None,
            pretraining=None,
            vectors=None,
        )

    def with_tokenizer(self, tokenizer: Tokenizer, vocabulary: int) -> Self:
        config = {**self.config, "vocab_size": vocabulary}
        return replace(self, tokenizer=tokenizer, config=config, spec=self.family.spec(config))

    def with_settings(self, **settings: Any) -> Self:
        """With more settings, and whatever they add to the network."""
        settings = {**self.settings, **settings}
        bare = self.family.classes(None) if "features" in settings else {}
        config = {**self.config, **bare}
        return replace(self, config=config, spec=_spec(self.family, config, settings), settings=settings)

    def write(self, folder: Path) -> None:
        write_json(folder / CONFIG, self.config)
        if self.generation is not None:
            write_json(folder / GENERATION, self.generation)
        manifest = {
            "format": FORMAT,
            "task": self.task,
            "head": self.head,
            "settings": self.settings,
            "columns": self.columns and vars(self.columns),
            "max_length": self.max_length,
            "report": self.report and vars(self.report),
            "pretraining": self.pretraining and vars(self.pretraining),
            "vectors": self.vectors and vars(self.vectors),
        }
        write_json(folder / MANIFEST, manifest)
        self.tokenizer.save(folder)
        has_class = self.head is None or (self.head in self.family.heads and not self.spec.features)
        card = model_card(
            self.family.name,
            manifest,
            self.labels,
            self.latest_report,
            has_class if self.family.is_in_transformers else None,
            self.tokenizer.source_language_id,
        )
        files = self.pooling_files | {"README.md": card.encode(), TRAINED_ROWS: self.trained_rows}
        with _blaming(self.folder / MANIFEST):
            files |= course_files(self.pretraining) if self.pretraining else {}
        for name, content in files.items():
            if content:
                with replacing(folder / name) as draft:
                    draft.write_bytes(content)


def _spec(family: Family, config: Config, settings: Mapping[str, Any]) -> Spec:
    spec = replace(family.spec(config), crf=bool(settings.get("crf")))
    if features := settings.get("features"):
        tagger = TaggerSpec(**features["tagger"]) if features.get("tagger") else None
        spec = replace(
            spec, features=FeaturesSpec(tuple(features["layers"]), features["mixed"], features["lstm"], tagger)
        )
        heads = {kind: HeadSpec("all" if head.reads == "all" else "first") for kind, head in spec.heads.items()}
        return replace(spec, heads=heads)
    return spec


def _labels(config: Config) -> tuple[str, ...]:
    names = config.get("id2label") or {str(index): f"LABEL_{index}" for index in range(config.get("num_labels", 2))}
    return tuple(str(names[str(index)]) for index in range(len(names)))


def _task_of(head: HeadKind | None, config: Config, labels: Sequence[str]) -> Task | None:
    if head != "sequence":
        return _HEAD_TASKS.get(head)
    stated = {problem: task for task, problem in _PROBLEMS.items()}.get(config.get("problem_type") or "")
    if len(labels) == 1:
        return "multilabel" if stated == "multilabel" else "regress"
    return None if stated == "regress" else stated or "classify"  # we do not regress to several values


def _edition(folder: Path) -> bytes:
    """Its manifest tells one training run from another."""
    return read_bytes(folder / MANIFEST) if (folder / MANIFEST).exists() else b""


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise damaged(file, error) from error
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise damaged(file, repr(error)) from error
