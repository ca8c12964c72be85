"""A language head's log-probabilities at chosen places in windows of text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from polyseme.generation.decoder import log_probability_parts
from polyseme.layers.run import Run
from polyseme.packing import Batch, Ints, streamed_runs
from polyseme.tasks.call import Call


@dataclass(frozen=True)
class Window:
    """One sequence for the network."""

    ids: Ints
    read: Ints  # the places whose logits are wanted, rising
    languages: Ints | int | None = None  # rows of the language table: one for each token, or one for all
    source: Ints | None = None  # the encoder's ids

    @property
    def size(self) -> int:
        return len(self.ids) + (0 if self.source is None else len(self.source))


class Masking:
    """Makes windows for a model that fills masks."""

    def __init__(self, call: Call) -> None:
        mask = call.tokenizer.special("mask")
        assert mask is not None
        self.mask = mask
        self._before, self._after = call.tokenizer.frame()
        self._room = call.tokenizer.limit - len(self._before) - len(self._after)
        self._language = call.tokenizer.source_language_id

    def start(self, pieces: Ints, place: int) -> int:
        """Of the window that has this place as near its middle as the text's ends allow."""
        return max(min(place - self._room // 2, len(pieces) - self._room), 0)

    def window(self, pieces: Ints, places: Sequence[int]) -> Window:
        """With a mask at each of the places, which share a `start`."""
        start = self.start(pieces, places[0])
        ids = np.concatenate([self._before, pieces[start : start + self._room], self._after])
        read = np.array(places, np.int64) - start + len(self._before)
        ids[read] = self.mask
        return Window(ids, read, self._language)


@torch.no_grad()
def log_probabilities(call: Call, windows: Iterable[Window]) -> Iterator[Tensor]:
    """(a few hundred places, vocabulary) at a time, in order. Windows are taken only as batches need them."""
    network, run = call.network, Run(call.kernels)
    for group in streamed_runs(windows, lambda window: window.size, call.kernels.inference_tokens):
        batch, read = _batch(group)
        yield from log_probability_parts(network, network.states(batch, run), batch, read, run)


def _batch(windows: Sequence[Window]) -> tuple[Batch, Ints]:
    """And the rows that it reads."""
    batch = Batch.of([window.ids for window in windows])
    read = np.concatenate([start + window.read for start, window in zip(batch.layout.starts, windows, strict=True)])
    if languages := [np.broadcast_to(each.languages, len(each.ids)) for each in windows if each.languages is not None]:
        batch.inputs["languages"] = np.concatenate(languages)
    sources = [window.source for window in windows if window.source is not None]
    return replace(batch, read=read, source=Batch.of(sources) if sources else None), read
