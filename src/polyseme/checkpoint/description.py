"""Everything in a model's folder except the weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from polyseme.catalog import family_of
from polyseme.catalog.family import Config, Family
from polyseme.checkpoint.pooling import Pooling, pooling_files, read_pooling
from polyseme.checkpoint.publishing import MANIFEST
from polyseme.checkpoint.source import CONFIG, locate
from polyseme.data.columns import Columns
from polyseme.errors import ModelError
from polyseme.files import Place, damaged, read_object, replacing, write_json
from polyseme.reports.card import model_card
from polyseme.results import Report
from polyseme.spec import Spec
from polyseme.text.tokenizer import Tokenizer

FORMAT = 1
_CLASSIFIER = "ForSequenceClassification"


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
    labels: tuple[str, ...] = ()  # in the head's order; none unless the model picks one class per text
    columns: Columns | None = None
    max_length: int | None = None
    report: Report | None = None

    @classmethod
    def read(cls, model: Place) -> Self:
        folder = locate(model)
        config = read_object(folder / CONFIG)
        family = family_of(config)
        try:
            spec, labels = family.spec(config), _class_labels(config)
        except (ArithmeticError, AttributeError, KeyError, TypeError) as error:
            raise damaged(folder / CONFIG, repr(error)) from error
        stack = spec.backbone.stack
        tokenizer = Tokenizer.load(folder, limit=stack.token_limit, segments=stack.embedding.segments)
        if tokenizer.size > spec.backbone.vocabulary:
            raise damaged(folder, f"its tokenizer has {tokenizer.size} tokens, its model {spec.backbone.vocabulary}")
        pooling: Pooling | ModelError
        try:
            pooling = read_pooling(folder)
        except ModelError as refusal:
            pooling = refusal
        labels = labels if spec.sequence_head else ()
        parts = str(model), folder, config, family, spec, tokenizer, pooling, pooling_files(folder), labels
        return cls(*parts, **_read_manifest(folder / MANIFEST))

    def as_classifier(self, labels: Sequence[str], columns: Columns, max_length: int | None) -> Self:
        config = {name: value for name, value in self.config.items() if not name.startswith("_")} | {
            "architectures": [self.family.class_stem + _CLASSIFIER],
            "problem_type": "single_label_classification",
            "id2label": {str(index): label for index, label in enumerate(labels)},
            "label2id": {label: index for index, label in enumerate(labels)},
        }
        config.pop("num_labels", None)
        classifier = replace(self, config=config, labels=tuple(labels), columns=columns, max_length=max_length)
        return replace(classifier, pooling=Pooling(), pooling_files={}, report=None)

    def write(self, folder: Path) -> None:
        config = {name: value for name, value in self.config.items() if name != "torch_dtype"}
        write_json(folder / CONFIG, config | {"dtype": "float32"})
        manifest = {
            "format": FORMAT,
            "task": "classify" if self.labels else None,
            "columns": self.columns and vars(self.columns),
            "max_length": self.max_length,
            "report": self.report and vars(self.report),
        }
        write_json(folder / MANIFEST, manifest)
        self.tokenizer.save(folder)
        card = model_card(self.family.name, self.labels, self.max_length, self.report)
        for name, content in (self.pooling_files | {"README.md": card.encode()}).items():
            with replacing(folder / name) as draft:
                draft.write_bytes(content)


def _class_labels(config: Config) -> tuple[str, ...]:
    is_classifier = any(name.endswith(_CLASSIFIER) for name in config.get("architectures") or [])
    if not is_classifier or config.get("problem_type") not in (None, "single_label_classification"):
        return ()
    names = config.get("id2label") or {str(index): f"LABEL_{index}" for index in range(config.get("num_labels", 2))}
    return tuple(str(names[str(index)]) for index in range(len(names))) if len(names) > 1 else ()


def _read_manifest(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    manifest = read_object(path)
    try:
        if manifest["format"] > FORMAT:
            raise ModelError(f"{path.parent} was saved by a newer Polyseme. Upgrade to open it.")
        columns, report = manifest["columns"], manifest["report"]
        return {
            "columns": columns and Columns(**columns | {"text": tuple(columns["text"])}),
            "max_length": manifest["max_length"],
            "report": report and Report(**report),
        }
    except (KeyError, TypeError) as error:
        raise damaged(path, repr(error)) from error
