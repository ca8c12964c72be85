"""The models that are timed. Where none is published at a useful size, weights are random, which changes no timing."""

from pathlib import Path

from benchmarks import store

BERT, BERT_LARGE = "google-bert/bert-base-uncased", "google-bert/bert-large-uncased"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
FLAN, T5 = "google/flan-t5-small", "google-t5/t5-small"

_SMALL = {"depth": 6, "width": 512}
STAND_INS = {  # a family's size, what is changed in it, and whose tokenizer it gets
    "xlm": ("tiny", _SMALL, BERT),
    "electra": ("small", {}, BERT),
    "deberta": ("base", {"depth": 6}, BERT),
    "deberta-v2": ("tiny", _SMALL, BERT),
    "deberta-v3": ("xsmall", {}, BERT),
    "bigbird": ("base", {}, BERT),
    "ctrl": ("tiny", _SMALL, GPT2),
    "gpt3": ("small", {"depth": 6}, GPT2),
    "gpt-j": ("tiny", _SMALL, GPT2),
    "marian": ("base", {}, T5),
    "transformer": ("base", {}, T5),
    "m2m-100": ("tiny", _SMALL, T5),
}


def stand_in(family):
    return str(store.folder(f"random/{family}", _save_stand_in, family))


def small_classifier():
    """all-MiniLM-L6-v2 under a random head."""
    return str(store.folder("random/minilm-classifier", _save_classifier))


def is_random(model):
    return Path(model).is_relative_to(store.ROOT)


def _save_stand_in(folder, name):
    import transformers

    from polyseme.catalog import FAMILIES
    from polyseme.catalog.resizing import resized

    size, shape, lender = STAND_INS[name]
    family, tokenizer = FAMILIES[name], transformers.AutoTokenizer.from_pretrained(lender)
    tokens = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "pad")}
    tokens |= {"vocab_size": len(tokenizer), "decoder_start_token_id": tokenizer.eos_token_id}
    config = transformers.AutoConfig.for_model(**resized(family, family.config(size), shape) | tokens)
    kind = {BERT: "AutoModel", GPT2: "AutoModelForCausalLM", T5: "AutoModelForSeq2SeqLM"}[lender]
    transformers.set_seed(0)
    getattr(transformers, kind).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _save_classifier(folder):
    import transformers

    transformers.set_seed(0)
    transformers.AutoModelForSequenceClassification.from_pretrained(MINILM).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(MINILM).save_pretrained(folder)
