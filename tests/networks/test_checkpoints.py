"""Real checkpoints, whose files differ from state dicts, against transformers in fp32."""

import numpy as np
import pytest
import torch
import transformers

import polyseme
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.int8 import Int8Kernels
from polyseme.layers.run import Run
from polyseme.networks.loading import load_language_model
from tests.support import assert_close

pytestmark = pytest.mark.checkpoints

BASES = [
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
TEXTS = ["A joy from start to end.", "눈이 온다 😀", "The plot drags,  but the acting holds it up. " * 18]


@pytest.mark.parametrize("name", BASES)
@torch.no_grad()
def test_hidden_states_and_logits(name):
    model, reference = (
        polyseme.load(name, precision="fp32", device="cpu"),
        transformers.AutoModelForMaskedLM.from_pretrained(name),
    )
    tokenizer, language_model = transformers.AutoTokenizer.from_pretrained(name), load_language_model(model.description)
    for texts in (TEXTS, [(TEXTS[0], TEXTS[2])]):
        for text, layers in zip(texts, model.hidden_states(texts), strict=True):
            expected = reference(**tokenizer([text], return_tensors="pt"), output_hidden_states=True)
            for ours, theirs in zip(layers, expected.hidden_states, strict=True):
                assert_close(ours, theirs[0])
            assert_close(language_model(model.batch([text]), Run(CpuKernels())), expected.logits[0])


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


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"])
def test_sentence_vectors(name):
    from sentence_transformers import SentenceTransformer

    reference = SentenceTransformer(f"sentence-transformers/{name}")
    reference.max_seq_length = 512  # one text has 200 tokens, past the truncation stored in the tokenizer
    assert_close(
        polyseme.load(f"sentence-transformers/{name}", precision="fp32", device="cpu").embed(TEXTS),
        reference.encode(TEXTS),
    )


@pytest.mark.parametrize("kernels", [CpuKernels(torch.bfloat16, onednn=True), Int8Kernels()], ids=["bf16", "int8"])
def test_lower_precisions_stay_near_fp32(kernels):
    model = polyseme.load(BASES[0], precision="fp32", device="cpu")
    exact = model.embed(TEXTS)
    model.kernels = kernels
    rough = model.embed(TEXTS)
    assert ((exact * rough).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(rough, axis=1)).min() > 0.995
