"""Real checkpoints, whose files differ from state dicts, against transformers in fp32."""

import numpy as np
import pytest
import torch
import transformers

import polyseme
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.layers.run import Run
from tests.support import assert_close

pytestmark = pytest.mark.checkpoints

BASES = [
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
OTHERS = [
    "albert/albert-base-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "answerdotai/ModernBERT-base",
    "openai-community/openai-gpt",
    "openai-community/gpt2",
    "EleutherAI/gpt-neo-125m",
    "google-t5/t5-small",
    "google/flan-t5-small",
    "facebook/bart-large-cnn",
]
TEXTS = ["A joy from start to end.", "눈이 온다 😀", "The plot drags,  but the acting holds it up. " * 25 + "Go."]


@pytest.mark.parametrize("name", BASES + OTHERS)
@torch.no_grad()
def test_hidden_states_and_logits(name):
    model = polyseme.load(name, precision="fp32", device="cpu")
    reference_class = getattr(transformers, model.description.family.class_name(model.module.head_kind))
    reference = reference_class.from_pretrained(name, attn_implementation="eager")
    tokenizer, backbone = transformers.AutoTokenizer.from_pretrained(name), model.description.spec.backbone
    for texts in (TEXTS, [(TEXTS[0], TEXTS[2])]):
        for text, layers in zip(texts, model.hidden_states(texts), strict=True):
            inputs, batch = tokenizer([text], return_tensors="pt", return_token_type_ids=True), model.batch([text])
            if backbone.decoder:
                inputs["decoder_input_ids"] = torch.tensor(model.module.backbone.echo(batch).inputs["ids"])[None]
            if not backbone.stack.embedding.segments:
                inputs.pop("token_type_ids", None)
            expected = reference(**inputs, output_hidden_states=True)
            hidden = expected.encoder_hidden_states if backbone.decoder else expected.hidden_states
            for ours, theirs in zip(layers, hidden, strict=True):
                assert_close(ours, theirs[0])
            assert_close(model.module(batch, Run(CpuKernels())), expected[0][0])


@pytest.mark.parametrize("name", [*BASES, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"])
def test_a_fine_tuned_folder_in_the_pipeline(name, tmp_path):
    model = polyseme.finetune(
        "examples/reviews.csv", model=name, out=tmp_path / "out", epochs=0.5, precision="fp32", device="cpu"
    )
    pipeline = transformers.pipeline("text-classification", str(tmp_path / "out"))
    for ours in model.predict("examples/test.csv"):
        assert pipeline(ours.input[0]) == [{"label": ours.label, "score": pytest.approx(ours.score, abs=1e-4)}]


def test_a_ready_classifier():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model, pipeline = (
        polyseme.load(name, precision="fp32", device="cpu"),
        transformers.pipeline("text-classification", name),
    )
    assert [{"label": p.label, "score": pytest.approx(p.score, abs=1e-4)} for p in model.predict(TEXTS)] == pipeline(
        TEXTS
    )
    assert model.evaluate("examples/test.csv")["accuracy"] > 0.8  # its labels are in capitals, the file's are not


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "all-mpnet-base-v2", "paraphrase-multilingual-MiniLM-L12-v2"])
def test_sentence_vectors(name):
    from sentence_transformers import SentenceTransformer

    reference = SentenceTransformer(f"sentence-transformers/{name}")
    reference.max_seq_length = 512  # one text has 280 tokens, past the truncation stored in the tokenizer
    assert_close(
        polyseme.load(f"sentence-transformers/{name}", precision="fp32", device="cpu").embed(TEXTS),
        reference.encode(TEXTS),
    )


@pytest.mark.parametrize("kernels", [FusedKernels(torch.bfloat16), FusedKernels(int8=True)], ids=["bf16", "int8"])
def test_lower_precisions_stay_near_fp32(kernels):
    model = polyseme.load(BASES[0], precision="fp32", device="cpu")
    exact = model.embed(TEXTS)
    model.kernels = kernels
    rough = model.embed(TEXTS)
    assert ((exact * rough).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(rough, axis=1)).min() > 0.995
