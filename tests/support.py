"""Helpers that tests share: tiny models made by transformers, data that they can learn, and comparisons."""

import csv
import os
import random
import subprocess
import sys

import torch

from polyseme.catalog import FAMILIES
from polyseme.kernels.cpu.tuned import CpuKernels

GOOD, BAD = ["good", "great", "fine", "좋다"], ["bad", "awful", "poor", "나쁘다"]
FILLER = ["the", "film", "was", "a", "plot", "very", "and", "it", "영화", "한국어", "공부"]
LETTERS = [*"abcdefghijklmnopqrstuvwxyz0123456789.,[]<>/="]
VOCABULARY = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *GOOD, *BAD, *FILLER]
VOCABULARY = list(dict.fromkeys([*VOCABULARY, *LETTERS, *(f"##{letter}" for letter in LETTERS)]))

_BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
_BERT |= {"max_position_embeddings": 64}
_DEBERTA = _BERT | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "max_relative_positions": 24}
_GPT = {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 64, "bos_token_id": 2, "eos_token_id": 3}
_BART = {"d_model": 32, "max_position_embeddings": 64, "decoder_start_token_id": 2, "eos_token_id": 3}
_BART |= {"encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 48, "forced_eos_token_id": None}
_BART |= {"decoder_layers": 3, "decoder_attention_heads": 1, "decoder_ffn_dim": 64}
# By model type. Every window and range of buckets is shorter than the longest input.
IN_TRANSFORMERS = {name: family for name, family in FAMILIES.items() if family.is_in_transformers}
SIZES = {
    "bert": _BERT,
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48, "max_position_embeddings": 64},
    "roberta": _BERT | {"max_position_embeddings": 66, "type_vocab_size": 1, "layer_norm_eps": 1e-2},
    "xlm-roberta": _BERT | {"max_position_embeddings": 66},
    "xlm": {"emb_dim": 32, "n_layers": 2, "n_heads": 2, "max_position_embeddings": 64, "n_langs": 3},
    "albert": _BERT | {"embedding_size": 16, "num_hidden_layers": 4, "num_hidden_groups": 2},
    "electra": _BERT | {"embedding_size": 16},
    "deberta": _DEBERTA | {"position_biased_input": False},
    "deberta-v2": _DEBERTA | {"position_buckets": 8, "norm_rel_ebd": "layer_norm", "share_att_key": True},
    "big_bird": _BERT | {"block_size": 4, "num_random_blocks": 2, "sep_token_id": 3},
    "mpnet": _BERT | {"max_position_embeddings": 202},
    "modernbert": _BERT
    | {"num_hidden_layers": 4, "local_attention": 8}
    | dict.fromkeys(["bos_token_id", "cls_token_id", "eos_token_id", "sep_token_id"], 2),
    "openai-gpt": _GPT,
    "gpt2": _GPT,
    "ctrl": _GPT | {"dff": 48},
    "gpt_neo": {"hidden_size": 32, "num_layers": 2, "num_heads": 2, "max_position_embeddings": 64, "window_size": 7}
    | {"attention_types": [[["global", "local"], 1]], "bos_token_id": 2, "eos_token_id": 3},
    "gptj": _GPT | {"rotary_dim": 8},
    "marian": _BART | {"scale_embedding": True, "activation_function": "swish"},
    "t5": {"d_model": 32, "d_kv": 16, "num_heads": 3, "d_ff": 48, "num_layers": 2, "num_decoder_layers": 3}
    | {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20}
    | {"decoder_start_token_id": 1, "eos_token_id": 3},
    "bart": _BART,
    "m2m_100": _BART | {"encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0},
}


def tiny_model(folder, family="bert", kind="AutoModel", noise=0.1, **changes):
    """Saves a model whose every parameter is perturbed, since zero biases and unit norms hide mapping errors."""
    import transformers

    torch.manual_seed(0)
    sizes = SIZES[family] | {"vocab_size": len(VOCABULARY), "pad_token_id": 1} | changes
    config, maker = transformers.AutoConfig.for_model(family, **sizes), getattr(transformers, kind)
    model = (maker.from_config if kind.startswith("Auto") else maker._from_config)(config, attn_implementation="eager")
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.requires_grad or name == "final_logits_bias":
            tensor.data += noise * torch.randn_like(tensor)
    model.eval().save_pretrained(folder)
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


class RoundingKernels(CpuKernels):
    """The library's multiplies in fp32, with the gaps that they leave in bf16."""

    def round_rows(self, rows):
        return -(-rows // 8) * 8
