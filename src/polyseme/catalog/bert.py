"""BERT (Devlin et al. 2019): a post-norm encoder with learned positions and segments."""

from polyseme.catalog.family import Config, Family, Joined, activation_named
from polyseme.spec import (
    AttentionSpec,
    EmbeddingSpec,
    FeedForwardSpec,
    LanguageHeadSpec,
    LearnedPositions,
    NormSpec,
    SequenceHeadSpec,
    Spec,
    StackSpec,
    TransformerSpec,
)


def describe(config: Config) -> Spec:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    dropout, head_dropout = config["hidden_dropout_prob"], config["classifier_dropout"]
    activation = activation_named(config["hidden_act"])
    stack = StackSpec(
        layers=config["num_hidden_layers"],
        width=width,
        embedding=EmbeddingSpec(segments=config["type_vocab_size"], dropout=dropout),
        positions=LearnedPositions(config["max_position_embeddings"]),
        attention=AttentionSpec(
            heads,
            head_width=width // heads,
            scale=(width // heads) ** -0.5,
            dropout=config["attention_probs_dropout_prob"],
            output_dropout=dropout,
        ),
        feed_forward=FeedForwardSpec(config["intermediate_size"], activation, output_dropout=dropout),
        norm=NormSpec(config["layer_norm_eps"]),
    )
    return Spec(
        TransformerSpec(config["vocab_size"], stack),
        LanguageHeadSpec(activation, tied=config["tie_word_embeddings"]),
        SequenceHeadSpec("tanh", dropout if head_dropout is None else head_dropout),
    )


BERT = Family(
    name="bert",
    model_type="bert",
    class_stem="Bert",
    prefix="bert.",
    defaults={
        "vocab_size": 30522,
        "hidden_size": 768,
        "num_hidden_layers": 12,
        "num_attention_heads": 12,
        "intermediate_size": 3072,
        "hidden_act": "gelu",
        "hidden_dropout_prob": 0.1,
        "attention_probs_dropout_prob": 0.1,
        "classifier_dropout": None,
        "max_position_embeddings": 512,
        "type_vocab_size": 2,
        "layer_norm_eps": 1e-12,
        "tie_word_embeddings": True,
    },
    fixed={"position_embedding_type": "absolute", "is_decoder": False, "add_cross_attention": False},
    describe=describe,
    backbone={
        "tokens": "embeddings.word_embeddings.weight",
        "stack.embedding.positions": "embeddings.position_embeddings.weight",
        "stack.embedding.segments": "embeddings.token_type_embeddings.weight",
        "stack.embedding.norm": "embeddings.LayerNorm",
        "stack.blocks.{i}.attention.query": "encoder.layer.{i}.attention.self.query",
        "stack.blocks.{i}.attention.key_value": Joined(
            ["encoder.layer.{i}.attention.self.key", "encoder.layer.{i}.attention.self.value"]
        ),
        "stack.blocks.{i}.attention.output": "encoder.layer.{i}.attention.output.dense",
        "stack.blocks.{i}.attention.norm": "encoder.layer.{i}.attention.output.LayerNorm",
        "stack.blocks.{i}.feed_forward.up": "encoder.layer.{i}.intermediate.dense",
        "stack.blocks.{i}.feed_forward.down": "encoder.layer.{i}.output.dense",
        "stack.blocks.{i}.feed_forward.norm": "encoder.layer.{i}.output.LayerNorm",
    },
    heads={
        "sequence": {"dense": "{base}pooler.dense", "output": "classifier"},
        "language": {
            "dense": "cls.predictions.transform.dense",
            "norm": "cls.predictions.transform.LayerNorm",
            "projection": "cls.predictions.decoder.weight",
            "bias": "cls.predictions.bias",
        },
    },
)
