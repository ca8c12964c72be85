"""Helpers that tests share: tiny models made by transformers, data that they can learn, and comparisons."""

import csv
import os
import random
import subprocess
import sys

import torch

GOOD, BAD = ["good", "great", "fine", "좋다"], ["bad", "awful", "poor", "나쁘다"]
FILLER = ["the", "film", "was", "a", "plot", "very", "and", "it", "영화", "한국어", "공부"]
LETTERS = [*"abcdefghijklmnopqrstuvwxyz0123456789.,[]<>/="]
VOCABULARY = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *GOOD, *BAD, *FILLER]
VOCABULARY = list(dict.fromkeys([*VOCABULARY, *LETTERS, *(f"##{letter}" for letter in LETTERS)]))

_BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
SIZES = {
    "bert": _BERT | {"max_position_embeddings": 64},
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48, "max_position_embeddings": 64},
    "roberta": _BERT | {"max_position_embeddings": 66, "type_vocab_size": 1, "layer_norm_eps": 1e-2},
    "xlm-roberta": _BERT | {"max_position_embeddings": 66},
    "t5": {"d_model": 32, "d_kv": 16, "num_heads": 3, "d_ff": 48, "num_layers": 2, "num_decoder_layers": 3}
    | {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20},
}
ENCODERS = ["bert", "distilbert", "roberta", "xlm-roberta"]


def tiny_model(folder, family="bert", kind="AutoModel", noise=0.1, **changes):
    """Saves a model whose every parameter is perturbed, since zero biases and unit norms hide mapping errors."""
    import transformers

    torch.manual_seed(0)
    sizes = SIZES[family] | {"vocab_size": len(VOCABULARY), "pad_token_id": 1} | changes
    config = transformers.AutoConfig.for_model(family, **sizes)
    model = getattr(transformers, kind).from_config(config, attn_implementation="eager").eval()
    for parameter in model.parameters():
        parameter.data += noise * torch.randn_like(parameter)
    model.save_pretrained(folder)
    vocabulary = {token: index for index, token in enumerate(VOCABULARY)}
    transformers.BertTokenizer(vocab=vocabulary, strip_accents=False).save_pretrained(folder)
    return model


def reviews(count, seed=0, labels=("negative", "positive")):
    """Separable rows: one word among the filler gives the label away."""
    chance, rows = random.Random(seed), []
    for row in range(count):
        words = [*chance.choices(FILLER, k=chance.randint(2, 7)), chance.choice(GOOD if row % 2 else BAD)]
        chance.shuffle(words)
        rows.append({"text": " ".join(words), "label": labels[row % 2]})
    return rows


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return path


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def assert_close(ours, reference, tolerance=1e-4):
    """Within `tolerance` of the reference's largest value."""
    ours, reference = (torch.as_tensor(each).detach().cpu().double() for each in (ours, reference))
    assert ours.shape == reference.shape
    assert (ours - reference).abs().max() <= tolerance * reference.abs().max()
