"""Word vectors as plain arrays, and the model folder that they make."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from polyseme.catalog.family import Config, Family
from polyseme.checkpoint import checksums
from polyseme.checkpoint.source import CONFIG, WEIGHTS
from polyseme.checkpoint.tensors import write_tensors
from polyseme.files import replacing, write_json
from polyseme.packing import Floats
from polyseme.spec import NgramsSpec
from polyseme.text.lexicon import Lexicon


@dataclass(frozen=True)
class Vectors:
    words: Sequence[str]  # commonest first
    table: Floats  # (words, width). With n-grams, a row is the word's whole vector.
    ngrams: tuple[NgramsSpec, Floats] | None = None  # and their (buckets, width) table


def write_vectors_model(folder: Path, family: Family, vectors: Vectors) -> None:
    config: dict[str, Any] = {"hidden_size": vectors.table.shape[1]}
    tables = {"backbone.tokens": [vectors.table, np.zeros_like(vectors.table[:1])]}  # the unknown token's row
    if vectors.ngrams:
        config["ngrams"], tables["backbone.ngrams"] = asdict(vectors.ngrams[0]), [vectors.ngrams[1]]
    is_cased = vectors.ngrams and not vectors.ngrams[0].lower_case  # then another case is spelled, as in fastText
    _describe(folder, family, config, Lexicon.of(vectors.words, "kept" if is_cased else "folded"))
    _write_tables(folder / WEIGHTS, tables)


def write_model(folder: Path, family: Family, config: Config, words: Lexicon, tensors: Mapping[str, Tensor]) -> None:
    """The least that `Description.read` and `load_network` need."""
    _describe(folder, family, config, words)
    write_tensors(folder / WEIGHTS, tensors)


def _describe(folder: Path, family: Family, config: Config, words: Lexicon) -> None:
    write_json(
        folder / CONFIG, {"model_type": family.model_type, **family.defaults, **config, "vocab_size": words.size}
    )
    words.write(folder)


def _write_tables(path: Path, tables: Mapping[str, Sequence[Floats]]) -> None:
    """A safetensors file. Each table comes as runs of rows, since joining them would double the memory."""
    entries: dict[str, Any] = {"__metadata__": {"format": "pt", **checksums.placeholder(whole=False)}}
    end = 0
    for name, runs in tables.items():
        rows, width = sum(map(len, runs)), runs[0].shape[1]
        start, end = end, end + 4 * rows * width
        entries[name] = {"dtype": "F32", "shape": [rows, width], "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)  # so that the values are aligned
    with replacing(path) as draft:
        with draft.open("wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            file.writelines(np.ascontiguousarray(run, "<f4").data for runs in tables.values() for run in runs)
        checksums.sign(draft)
