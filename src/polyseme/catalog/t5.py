"""T5 (Raffel et al. 2020): a pre-norm encoder-decoder with RMS norms, no biases and bucketed relative positions."""

from dataclasses import replace

from polyseme.catalog.family import AnyOf, Config, Family, Joined, WeightTable, activation_named
from polyseme.spec import (
    AttentionSpec,
    BucketedPositions,
    EmbeddingSpec,
    FeedForwardSpec,
    LanguageHeadSpec,
    NormSpec,
    Spec,
    StackSpec,
    TransformerSpec,
)


def describe(config: Config) -> Spec:
    width, dropout, kind = config["d_model"], config["dropout_rate"], config["feed_forward_proj"]
    activation = activation_named("gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-"))
    dropouts = {"dropout": dropout, "output_dropout": dropout}
    encoder = StackSpec(
        layers=config["num_layers"],
        width=width,
        embedding=EmbeddingSpec(normed=False, dropout=dropout),
        positions=BucketedPositions(
            config["relative_attention_num_buckets"], config["relative_attention_max_distance"]
        ),
        attention=AttentionSpec(config["num_heads"], config["d_kv"], scale=1.0, biased=False, **dropouts),
        feed_forward=FeedForwardSpec(config["d_ff"], activation, kind.startswith("gated-"), biased=False, **dropouts),
        norm=NormSpec(config["layer_norm_epsilon"], "rms", first=True),
        final_dropout=dropout,
    )
    decoder = replace(encoder, layers=config["num_decoder_layers"] or encoder.layers, causal=True, cross_attends=True)
    tied = config["tie_word_embeddings"]
    scale = width**-0.5 if config.get("scale_decoder_outputs", tied) else 1.0
    return Spec(
        TransformerSpec(config["vocab_size"], encoder, decoder), LanguageHeadSpec(biased=False, tied=tied, scale=scale)
    )


def _stack_weights(ours: str, stored: str, attentions: dict[str, str]) -> WeightTable:
    block, layer = ours + ".blocks.{i}", stored + ".block.{i}.layer"
    table: dict[str, str | Joined] = {
        f"{ours}.bias.table": f"{stored}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        f"{ours}.norm": f"{stored}.final_layer_norm",
    }
    for index, (name, kind) in enumerate(attentions.items()):
        table[f"{block}.{name}.query"] = f"{layer}.{index}.{kind}.q"
        table[f"{block}.{name}.key_value"] = Joined([f"{layer}.{index}.{kind}.k", f"{layer}.{index}.{kind}.v"])
        table[f"{block}.{name}.output"] = f"{layer}.{index}.{kind}.o"
        table[f"{block}.{name}.norm"] = f"{layer}.{index}.layer_norm"
    last = f"{layer}.{len(attentions)}"
    return table | {
        f"{block}.feed_forward.up": f"{last}.DenseReluDense.wi",
        f"{block}.feed_forward.gated_up": Joined([f"{last}.DenseReluDense.wi_0", f"{last}.DenseReluDense.wi_1"]),
        f"{block}.feed_forward.down": f"{last}.DenseReluDense.wo",
        f"{block}.feed_forward.norm": f"{last}.layer_norm",
    }


T5 = Family(
    name="t5",
    model_type="t5",
    class_stem="T5",
    prefix="",
    defaults={
        "vocab_size": 32128,
        "d_model": 512,
        "d_kv": 64,
        "d_ff": 2048,
        "num_layers": 6,
        "num_decoder_layers": None,
        "num_heads": 8,
        "relative_attention_num_buckets": 32,
        "relative_attention_max_distance": 128,
        "dropout_rate": 0.1,
        "layer_norm_epsilon": 1e-6,
        "feed_forward_proj": "relu",
        "tie_word_embeddings": True,
    },
    describe=describe,
    backbone={
        "tokens": AnyOf(["shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]),
        **_stack_weights("stack", "encoder", {"attention": "SelfAttention"}),
        **_stack_weights("decoder", "decoder", {"attention": "SelfAttention", "cross_attention": "EncDecAttention"}),
    },
    heads={"language": {"projection": "lm_head.weight"}},
)
