"""Hidden states, and the vectors pooled from them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from polyseme.checkpoint.description import Description
from polyseme.checkpoint.pooling import Pooling
from polyseme.data.examples import Text
from polyseme.data.table import Data
from polyseme.data.vectors import vectors_file
from polyseme.errors import ModelError, OptionError
from polyseme.layers.memory import Memory
from polyseme.layers.run import Run
from polyseme.networks.pooling import Pooler
from polyseme.packing import Batch, Encoded, Floats, offsets
from polyseme.spec import RecurrentSpec
from polyseme.tasks.call import Call


def pooling_of(description: Description) -> Pooling:
    if isinstance(description.pooling, ModelError):
        raise description.pooling
    return description.pooling


def cased(texts: Sequence[Text], pooling: Pooling) -> Sequence[Text]:
    return [tuple(side.lower() for side in text) for text in texts] if pooling.lower_case else texts


def embed(call: Call, texts: Sequence[Text]) -> Floats:
    return pooled_layers(call, texts, [_layer(call)])[0]


def embeddings(call: Call, data: Data, out: Path | None) -> Iterator[Floats]:
    """Whatever is wrong with the model, the options or the rows is raised now."""
    first = next(parts := call.plain_parts(data))
    layer, pooling, run = _layer(call), pooling_of(call.description), _run(call)
    chunks = call.chunks_of((cased(part.texts, pooling) for part in chain([first], parts)), first.total)

    def each() -> Iterator[Floats]:
        with vectors_file(out, _width(call, layer)) if out else nullcontext() as write:
            for (vectors,) in _pooled(call, chunks, run, [layer]):
                if write:
                    write(vectors)
                yield vectors

    return each()


def pooled_layers(call: Call, texts: Sequence[Text], layers: Sequence[int]) -> list[Floats]:
    """A (texts, width) array for each of the rising `layers`."""
    results, done = [np.empty((len(texts), _width(call, layer)), np.float32) for layer in layers], 0
    for pooled in _pooled(call, call.chunks(cased(texts, pooling_of(call.description))), _run(call), layers):
        for result, vectors in zip(results, pooled, strict=True):
            result[done : done + len(vectors)] = vectors
        done += len(pooled[0])
    return results


def every_layer(call: Call, texts: Sequence[Text]) -> list[list[Floats]]:
    """Per text, a (tokens, width) array per layer. A long text's windows are stitched together."""
    run = _run(call)
    return [text for chunk in call.chunks(texts) for text in _hidden_states(call, chunk, run)]


def _layer(call: Call) -> int:
    last = call.backbone.layers
    layer: int = call.options.get("layer", last)
    if layer > last:
        held = f"layers 0 to {last}, where 0 is the embeddings" if last else "only layer 0"
        raise OptionError(f"--layer {layer} is out of range: {call.name} has {held}.")
    return layer


def width(call: Call) -> int:
    return _width(call, _layer(call))


def _width(call: Call, layer: int) -> int:
    return call.backbone.widths[layer] * len(pooling_of(call.description).modes)


def _pooled(call: Call, chunks: Iterable[Encoded], run: Run, layers: Sequence[int]) -> Iterator[list[Floats]]:
    for chunk in chunks:
        pooler, backbone = Pooler(chunk, pooling_of(call.description)), call.network.backbone
        with torch.no_grad():
            pooled = pooler.by_layer(backbone, run, _batches(chunk, run), np.arange(chunk.texts), layers)
        yield [call.finite(vectors.cpu().numpy()) for vectors in pooled]


def _run(call: Call) -> Run:
    carries = call.options.get("carry_state")
    if carries and not isinstance(call.backbone, RecurrentSpec):
        raise OptionError(f"{call.name} is not recurrent, so it has no state to carry. Leave out --carry-state.")
    return Run(call.kernels, memory=Memory() if carries else None)


def _batches(texts: Encoded, run: Run) -> Iterator[Batch]:
    if run.memory is None:
        yield from texts.batches(run.kernels.inference_tokens)
        return
    for sequence in np.arange(len(texts.lengths))[:, None]:
        run.memory.advance(np.arange(run.memory.sequences), texts.lengths[sequence])
        yield texts.batch(sequence)


@torch.no_grad()
def _hidden_states(call: Call, texts: Encoded, run: Run) -> list[list[Floats]]:
    counts = texts.token_counts()
    states, starts = [np.empty((counts.sum(), width), np.float32) for width in call.backbone.widths], offsets(counts)
    for batch in _batches(texts, run):
        layers: list[Tensor] = []
        call.network.backbone(batch, run._replace(tap=layers.append))
        owners, places = texts.rows_of(batch)
        own = places >= 0
        for kept, layer in zip(states, layers, strict=True):
            kept[starts[owners[own]] + places[own]] = layer.float().cpu().numpy()[own]
    return list(map(list, zip(*(np.split(layer, starts[1:]) for layer in states), strict=True)))
