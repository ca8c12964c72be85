"""Decoders with no cache, so that searches are tested apart from the network."""

from functools import cache

import numpy as np
import torch
import transformers

from polyseme.generation.batching import Budget, Generation, Request
from polyseme.generation.decoder import Prompt
from polyseme.generation.settings import choose_settings

CONTEXT = 40
ROOMY = Budget(sequences=64, tokens=10_000, intake=1000)


class StandIn:
    """`logits(prompt, ids)` gives one sequence's row."""

    def __init__(self, logits):
        self.logits, self.sequences, self.steps = logits, [], []

    def step(self, parents, tokens, prompts=()):
        assert not torch.is_grad_enabled()
        grown = zip((self.sequences[parent] for parent in parents), tokens.tolist(), strict=True)
        self.sequences = [(prompt, [*ids, token]) for (prompt, ids), token in grown]
        self.sequences += [(prompt, prompt.ids.tolist()) for prompt in prompts]
        self.steps.append((len(parents), list(prompts)))
        return torch.stack([torch.as_tensor(self.logits(*sequence)).float() for sequence in self.sequences])


def logits_of(model):
    def logits(prompt, ids):
        if prompt.source is None:
            return model(torch.tensor([ids])).logits[0, -1]
        return model(torch.tensor(prompt.source)[None], decoder_input_ids=torch.tensor([ids])).logits[0, -1]

    return logits


@cache
def reference(kind, vocabulary=12):
    """So few tokens that end tokens and repeats come up often."""
    torch.manual_seed(0)
    if kind == "gpt2":
        sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": CONTEXT}
        config = transformers.GPT2Config(vocab_size=vocabulary, bos_token_id=0, eos_token_id=2, **sizes)
        model = transformers.GPT2LMHeadModel(config)
    else:
        side = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
        sizes = {f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in side.items()}
        config = transformers.BartConfig(vocab_size=vocabulary, d_model=16, max_position_embeddings=CONTEXT, **sizes)
        model = transformers.BartForConditionalGeneration(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.25)
    return model.eval()


class Letters:
    """Token 0 is a, 1 is b, and so on."""

    def push(self, token):
        return chr(ord("a") + token)

    def finish(self):
        return ""


def spelled(ids):
    return "".join(map(Letters().push, ids))


def request(ids, stored=None, *, source=None, repeat=0, vocabulary=12, **options):
    prompt = Prompt(np.array(ids), source=None if source is None else np.array(source))
    return Request(prompt, choose_settings("tiny", stored or {}, vocabulary, options), Letters(), repeat)


def generation(logits, budget=ROOMY):
    return Generation(logits if isinstance(logits, StandIn) else StandIn(logits), "tiny", CONTEXT, budget)


def outputs(logits, requests, budget=ROOMY):
    texts = [""] * len(requests)
    for ticket, text, *_ in generation(logits, budget).run(requests):
        texts[ticket] += text
    return texts
