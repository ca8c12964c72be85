"""AWD-LSTM as fastai saves it: a state dict, and a pickled list of tokens."""

import pickle
from collections.abc import Mapping
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor

from polyseme.catalog.lstm import AWD_LSTM
from polyseme.checkpoint.foreign.stream import unreadable
from polyseme.checkpoint.pickles import unpickle
from polyseme.checkpoint.vectors import write_model
from polyseme.errors import ModelError
from polyseme.files import damaged, read_bytes
from polyseme.reports.terminal import say
from polyseme.text.lexicon import Lexicon
from polyseme.text.script import clean

_SPECIALS = {"unk": "xxunk", "pad": "xxpad", "bos": "xxbos", "capitalised": "xxmaj", "capitals": "xxup"}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


class _State:
    def __init__(self, file: Path) -> None:
        try:
            content = unpickle(file, nested_under="model")
        except OSError as error:
            raise unreadable(file, error) from error
        # A language model's encoder is its part "0". `save_encoder` writes that part alone.
        self.file, self.tensors = file, {name.removeprefix("0."): tensor for name, tensor in content.items()}

    def get(self, name: str, *shape: int | None) -> Tensor:
        """None stands for any size."""
        if (tensor := self.tensors.get(name)) is None:
            raise ModelError(f"{self.file} has no {name}, so it is not fastai's AWD-LSTM language model. Give that.")
        sizes = tuple(tensor.shape)
        if len(sizes) != len(shape) or any(want not in (None, size) for want, size in zip(shape, sizes, strict=True)):
            raise damaged(self.file, f"{name} has shape {sizes} where {shape} is expected".replace("None", "any"))
        if not 0 < tensor.nbytes <= self.file.stat().st_size or not tensor.isfinite().all():
            raise damaged(self.file, f"{name} lacks values, or has one that is not finite")
        return tensor.float()


def convert_awd_lstm(folder: Path, weights: Path, token_list: Path) -> None:
    words, state = _lexicon(token_list), _State(weights)
    if any(name.endswith("_reverse") for name in state.tensors):
        raise ModelError(f"{weights} reads in both directions, which Polyseme's AWD-LSTM does not. Choose another.")
    table = state.get("encoder.weight", None, None)
    if len(table) != words.size:
        raise ModelError(
            f"{weights} has {len(table):,} rows in encoder.weight, and {token_list} lists {words.size:,} tokens. "
            "Check that the two files belong together."
        )
    layers = next(depth for depth in count(1) if f"rnns.{depth}.weight_hh_l0_raw" not in state.tensors)
    narrow, hidden = table.shape[1], state.get("rnns.0.weight_hh_l0_raw", None, None).shape[1]
    widths, tensors = [narrow, *[hidden] * (layers - 1), narrow], {"backbone.tokens": table, **_head(state, table)}
    for depth in range(layers):
        tensors |= _lstm(state, depth, widths[depth], widths[depth + 1])
    if "bwd" in weights.stem:  # only its name tells
        say(f"{weights} is named as a backward model. If it is one, give it each text with the words reversed.")
    write_model(
        folder, AWD_LSTM, {"num_layers": layers, "hidden_size": hidden, "embedding_size": narrow}, words, tensors
    )


def _lexicon(file: Path) -> Lexicon:
    pickled = BytesIO(read_bytes(file))
    try:
        tokens: Any = _PlainUnpickler(pickled).load()
    except Exception as error:  # a broken pickle can raise almost anything
        raise ModelError(f"{file} is not a plain list of tokens ({error}). Download or copy it again.") from error
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise damaged(file, "it holds no list of tokens")
    if missing := [token for token in _SPECIALS.values() if token not in tokens]:
        raise ModelError(f"{file} lacks fastai's tokens {', '.join(missing)}. Choose a model from fastai 1 or later.")
    return Lexicon(list(map(clean, tokens)), {role: tokens.index(token) for role, token in _SPECIALS.items()}, "marked")


def _lstm(state: _State, depth: int, inputs: int, width: int) -> Mapping[str, Tensor]:
    """The raw matrix is the one that was trained; the module's own is a copy with some weights dropped."""
    ours, theirs, gates = f"backbone.blocks.{depth}.rightward", f"rnns.{depth}", 4 * width
    biases = [state.get(f"{theirs}.module.bias_{side}_l0", gates) for side in ("ih", "hh")]
    return {
        f"{ours}.input.weight": state.get(f"{theirs}.module.weight_ih_l0", gates, inputs),
        f"{ours}.input.bias": biases[0] + biases[1],
        f"{ours}.hidden.weight": state.get(f"{theirs}.weight_hh_l0_raw", gates, width),
    }


def _head(state: _State, table: Tensor) -> Mapping[str, Tensor]:
    if "1.decoder.weight" not in state.tensors:
        return {}
    weight, has_bias = state.get("1.decoder.weight", *table.shape), "1.decoder.bias" in state.tensors
    untied = {} if torch.equal(weight, table) else {"head.output.weight": weight}
    return untied | {
        "head.output.bias": state.get("1.decoder.bias", len(table)) if has_bias else torch.zeros(len(table))
    }
