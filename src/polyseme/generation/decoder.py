"""A network's next-token logits for a changing set of sequences."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from polyseme.kernels.plain import Kernels
from polyseme.layers.cache import Cache
from polyseme.layers.memory import Memory
from polyseme.layers.run import Run
from polyseme.networks.network import Network
from polyseme.packing import Batch, Floats, Ints, Layout
from polyseme.spec import TransformerSpec

ROWS_AT_ONCE = 256  # of logits: each is as wide as the vocabulary


@dataclass(frozen=True)
class Prompt:
    ids: Ints  # what the decoding stack starts from; never empty
    source: Ints | None = None  # the encoder's ids
    languages: tuple[int, int] | None = None  # rows of the language table: for the prompt, and for the new tokens

    @property
    def tokens(self) -> int:
        return len(self.ids) + (0 if self.source is None else len(self.source))


def log_probability_parts(network: Network, states: Tensor, batch: Batch, read: Ints, run: Run) -> Iterator[Tensor]:
    """For the `states` of the rows `read`, (`ROWS_AT_ONCE`, vocabulary) at a time."""
    assert network.head
    for start in range(0, len(read), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        yield network.head(states[rows], replace(batch, read=read[rows]), run, network.backbone.tokens).log_softmax(1)


class Decoder:
    def __init__(self, network: Network, kernels: Kernels) -> None:
        self._network, self._kernels = network, kernels
        self._spec, self._source_cache = network.backbone.spec, Cache()
        self._past = past = Cache() if isinstance(self._spec, TransformerSpec) else Memory()
        self._run = (
            Run(kernels, memory=past)
            if isinstance(past, Memory)
            else Run(kernels, cache=past, source_cache=self._source_cache)
        )
        self._prompts: list[Prompt] = []  # each sequence's
        self._written: list[Ints] = []  # each sequence's tokens, where there is no cache

    @torch.inference_mode()
    def step(self, parents: Ints, tokens: Ints, prompts: Sequence[Prompt] = ()) -> Tensor:
        """Extends the last step's sequence `parents[i]` by `tokens[i]`, drops the rest, and starts `prompts`.

        Returns fp32 logits on the CPU for the token that follows each: (parents and then prompts, vocabulary).
        """
        self._prompts = [*(self._prompts[parent] for parent in parents), *prompts]
        if self._spec.decoder or self._spec.causal:
            batch = self._new_tokens(parents, tokens, np.ones_like(parents), prompts)
            run = self._run
        else:
            batch, run = self._masked_ends(parents, tokens, prompts), Run(self._kernels)
        with torch.autocast(self._kernels.device.type, enabled=False):  # the cache has one precision
            logits: Tensor = self._network(batch, run)
        return logits.cpu()

    @torch.inference_mode()
    def follow(self, parents: Ints, runs: Sequence[Ints], prompts: Sequence[Prompt], asked: Ints) -> Floats:
        """As `step` for a left-to-right model, but each parent goes on by a run of tokens.

        `asked` is (2, n): places among the runs' and prompts' tokens laid end to end, and a token to follow each.
        Returns the log-probabilities of those tokens.
        """
        self._prompts = [*(self._prompts[parent] for parent in parents), *prompts]
        network, kernels, (read, rows) = self._network, self._kernels, np.unique(asked[0], return_inverse=True)
        lengths, found = np.array(list(map(len, runs)), np.int64), np.empty(len(rows), np.float32)
        batch = self._new_tokens(parents, np.concatenate([parents[:0], *runs]), lengths, prompts)
        with torch.autocast(kernels.device.type, enabled=False):
            states = network.states(replace(batch, read=read) if len(read) else batch, self._run)
            for index, part in enumerate(log_probability_parts(network, states, batch, read, self._run)):
                own = np.flatnonzero(rows // ROWS_AT_ONCE == index)
                found[own] = part[kernels.tensor(rows[own] % ROWS_AT_ONCE), kernels.tensor(asked[1, own])].cpu().numpy()
        return found

    @torch.inference_mode()
    def copy(self) -> "Decoder":
        """With the same sequences, to go on from while this one stays as it is."""
        return deepcopy(self, {id(shared): shared for shared in (self._network, self._kernels, self._spec)})

    def _new_tokens(self, parents: Ints, tokens: Ints, lengths: Ints, prompts: Sequence[Prompt]) -> Batch:
        added = np.array([*lengths.tolist(), *(len(prompt.ids) for prompt in prompts)])
        layout = Layout.packed(added, first_positions=self._past.advance(parents, added))
        source = None
        if self._spec.decoder:
            sources = [prompt.source for prompt in prompts if prompt.source is not None]
            lengths = np.array([0] * len(parents) + list(map(len, sources)))
            self._source_cache.advance(parents, lengths)
            source = Batch(Layout.packed(lengths[len(parents) :]), {"ids": np.concatenate([tokens[:0], *sources])})
        return self._batch(layout, np.concatenate([tokens, *(prompt.ids for prompt in prompts)]), source)

    def _masked_ends(self, parents: Ints, tokens: Ints, prompts: Sequence[Prompt]) -> Batch:
        """A masked model fills in a mask after the text. A new token changes every state, so nothing can be kept."""
        extended = [np.append(self._written[parent], token) for parent, token in zip(parents, tokens, strict=True)]
        self._written = [*extended, *(prompt.ids for prompt in prompts)]
        masked = [np.array([*ids, self._spec.end_mask]) for ids in self._written]
        return self._batch(Layout.packed(np.array(list(map(len, masked)))), np.concatenate(masked))

    def _batch(self, layout: Layout, ids: Ints, source: Batch | None = None) -> Batch:
        inputs = {"ids": ids}
        if self._prompts[0].languages:
            facts = np.array([(len(prompt.ids), *(prompt.languages or ())) for prompt in self._prompts])
            given, old, new = np.repeat(facts, layout.lengths, axis=0).T  # per row
            inputs["languages"] = np.asarray(np.where(layout.positions < given, old, new))
        return Batch(layout, inputs, layout.starts + layout.lengths - 1 if layout.rows > len(layout) else None, source)
