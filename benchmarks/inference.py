"""`embed` and `predict`, from strings to results."""

import numpy as np
import torch

from benchmarks.race import Entry, timed


def polyseme(model, verb, texts, one_by_one):
    import polyseme

    loaded = polyseme.load(model, device="cpu")

    def call(some):
        return (
            loaded.embed(some) if verb == "embed" else np.array([list(p.scores.values()) for p in loaded.predict(some)])
        )

    def run():
        return np.concatenate([call([text]) for text in texts]) if one_by_one else call(texts)

    run()
    tokens = int(loaded.description.tokenizer.encode([(text,) for text in texts]).lengths.sum())
    return Entry(run, tokens, loaded.kernels.precision)


def transformers(model, verb, texts, one_by_one, tuned, bf16):
    from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

    dtype = torch.bfloat16 if tuned and bf16 else torch.float32
    tokenizer = AutoTokenizer.from_pretrained(model)
    network = (AutoModel if verb == "embed" else AutoModelForSequenceClassification).from_pretrained(model, dtype=dtype)

    @torch.inference_mode()
    def run(size):
        encodings, outputs = tokenizer(texts), []
        lengths = list(map(len, encodings["input_ids"]))
        order = np.argsort(lengths) if tuned else np.arange(len(texts))
        for first in range(0, len(texts), size):
            rows = order[first : first + size]
            inputs = tokenizer.pad(
                {key: [each[row] for row in rows] for key, each in encodings.items()}, return_tensors="pt"
            )
            output, mask = network(**inputs)[0].float(), inputs["attention_mask"][..., None]
            outputs.append((output * mask).sum(1) / mask.sum(1) if verb == "embed" else output.softmax(1))
        return torch.cat(outputs).numpy()[np.argsort(order)]

    return _at_best_size(run, tokenizer, texts, [1] if one_by_one else [4, 16, 32, 64] if tuned else [32], dtype)


def sentence_transformers(model, texts, one_by_one, bf16):
    from sentence_transformers import SentenceTransformer

    dtype = torch.bfloat16 if bf16 else torch.float32
    network = SentenceTransformer(model, device="cpu", model_kwargs={"dtype": dtype})
    network.max_seq_length = 512  # so that it reads every token, as the others do
    sizes = [1] if one_by_one else [4, 16, 32, 64]
    return _at_best_size(lambda size: network.encode(texts, batch_size=size), network.tokenizer, texts, sizes, dtype)


def _at_best_size(run, tokenizer, texts, sizes, dtype):
    best = min(sizes, key=lambda size: timed(lambda: run(size))[0])
    tokens = sum(tokenizer(texts, return_length=True)["length"])
    return Entry(lambda: run(best), tokens, f"{'bf16' if dtype == torch.bfloat16 else 'fp32'}, batch {best}")
