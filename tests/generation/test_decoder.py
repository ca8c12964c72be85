"""Decoding from the cache against reading each whole sequence again."""

import numpy as np
import pytest
import torch

from polyseme.catalog import family_of
from polyseme.checkpoint.description import Description
from polyseme.generation.decoder import Decoder, Prompt
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.plain import Kernels
from polyseme.layers.cache import Cache, Keys
from polyseme.networks.loading import load_network
from tests.support import VOCABULARY, RoundingKernels, assert_close, tiny_model

GENERATORS = ["openai-gpt", "gpt2", "ctrl", "gpt_neo", "gptj", "marian", "t5", "bart", "m2m_100", "xlm"]


def next_logits(reference, prompt, new):
    ids = [*prompt.ids, *new]
    if prompt.source is not None:
        return reference(torch.tensor(prompt.source)[None], decoder_input_ids=torch.tensor([ids])).logits[0, -1]
    if prompt.languages:
        ids += [] if reference.config.causal else [reference.config.mask_index]
        languages = [prompt.languages[place >= len(prompt.ids)] for place in range(len(ids))]
        return reference(torch.tensor([ids]), langs=torch.tensor([languages])).logits[0, -1]
    return reference(torch.tensor([ids])).logits[0, -1]


@pytest.mark.parametrize("kernels", [Kernels(), FusedKernels(), RoundingKernels()], ids=["plain", "tuned", "rounded"])
@pytest.mark.parametrize(
    ("name", "changes"), [*((name, {}) for name in GENERATORS), ("xlm", {"causal": True})], ids=str
)
@torch.no_grad()
def test_sequences_that_join_fork_and_leave(tmp_path, name, changes, kernels):
    reference = tiny_model(tmp_path, name, family_of({"model_type": name}).class_name("language"), **changes)
    decoder, chance = Decoder(load_network(Description.read(tmp_path))[0], kernels), np.random.default_rng(0)

    def prompt():
        ids = chance.integers(4, len(VOCABULARY), chance.integers(1, 40))
        if reference.config.is_encoder_decoder:
            return Prompt(np.array([2]), source=ids)
        return Prompt(ids, languages=tuple(chance.integers(0, 3, 2)) if name == "xlm" else None)

    live = []
    for joining in [3, 0, 0, 2, 0, 1, 0, 0]:
        parents = chance.integers(0, len(live), 3) if live else np.empty(0, np.int64)
        tokens, prompts = chance.integers(4, len(VOCABULARY), len(parents)), [prompt() for _ in range(joining)]
        live = [(live[parent][0], [*live[parent][1], token]) for parent, token in zip(parents, tokens, strict=True)]
        live += [(each, []) for each in prompts]
        assert_close(
            decoder.step(parents, tokens, prompts), torch.stack([next_logits(reference, *each) for each in live])
        )


def test_the_cache_reuses_the_rows_of_sequences_that_have_left():
    cache = Cache()
    for _ in range(50):
        cache.advance(np.empty(0, np.int64), np.array([10, 20]))
        keys = cache.joined("site", Keys(torch.ones(30, 4), torch.ones(30, 4), cache.layout))
    assert len(keys.key) <= 60
