"""GPT-2 (Radford et al. 2019): a pre-norm decoder with learned positions. GPT-1 (2018) has its norms after the sums."""

from dataclasses import replace

from polyseme.catalog.family import Config, Family, activation_named, sizes, task_heads
from polyseme.catalog.names import Stored, fused_attention, under
from polyseme.spec import (
    CAUSAL,
    AttentionSpec,
    EmbeddingSpec,
    FeedForwardSpec,
    HeadSpec,
    LearnedPositions,
    NormSpec,
    Spec,
    StackSpec,
    TransformerSpec,
)

SHAPE, TINY, SMALL = ("n_layer", "n_embd", "n_head"), (2, 128, 2), (12, 768, 12)


def decoder(config: Config) -> StackSpec:
    width, heads, dropout = config["n_embd"], config["n_head"], config["resid_pdrop"]
    norm, activation = NormSpec(config["layer_norm_epsilon"]), activation_named(config["activation_function"])
    attention = AttentionSpec(heads, width // heads, (width // heads) ** -0.5, CAUSAL, output_dropout=dropout)
    return StackSpec(
        width,
        EmbeddingSpec(LearnedPositions(config["n_positions"]), normed=False, dropout=config["embd_pdrop"]),
        (replace(attention, dropout=config["attn_pdrop"]),) * config["n_layer"],
        FeedForwardSpec(config.get("n_inner") or 4 * width, activation, output_dropout=dropout),
        norm,
        final_norm=norm,
        token_limit=config["n_positions"],
    )


def with_heads(config: Config, stack: StackSpec, language_bias: bool = False) -> Spec:
    dropout = config.get("classifier_dropout")
    heads = task_heads(HeadSpec("last", biased=False), 0.1 if dropout is None else dropout)
    summary = activation_named(config.get("summary_activation") or "linear")
    heads["choice"] = HeadSpec(
        "last", dropout=config.get("summary_first_dropout", 0.1) or 0.0, output_activation=summary
    )
    heads["language"] = HeadSpec(biased=language_bias, tied=config["tie_word_embeddings"])
    return Spec(TransformerSpec(config["vocab_size"], stack), heads)


def describe(config: Config) -> Spec:
    stack = decoder(config)
    scale = stack.attentions[0].scale if config["scale_attn_weights"] else 1.0
    attentions = tuple(
        replace(each, scale=scale / depth if config["scale_attn_by_inverse_layer_idx"] else scale)
        for depth, each in enumerate(stack.attentions, start=1)
    )
    return with_heads(config, replace(stack, attentions=attentions))


def _describe_first(config: Config) -> Spec:
    stack = decoder({**config, "activation_function": "gelu_new" if config["afn"] == "gelu" else config["afn"]})
    return with_heads(config, replace(stack, final_norm=None))


DEFAULTS = {
    **dict(zip(SHAPE, SMALL, strict=True)),
    "vocab_size": 50257,
    "n_positions": 1024,
    "layer_norm_epsilon": 1e-5,
    "tie_word_embeddings": True,
    **dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.1),
}

GPT2 = Family(
    name="gpt2",
    model_type="gpt2",
    class_stem="GPT2",
    class_endings={"language": "LMHeadModel", "choice": "DoubleHeadsModel"},
    prefix="transformer.",
    defaults=DEFAULTS
    | {"activation_function": "gelu_new", "scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False},
    fixed={"add_cross_attention": False, "summary_use_proj": True, "summary_proj_to_labels": True},
    describe=describe,
    sizes=sizes(
        SHAPE, {"tiny": TINY, "small": SMALL, "medium": (24, 1024, 16), "large": (36, 1280, 20), "xl": (48, 1600, 25)}
    ),
    backbone={
        "tokens": "wte.weight",
        "stack.embedding.positions": "wpe.weight",
        "stack.norm": "ln_f",
        **under("stack.blocks.{i}.", "h.{i}.", {
            **fused_attention("attn.c_attn", transposed=True),
            "attention.output": Stored("attn.c_proj", transposed=True),
            "attention.norm": "ln_1",
            "feed_forward.up": Stored("mlp.c_fc", transposed=True),
            "feed_forward.down": Stored("mlp.c_proj", transposed=True),
            "feed_forward.norm": "ln_2",
        }),
    },
    heads={
        "language": {"output": "lm_head"},
        "sequence": {"output": "score"},
        "choice": {"output": "multiple_choice_head.summary"},
        "token": {"output": "classifier"},
        "span": {"output": "qa_outputs"},
    },
)  # fmt: skip

GPT1 = replace(
    GPT2,
    name="gpt1",
    model_type="openai-gpt",
    class_stem="OpenAIGPT",
    defaults=DEFAULTS | {"vocab_size": 40478, "n_positions": 512, "afn": "gelu"},
    describe=_describe_first,
    sizes=sizes(SHAPE, {"tiny": TINY, "base": SMALL}),
    backbone={**GPT2.backbone, "tokens": "tokens_embed.weight", "stack.embedding.positions": "positions_embed.weight"},
    heads={kind: table for kind, table in GPT2.heads.items() if kind not in ("token", "span")},
)
