"""T5 (Raffel et al. 2020): a pre-norm encoder-decoder with RMS norms, no biases and bucketed relative positions."""

from dataclasses import replace

from polyseme.catalog.bart import BART, SHARED_TOKENS
from polyseme.catalog.family import Config, Family, activation_named, sizes, task_heads
from polyseme.catalog.names import Stored, attention, under
from polyseme.spec import (
    CAUSAL,
    AttentionSpec,
    BucketedPositions,
    DenseSpec,
    EmbeddingSpec,
    FeedForwardSpec,
    HeadSpec,
    NormSpec,
    Spec,
    StackSpec,
    TransformerSpec,
)

_SHAPE, _SMALL = ("num_layers", "d_model", "num_heads", "d_kv", "d_ff"), (6, 512, 8, 64, 2048)
_WITHOUT_DECODER = {"T5EncoderModel", "T5ForTokenClassification"}


def describe(config: Config) -> Spec:
    width, dropout, kind = config["d_model"], config["dropout_rate"], config["feed_forward_proj"]
    implied = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    activation = activation_named(config.get("dense_act_fn") or implied)
    gated = config.get("is_gated_act", kind.startswith("gated-"))
    dropouts, norm = {"dropout": dropout, "output_dropout": dropout}, NormSpec(config["layer_norm_epsilon"], "rms")
    each = AttentionSpec(config["num_heads"], config["d_kv"], scale=1.0, biased=(), **dropouts)
    encoder = StackSpec(
        width,
        EmbeddingSpec(normed=False, dropout=dropout),
        (each,) * config["num_layers"],
        FeedForwardSpec(config["d_ff"], activation, gated, biased=False, **dropouts),
        norm,
        final_norm=norm,
        relative=BucketedPositions(config["relative_attention_num_buckets"], config["relative_attention_max_distance"]),
        final_dropout=dropout,
    )
    causal = (replace(each, pattern=CAUSAL),) * (config["num_decoder_layers"] or encoder.layers)
    decoder = None
    if _WITHOUT_DECODER.isdisjoint(config.get("architectures") or ()):
        decoder = replace(encoder, attentions=causal, cross_attends=True)
    dropout, tied = config["classifier_dropout"] or 0.0, config["tie_word_embeddings"]
    sequence = HeadSpec("last", decoded=True, input_dropout=dropout, dense=DenseSpec("tanh"), dropout=dropout)
    heads = task_heads(sequence, dropout)
    scale = width**-0.5 if config.get("scale_decoder_outputs", tied) else 1.0
    heads["language"] = HeadSpec(decoded=True, scale=scale, biased=False, tied=tied)
    backbone = TransformerSpec(config["vocab_size"], encoder, decoder, config["decoder_start_token_id"] or 0)
    return Spec(backbone, heads if decoder else {"token": heads["token"]})


def _stack_weights(ours: str, stored: str, last: int) -> dict[str, Stored]:
    return under(ours, stored, {
        "bias.table": "block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        "norm": "final_layer_norm",
        **under("blocks.{i}.", "block.{i}.layer.", {
            **attention("q", "k", "v", "o", start="0.SelfAttention."),
            "attention.norm": "0.layer_norm",
            **under("cross_", "1.EncDecAttention.", attention("q", "k", "v", "o")),
            "cross_attention.norm": "1.layer_norm",
            "feed_forward.up": f"{last}.DenseReluDense.wi",
            "feed_forward.gate": f"{last}.DenseReluDense.wi_0",
            "feed_forward.gated": f"{last}.DenseReluDense.wi_1",
            "feed_forward.down": f"{last}.DenseReluDense.wo",
            "feed_forward.norm": f"{last}.layer_norm",
        }),
    })  # fmt: skip


T5 = Family(
    name="t5",
    model_type="t5",
    class_stem="T5",
    class_endings=BART.class_endings,
    prefix="transformer.",
    rate=4.0,
    writes_labels=True,
    unprefixed=("language", "span"),
    defaults={
        **dict(zip(_SHAPE, _SMALL, strict=True)),
        "vocab_size": 32128, "num_decoder_layers": None, "decoder_start_token_id": 0, "feed_forward_proj": "relu",
        "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128,
        "dropout_rate": 0.1, "classifier_dropout": 0.0, "layer_norm_epsilon": 1e-6, "tie_word_embeddings": True,
    },
    fixed={"is_decoder": False},
    describe=describe,
    sizes=sizes(_SHAPE, {
        "tiny": (2, 128, 2, 64, 512), "small": _SMALL, "base": (12, 768, 12, 64, 3072),
        "large": (24, 1024, 16, 64, 4096), "3b": (24, 1024, 32, 128, 16384), "11b": (24, 1024, 128, 128, 65536),
    })
    | sizes(_SHAPE, {  # Flan-T5 has these too
        "1.1-small": (8, 512, 6, 64, 1024), "1.1-base": (12, 768, 12, 64, 2048), "1.1-large": (24, 1024, 16, 64, 2816),
        "1.1-xl": (24, 2048, 32, 64, 5120), "1.1-xxl": (24, 4096, 64, 64, 10240),
    }, feed_forward_proj="gated-gelu", tie_word_embeddings=False),
    backbone={
        "tokens": SHARED_TOKENS,
        **_stack_weights("stack.", "encoder.", last=1),
        **_stack_weights("decoder.", "decoder.", last=2),
    },
    heads={**BART.heads, "language": {"output": "lm_head"}, "token": {"output": "classifier"}},
)  # fmt: skip
