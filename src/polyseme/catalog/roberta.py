"""RoBERTa (Liu et al. 2019) and XLM-R (Conneau et al. 2020): BERT, with positions that start past the pad id."""

from dataclasses import replace

from polyseme.catalog.bert import BERT
from polyseme.catalog.family import Config
from polyseme.spec import LearnedPositions, Spec


def describe(config: Config) -> Spec:
    bert = BERT.describe(config)
    assert bert.sequence_head
    positions = LearnedPositions(config["max_position_embeddings"], offset=config["pad_token_id"] + 1)
    return Spec(
        replace(bert.backbone, stack=replace(bert.backbone.stack, positions=positions)),
        replace(bert.language_head, activation="gelu"),
        replace(bert.sequence_head, input_dropout=bert.sequence_head.dropout),
    )


ROBERTA = replace(
    BERT,
    name="roberta",
    model_type="roberta",
    class_stem="Roberta",
    prefix="roberta.",
    defaults={**BERT.defaults, "vocab_size": 50265, "pad_token_id": 1},
    describe=describe,
    heads={
        "sequence": {"dense": "classifier.dense", "output": "classifier.out_proj"},
        "language": {
            "dense": "lm_head.dense",
            "norm": "lm_head.layer_norm",
            "projection": "lm_head.decoder.weight",
            "bias": "lm_head.bias",
        },
    },
)

XLM_ROBERTA = replace(
    ROBERTA,
    name="xlm-roberta",
    model_type="xlm-roberta",
    class_stem="XLMRoberta",
    defaults={**ROBERTA.defaults, "vocab_size": 30522},
)
