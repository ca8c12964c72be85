"""The families, each as data."""

from polyseme.catalog.bert import BERT
from polyseme.catalog.distilbert import DISTILBERT
from polyseme.catalog.family import Config, Family
from polyseme.catalog.roberta import ROBERTA, XLM_ROBERTA
from polyseme.catalog.t5 import T5
from polyseme.errors import ModelError

FAMILIES = (BERT, DISTILBERT, ROBERTA, XLM_ROBERTA, T5)


def family_of(config: Config) -> Family:
    model_type = config.get("model_type")
    for family in FAMILIES:
        if family.model_type == model_type:
            return family
    names = ", ".join(family.name for family in FAMILIES)
    raise ModelError(f"Polyseme does not implement models of type {model_type!r}. Choose a model of type {names}.")
