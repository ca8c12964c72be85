"""ELMo as bilm-tf writes it: options in JSON, and TensorFlow's (in, out) matrices in HDF5."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from polyseme.catalog.elmo import ELMO
from polyseme.catalog.family import Config
from polyseme.checkpoint.vectors import write_model
from polyseme.errors import ModelError
from polyseme.extras import needing
from polyseme.files import read_object
from polyseme.packing import Floats
from polyseme.text.lexicon import Lexicon

Read = Callable[..., Floats]  # a dataset's name, then the shapes that it may have
Named = Iterator[tuple[str, Floats]]
_BYTE_ROWS = 261  # options say 262 once they count the row that bilm-tf adds for padding
_LONGEST_WORD = 1000


def convert_elmo(folder: Path, weights: Path, options: Path) -> None:
    with needing("elmo", f"Reading {weights}", ModelError):
        from polyseme.checkpoint.foreign.hdf5 import datasets

    config = _config(options)
    with datasets(weights, described_by=options) as file:
        tensors = {
            f"backbone.{name}": torch.from_numpy(np.ascontiguousarray(values))
            for part in (_characters, _lstms)
            for name, values in part(file.read, config)
        }
        file.refuse(f"CNN_high_{config['highways']}")
        file.refuse(f"RNN_0/RNN/MultiRNNCell/Cell{config['num_layers']}")
    write_model(folder, ELMO, config, Lexicon.of([], "kept", framed=True), tensors)


def _config(file: Path) -> Config:
    options = read_object(file)

    def option(key: str, is_valid: Callable[[Any], bool] = _is_count, default: Any = None) -> Any:
        value: Any = options
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if (value := default if value is None else value) is None:
            raise ModelError(f"{file} has no {key}. Give the options that came with ELMo's weights.")
        if not is_valid(value):
            raise ModelError(f"{file} has {key} = {value!r:.80}, which Polyseme cannot use. Check that file.")
        return value

    filters = option("char_cnn.filters", _are_filters)
    lengths = range(max(3, *(span for span, _ in filters)), _LONGEST_WORD)
    option("char_cnn.n_characters", lambda count: count in (_BYTE_ROWS, _BYTE_ROWS + 1), _BYTE_ROWS)
    cell, width = option("lstm.dim"), option("lstm.projection_dim")
    return {
        "num_layers": option("lstm.n_layers", default=1),
        "hidden_size": width,
        "intermediate_size": cell,
        "byte_size": option("char_cnn.embedding.dim"),
        "filters": filters,
        "highways": option("char_cnn.n_highway", lambda count: type(count) is int and count >= 0, 0),
        "activation": option("char_cnn.activation", lambda name: name in ("relu", "tanh")),
        "longest_word": option("char_cnn.max_characters_per_token", lambda n: _is_count(n) and n in lengths),
        "cell_clip": option("lstm.cell_clip", _is_clip, 0),
        "projection_clip": option("lstm.proj_clip", _is_clip, 0) if cell != width else 0,
        "skips": bool(option("lstm.use_skip_connections", lambda skips: skips in (True, False), False)),
    }


def _is_count(value: Any) -> bool:
    return type(value) is int and value > 0


def _is_clip(value: Any) -> bool:
    return type(value) in (int, float) and value >= 0


def _are_filters(value: Any) -> bool:
    pairs = value if isinstance(value, list) else []
    return bool(pairs) and all(type(pair) is list and len(pair) == 2 and all(map(_is_count, pair)) for pair in pairs)


def _characters(read: Read, config: Config) -> Named:
    narrow, channels = config["byte_size"], sum(count for _, count in config["filters"])
    yield "tokens", read("char_embed", (_BYTE_ROWS, narrow), (_BYTE_ROWS + 1, narrow))[:_BYTE_ROWS]

    def linear(ours: str, group: str, theirs: str, *shape: int) -> Named:
        yield f"characters.{ours}.weight", read(f"{group}/W_{theirs}", shape).reshape(-1, shape[-1]).T
        yield f"characters.{ours}.bias", read(f"{group}/b_{theirs}", shape[-1:])

    for index, (span, count) in enumerate(config["filters"]):
        yield from linear(f"filters.{index}", "CNN", f"cnn_{index}", 1, span, narrow, count)
    for index in range(config["highways"]):
        yield from linear(f"highways.{index}.gate", f"CNN_high_{index}", "carry", channels, channels)
        yield from linear(f"highways.{index}.transform", f"CNN_high_{index}", "transform", channels, channels)
    if channels != config["hidden_size"]:
        yield from linear("projection", "CNN_proj", "proj", channels, config["hidden_size"])


def _lstms(read: Read, config: Config) -> Named:
    cell, width = config["intermediate_size"], config["hidden_size"]
    for depth in range(config["num_layers"]):
        for direction, way in enumerate(("rightward", "leftward")):
            ours, theirs = f"blocks.{depth}.{way}", f"RNN_{direction}/RNN/MultiRNNCell/Cell{depth}/LSTMCell"
            matrix = _in_our_order(read(f"{theirs}/W_0", (2 * width, 4 * cell)).T)
            bias = _in_our_order(read(f"{theirs}/B", (4 * cell,)))
            bias[cell : 2 * cell] += 1  # TensorFlow adds this to the forget gate at each step
            yield f"{ours}.input.weight", matrix[:, :width]
            yield f"{ours}.input.bias", bias
            yield f"{ours}.hidden.weight", matrix[:, width:]
            projection = read(f"{theirs}/W_P_0", (cell, width)) if cell != width else np.eye(cell, dtype=np.float32)
            yield f"{ours}.projection.weight", projection.T


def _in_our_order(gates: Floats) -> Floats:
    entry, candidate, forget, output = np.split(gates, 4)
    return np.concatenate([entry, forget, candidate, output])
