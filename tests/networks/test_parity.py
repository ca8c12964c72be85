"""The engine against transformers, on tiny models: outputs, gradients and dropout sites."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from polyseme.checkpoint.description import Description
from polyseme.checkpoint.weights import WeightNames, export_weights
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.noise import Noise
from polyseme.kernels.plain import Kernels
from polyseme.layers.cache import Cache
from polyseme.layers.run import Run
from polyseme.networks.loading import load_language_model, load_network
from polyseme.packing import Batch, Layout
from tests.support import ENCODERS, VOCABULARY, assert_close, tiny_model

KERNELS = {"plain": Kernels(), "tuned": CpuKernels(), "rounded": CpuKernels(onednn=True)}
every_kernel_set = pytest.mark.parametrize("kernels", KERNELS.values(), ids=KERNELS)


def random_batch(lengths, segments=False):
    lengths = np.array(lengths)
    chance = np.random.default_rng(lengths)
    inputs = {"ids": chance.integers(2, len(VOCABULARY), lengths.sum())}
    return Batch(
        Layout.packed(lengths), inputs | ({"segments": chance.integers(0, 2, lengths.sum())} if segments else {})
    )


def padded(batch):
    def pad(values, filler):
        return pad_sequence(torch.tensor(values).split(batch.layout.lengths.tolist()), True, filler)

    inputs = {"input_ids": pad(batch.inputs["ids"], 1), "attention_mask": pad(np.ones_like(batch.inputs["ids"]), 0)}
    return inputs | ({"token_type_ids": pad(batch.inputs["segments"], 0)} if "segments" in batch.inputs else {})


def assert_same_gradients(network, description, ours, reference, theirs):
    weights = torch.randn(ours.shape, generator=torch.Generator().manual_seed(0))
    (ours * weights).sum().backward()
    (theirs * weights).sum().backward()
    names = WeightNames(description.family, network.head_kind)
    found = export_weights({name: weight.grad for name, weight in network.named_parameters()}, names)
    expected = {name: weight.grad for name, weight in reference.named_parameters(remove_duplicate=False)}
    assert len(found) == len(list(reference.parameters()))
    for name in found:
        if name.endswith(("key.bias", "k_lin.bias")):  # softmax ignores a shift, so only rounding is left
            assert found[name].abs().max() < 1e-4
        else:
            assert_close(found[name], expected[name])


@every_kernel_set
@pytest.mark.parametrize("family", ENCODERS)
def test_classifier(tmp_path, family, kernels):
    reference = tiny_model(tmp_path, family, "AutoModelForSequenceClassification", num_labels=3)
    description = Description.read(tmp_path)
    network, unused = load_network(description)
    batch = random_batch([5, 64, 1, 17, 18], segments=family in ("bert", "xlm-roberta"))
    inputs, layers = padded(batch), []
    expected = reference(**inputs, output_hidden_states=True)

    network.backbone(batch, Run(kernels, tap=layers.append))
    for ours, theirs in zip(layers, expected.hidden_states, strict=True):
        assert_close(ours, theirs[inputs["attention_mask"] == 1])
    logits = network(batch, Run(kernels))
    assert not unused
    assert_close(logits, expected.logits)
    assert_same_gradients(network, description, logits, reference, expected.logits)


@pytest.mark.parametrize("family", ENCODERS)
def test_masked_language_model_at_chosen_rows(tmp_path, family):
    reference = tiny_model(tmp_path, family, "AutoModelForMaskedLM")
    description = Description.read(tmp_path)
    network = load_language_model(description)
    batch = replace(random_batch([9, 4, 40]), read=np.array([0, 3, 8, 13, 30, 52]))  # none of the second sequence
    inputs = padded(batch)
    logits, expected = network(batch, Run(CpuKernels())), reference(**inputs).logits
    expected = expected[inputs["attention_mask"] == 1][batch.read]
    assert_close(logits, expected)
    assert_same_gradients(network, description, logits, reference, expected)


@pytest.mark.parametrize("activation", ["gelu_new", "relu", "silu"])
def test_other_activations_and_odd_widths(tmp_path, activation):
    reference = tiny_model(tmp_path, hidden_act=activation, hidden_size=26, intermediate_size=37)
    network, batch = load_network(Description.read(tmp_path))[0], random_batch([30])
    assert_close(network(batch, Run(CpuKernels())), reference(**padded(batch)).last_hidden_state[0])


@pytest.fixture(params=[{}, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}], ids=["1.0", "1.1"])
def t5(request, tmp_path):
    reference = tiny_model(tmp_path, "t5", "AutoModelForSeq2SeqLM", **request.param)
    description = Description.read(tmp_path)
    batch = replace(random_batch([30, 2, 9]), source=random_batch([7, 45, 3]))  # longer than the buckets' range
    target = padded(batch)
    logits = reference(**padded(batch.source), decoder_input_ids=target["input_ids"]).logits
    return load_language_model(description), description, batch, reference, logits[target["attention_mask"] == 1]


@every_kernel_set
def test_t5(t5, kernels):
    network, description, batch, reference, expected = t5
    logits = network(batch, Run(kernels))
    assert_close(logits, expected)
    assert_same_gradients(network, description, logits, reference, expected)


@every_kernel_set
@torch.no_grad()
def test_t5_decodes_a_step_from_its_cache(t5, kernels):
    network, _, batch, _, expected = t5
    lengths, ids = batch.layout.lengths, batch.inputs["ids"]
    last = batch.layout.starts + lengths - 1
    run = Run(kernels, cache=Cache(capacities=lengths + 5))
    prefix = network(Batch(Layout.packed(lengths - 1), {"ids": np.delete(ids, last)}, source=batch.source), run)
    unread_source = Batch(batch.source.layout, inputs={})  # the encoder must not run again
    step = Batch(
        Layout.packed(np.ones_like(lengths), first_positions=lengths - 1), {"ids": ids[last]}, None, unread_source
    )
    assert_close(prefix, np.delete(expected.detach().numpy(), last, 0))
    assert_close(network(step, run), expected[last])


@pytest.mark.parametrize("family", [*ENCODERS, "t5"])
def test_dropout_falls_where_it_does_in_transformers(tmp_path, family, monkeypatch):
    rates = {"attention_dropout": 0.3} if family == "distilbert" else {"attention_probs_dropout_prob": 0.3}
    kind = "AutoModelForSeq2SeqLM" if family == "t5" else "AutoModelForSequenceClassification"
    reference, description = tiny_model(tmp_path, family, kind, **rates).train(), Description.read(tmp_path)
    batch, ours, theirs, drop = random_batch([6]), [], [], Noise.drop
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda x, p, *_, **__: theirs.append(p) or x)
    monkeypatch.setattr(Noise, "drop", lambda *arguments: ours.append((arguments[1], arguments[3])) or drop(*arguments))
    if family == "t5":
        reference(**padded(batch), decoder_input_ids=padded(batch)["input_ids"])
        load_language_model(description).train()(replace(batch, source=batch))
    else:
        reference(**padded(batch))
        load_network(description)[0].train()(batch)
    assert Counter(rate for rate, _ in ours) == Counter(theirs)
    assert len({site for _, site in ours}) == len(ours)
