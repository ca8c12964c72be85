"""Every family and head against transformers, on tiny models: outputs, gradients, dropout sites and a round trip."""

import copy
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import polyseme
from polyseme.catalog import family_of
from polyseme.checkpoint.description import Description
from polyseme.checkpoint.weights import export_weights
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.noise import Noise
from polyseme.kernels.plain import Kernels
from polyseme.layers.run import Run
from polyseme.networks.loading import load_network, weight_names
from polyseme.packing import Batch, Layout
from tests.support import IN_TRANSFORMERS, SIZES, VOCABULARY, RoundingKernels, assert_close, tiny_model

KERNELS = {"plain": Kernels(), "tuned": FusedKernels(), "rounded": RoundingKernels()}
END = VOCABULARY.index("[SEP]")
CLASSES = [(name, head) for name in SIZES for head in (None, *family_of({"model_type": name}).heads)]
VARIANTS = [
    ("bert", "language", {"tie_word_embeddings": False}),
    *(("bert", None, {"hidden_act": name, "hidden_size": 26, "intermediate_size": 37}) for name in ("relu", "silu")),
    ("xlm", "language", {"causal": True, "gelu_activation": False, "n_langs": 1}),
    ("xlm", "sequence", {"summary_type": "mean", "summary_activation": "tanh"}),
    ("electra", "language", {"embedding_size": 32}),
    ("deberta", "language", {"legacy": False, "pos_att_type": ["c2p"], "type_vocab_size": 2}),
    ("deberta", None, {"relative_attention": False, "pos_att_type": None, "position_biased_input": True}),
    ("deberta-v2", "language", {"embedding_size": 16, "share_att_key": False, "position_buckets": -1}),
    ("deberta-v2", "sequence", {"conv_kernel_size": 3, "conv_act": "gelu", "conv_groups": 2}),
    ("deberta-v2", "sequence", {"conv_kernel_size": 5, "num_hidden_layers": 1, "pos_att_type": "p2c"}),
    ("big_bird", "token", {"attention_type": "original_full", "use_bias": False, "rescale_embeddings": True}),
    ("modernbert", "sequence", {"classifier_pooling": "mean", "norm_bias": True, "attention_bias": True}),
    ("gpt2", "language", {"scale_attn_by_inverse_layer_idx": True, "n_inner": 48, "tie_word_embeddings": False}),
    ("gpt2", None, {"scale_attn_weights": False}),
    ("t5", "language", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    ("t5", "language", {"feed_forward_proj": "gelu", "is_gated_act": True, "dense_act_fn": "relu"}),
    ("bart", "language", {"scale_embedding": True}),
]


def tiny(folder, name, head, **changes):
    labels = {"sequence": {"num_labels": 3}, "token": {"num_labels": 3}, "span": {"num_labels": 2}}.get(head, {})
    return tiny_model(folder, name, family_of({"model_type": name}).class_name(head), **labels | changes)


def random_batch(lengths, description):
    """Each sequence closes with the end token, where an encoder-decoder classifies."""
    layout, embedding = Layout.packed(np.array(lengths)), description.spec.backbone.stack.embedding
    chance = np.random.default_rng(lengths)
    inputs = {"ids": chance.integers(END + 1, len(VOCABULARY), layout.rows)}
    inputs["ids"][layout.starts + layout.lengths - 1] = END
    tables = {"segments": embedding.segments, "languages": embedding.languages}
    return Batch(
        layout, inputs | {name: chance.integers(0, rows, layout.rows) for name, rows in tables.items() if rows}
    )


def each_alone(batch):
    names = {"ids": "input_ids", "segments": "token_type_ids", "languages": "langs"}
    for start, length in zip(batch.layout.starts, batch.layout.lengths, strict=True):
        inputs = {
            names[name]: torch.tensor(values[None, start : start + length]) for name, values in batch.inputs.items()
        }
        yield inputs | {"attention_mask": torch.ones(1, length, dtype=torch.long)}


def their_outputs(reference, head, inputs):
    """One sequence's (rows, outputs)."""
    length = inputs["input_ids"].shape[1]
    if head == "choice" and "Double" not in type(reference).__name__:
        return reference(**{name: values[None] for name, values in inputs.items()}).logits
    if head == "span" and reference.config.model_type == "big_bird":  # or it would hide the question's logits
        inputs |= {"question_lengths": torch.zeros(1, 1)}
    output = reference(**inputs)
    if head == "span":
        return torch.stack([output.start_logits[0], output.end_logits[0]], dim=1)[:length]
    if head == "choice":
        return output.mc_logits.reshape(1, 1)
    return output[0] if head == "sequence" else output[0][0, :length]


def expected_outputs(reference, head, batch):
    """Longest first, since BigBird stays with full attention once it has met a short sequence."""
    assert (np.diff((batch.source or batch).layout.lengths) <= 0).all()
    sequences = list(each_alone(batch.source or batch))
    if batch.source:
        for inputs, target in zip(sequences, each_alone(batch), strict=True):
            inputs["decoder_input_ids"] = target["input_ids"]
        return torch.cat([reference(**inputs)[0][0] for inputs in sequences])
    return torch.cat([their_outputs(reference, head, inputs) for inputs in sequences])


def case(folder, name, head, changes):
    reference, description = tiny(folder, name, head, **changes), Description.read(folder)
    batch = random_batch([min(description.spec.backbone.stack.token_limit or 64, 200), 41, 18, 17, 1], description)
    if description.spec.backbone.decoder and head in (None, "language"):
        batch = replace(random_batch([30, 2, 9, 1, 40], description), source=batch)
    return reference, description, batch


def share_gradients(reference):
    """A shallow twin of BigBird, whose switch to full attention rebuilds modules around the same weights."""
    return copy.deepcopy(reference, {id(weight): weight for weight in reference.parameters()})


@pytest.mark.parametrize(("name", "head", "changes"), [(*each, {}) for each in CLASSES] + VARIANTS, ids=str)
def test_outputs_gradients_and_round_trip(tmp_path, name, head, changes):
    reference, description, batch = case(tmp_path / "theirs", name, head, changes)
    expected = expected_outputs(share_gradients(reference), head, batch)
    weights = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0))
    (expected * weights).sum().backward()
    gradients = {name: weight.grad for name, weight in reference.named_parameters(remove_duplicate=False)}
    largest = max(gradient.abs().max() for gradient in gradients.values() if gradient is not None)

    for kernels in KERNELS.values():
        network, origin = load_network(description)
        module = network if head else network.backbone
        assert network.head_kind == head or (head is None and network.head_kind == "language")
        with torch.no_grad():
            assert_close(module(batch, Run(kernels)), expected)
        outputs = module(batch, Run(kernels))
        assert_close(outputs, expected)
        (outputs * weights).sum().backward()
        ours = {name: weight.grad for name, weight in network.named_parameters() if weight.grad is not None}
        found = export_weights(ours, weight_names(description, network.head_kind, origin.names))
        found.pop("final_logits_bias", None)  # which transformers does not train
        assert len(found) == sum(weight.grad is not None for weight in reference.parameters())
        for stored, gradient in found.items():
            theirs = gradients[stored].clone()
            if gradient.ndim == 2 and len(gradient) == len(VOCABULARY):
                theirs[1] = gradient[
                    1
                ]  # transformers leaves the pad token's row out, even where a decoder starts there
            # A shift of the keys changes no softmax, so some gradients are only rounding.
            assert (gradient - theirs).abs().max() <= 1e-4 * max(theirs.abs().max(), 1e-2 * largest), stored

    polyseme.load(tmp_path / "theirs").save(tmp_path / "ours")
    again, faults = type(reference).from_pretrained(tmp_path / "ours", output_loading_info=True)
    assert not any(faults.values())
    torch.testing.assert_close(again.state_dict(), reference.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", SIZES)
@torch.no_grad()
def test_hidden_states_and_chosen_rows(tmp_path, name):
    reference, description, batch = case(tmp_path, name, None, {})
    (network, _), batch, layers = load_network(description), batch.source or batch, []
    encoder = reference.get_encoder() if description.spec.backbone.decoder else reference
    theirs = [encoder(**inputs, output_hidden_states=True).hidden_states for inputs in each_alone(batch)]
    states = network.backbone(batch, Run(CpuKernels(), tap=layers.append))
    for ours, parts in zip(layers, zip(*theirs, strict=True), strict=True):
        assert_close(ours, torch.cat([part[0, :size] for part, size in zip(parts, batch.layout.lengths, strict=True)]))
    read = np.array([0, 3, 8, 30, 63, batch.layout.rows - 20, batch.layout.rows - 1])  # none of the second sequence
    for kernels in KERNELS.values():
        assert_close(network.backbone(replace(batch, read=read), Run(kernels)), states[read])


@pytest.mark.parametrize(("name", "head"), [each for each in CLASSES if each[1]])
def test_dropout_falls_where_it_does_in_transformers(tmp_path, name, head, monkeypatch):
    config = transformers.AutoConfig.for_model(name).to_dict()
    fields = [field for field in config if "dropout" in field or "pdrop" in field]
    rates = {field: (index + 1) / 32 for index, field in enumerate(fields)}
    reference, description = tiny(tmp_path, name, head, **rates).train(), Description.read(tmp_path)
    batch, ours, theirs, drop = random_batch([6], description), [], [], Noise.drop
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda x, p, *_, **__: theirs.append(p) or x)
    monkeypatch.setattr(Noise, "drop", lambda *arguments: ours.append((arguments[1], arguments[3])) or drop(*arguments))
    batch = replace(batch, source=batch) if description.spec.backbone.decoder and head == "language" else batch
    expected_outputs(reference, head, batch)
    load_network(description)[0].train()(batch)
    assert Counter(rate for rate, _ in ours) == Counter(filter(None, theirs))
    assert len({site for _, site in ours}) == len(ours)


@pytest.mark.parametrize("family", IN_TRANSFORMERS.values(), ids=IN_TRANSFORMERS)
def test_a_field_left_out_has_transformers_default(family):
    theirs = transformers.AutoConfig.for_model(family.model_type).to_dict()
    assert family.spec({}) == family.spec(theirs)
