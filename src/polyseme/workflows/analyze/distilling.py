"""Saving and scoring the static vectors that are made from a layer."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from polyseme.catalog.static import WORD2VEC
from polyseme.checkpoint.description import Description
from polyseme.checkpoint.foreign.exporting import write_word2vec
from polyseme.checkpoint.vectors import Vectors, write_vectors_model
from polyseme.data import folders
from polyseme.data.word_tests import read_word_test
from polyseme.errors import DataError, OptionError
from polyseme.files import Place, as_path, require_writable
from polyseme.model import load
from polyseme.reports.contextuality import Distilled
from polyseme.reports.terminal import say
from polyseme.workflows.naming import stem_of

_USUAL_LAYER = 1  # the best on most of the paper's tests


@dataclass(frozen=True)
class Distilling:
    layers: Mapping[str, int]  # by model
    files: Mapping[str, Path]  # likewise; none if the vectors are only scored
    tests: Mapping[str, Path]  # by name

    @classmethod
    def asked(
        cls, models: Sequence[Description], folder: Place | None, layer: int | None, tests: Sequence[str]
    ) -> Self | None:
        if folder is None and not tests:
            if layer is not None:
                raise OptionError("--layer says which layer to make static vectors from. Add --distill DIR.")
            return None
        layers, found = {model.name: _layer_of(model, layer) for model in models}, _test_files(tests)
        return cls(layers, {} if folder is None else _files(as_path(folder), layers), found)

    def finish(self, model: str, vectors: Vectors) -> Distilled:
        if file := self.files.get(model):
            write_word2vec(file, vectors, binary=False)
        scores = self._scores(model, vectors) if self.tests else {}
        return Distilled(self.layers[model], len(vectors.words), str(file) if file else None, scores)

    def _scores(self, model: str, vectors: Vectors) -> dict[str, dict[str, Any]]:
        scores = {}
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows holds a mapped file
            write_vectors_model(Path(folder), WORD2VEC, vectors)
            static = load(folder, device="cpu", precision="fp32", threads=torch.get_num_threads())
            for name, file in self.tests.items():
                try:
                    scores[name] = static.evaluate(file)
                except DataError:  # not worth losing the rest of the work over
                    say(f"The vectors of {model} have too few of the words of {name} to be scored. Give more text.")
        return scores


def _layer_of(model: Description, asked: int | None) -> int:
    last = model.spec.backbone.layers
    if asked is not None and asked > last:
        raise OptionError(f"{model.name} has no layer {asked}. Give --layer a number from 0 to {last}.")
    return min(_USUAL_LAYER, last) if asked is None else asked


def _files(folder: Path, layers: Mapping[str, int]) -> dict[str, Path]:
    stems = list(map(stem_of, layers))
    if len({stem.lower() for stem in stems}) < len(stems):
        stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    files = {name: folder / f"{stem}.layer{layers[name]}.vec" for name, stem in zip(layers, stems, strict=True)}
    for file in files.values():
        require_writable(file)
    return files


def _test_files(names: Sequence[str]) -> dict[str, Path]:
    """A folder may hold other files too."""
    found = []
    for name in names:
        files = folders.files_in(as_path(name)) if folders.is_folder(name) else [as_path(name)]
        if not (tests := [file for file in files if read_word_test(file, None)]):
            fault = "holds no word pairs or analogies" if folders.exists(name) else "does not exist"
            raise DataError(
                f"--score-on {name} {fault}. Give `word word score` rows, or analogies under `: section` lines."
            )
        found += tests
    by_name = {file.name: file for file in found}
    return by_name if len(by_name) == len(set(found)) else {str(file): file for file in found}
