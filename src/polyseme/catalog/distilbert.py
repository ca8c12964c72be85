"""DistilBERT (Sanh et al. 2019): BERT under other names, with no segments and no dropout after attention."""

from dataclasses import replace

from polyseme.catalog.bert import BERT
from polyseme.catalog.family import Config, Family, Joined
from polyseme.spec import SequenceHeadSpec, Spec

_BERT_FIELDS = {
    "vocab_size": "vocab_size",
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "max_position_embeddings": "max_position_embeddings",
    "tie_word_embeddings": "tie_word_embeddings",
}


def describe(config: Config) -> Spec:
    renamed = {berts: config[own] for own, berts in _BERT_FIELDS.items()}
    bert = BERT.spec({**renamed, "type_vocab_size": 0})
    attention = replace(bert.backbone.stack.attention, output_dropout=0.0)
    return Spec(
        replace(bert.backbone, stack=replace(bert.backbone.stack, attention=attention)),
        bert.language_head,
        SequenceHeadSpec("relu", config["seq_classif_dropout"]),
    )


DISTILBERT = Family(
    name="distilbert",
    model_type="distilbert",
    class_stem="DistilBert",
    prefix="distilbert.",
    defaults={own: BERT.defaults[berts] for own, berts in _BERT_FIELDS.items()}
    | {"n_layers": 6, "seq_classif_dropout": 0.2},
    describe=describe,
    backbone={
        "tokens": "embeddings.word_embeddings.weight",
        "stack.embedding.positions": "embeddings.position_embeddings.weight",
        "stack.embedding.norm": "embeddings.LayerNorm",
        "stack.blocks.{i}.attention.query": "transformer.layer.{i}.attention.q_lin",
        "stack.blocks.{i}.attention.key_value": Joined(
            ["transformer.layer.{i}.attention.k_lin", "transformer.layer.{i}.attention.v_lin"]
        ),
        "stack.blocks.{i}.attention.output": "transformer.layer.{i}.attention.out_lin",
        "stack.blocks.{i}.attention.norm": "transformer.layer.{i}.sa_layer_norm",
        "stack.blocks.{i}.feed_forward.up": "transformer.layer.{i}.ffn.lin1",
        "stack.blocks.{i}.feed_forward.down": "transformer.layer.{i}.ffn.lin2",
        "stack.blocks.{i}.feed_forward.norm": "transformer.layer.{i}.output_layer_norm",
    },
    heads={
        "sequence": {"dense": "pre_classifier", "output": "classifier"},
        "language": {
            "dense": "vocab_transform",
            "norm": "vocab_layer_norm",
            "projection": "vocab_projector.weight",
            "bias": "vocab_projector.bias",
        },
    },
)
