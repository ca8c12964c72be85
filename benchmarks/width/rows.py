"""The table's rows. Each is sized for about half a second of Polyseme on two cores, and none uses SST-2."""

from functools import cache, partial

from benchmarks import checkpoints
from benchmarks.checkpoints import BERT, BERT_LARGE, DISTILGPT2, GPT2, MINILM, MULTILINGUAL, SENTIMENT, T5
from benchmarks.data import phrases
from benchmarks.job import Job, texts_of_length
from benchmarks.tasks import sets

MANY = 100_000
ENCODERS = {
    "bert": BERT,
    "distilbert": "distilbert/distilbert-base-uncased",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "albert": "albert/albert-base-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "modernbert": "answerdotai/ModernBERT-base",
} | dict.fromkeys(["xlm", "electra", "deberta", "deberta-v2", "deberta-v3", "bigbird"])
DECODERS = {"gpt1": "openai-community/openai-gpt", "gpt2": GPT2, "gpt-neo": "EleutherAI/gpt-neo-125m"}
DECODERS |= dict.fromkeys(["ctrl", "gpt3", "gpt-j"])
TWO_STACKS = {"t5": T5, "bart": "facebook/bart-large-cnn"} | dict.fromkeys(["marian", "transformer", "m2m-100"])


@cache
def _read(source):
    return source("test")


def _texts(source, count, *keys):
    """Strings, or pairs where two keys are given."""
    rows = _read(source)[:count]
    return [tuple(row[key] for key in keys) if keys[1:] else row[keys[0] if keys else "text"] for row in rows]


def _comments(count):
    return _texts(sets.goemotions, count)


def _articles(count):
    return [" ".join(tokens) for tokens in _texts(sets.wikigold, count, "tokens")]


def _masked(count):
    rows = _texts(sets.wikigold, count, "tokens")
    return [" ".join([*row[: len(row) // 2], "[MASK]", *row[len(row) // 2 + 1 :]]) for row in rows]


def _translations(count):
    return _texts(sets.multi30k, count, "source", "target")


def _skewed():
    return Job("embed", MINILM, [*_texts(sets.trec, 240), *texts_of_length(MINILM, 500, 8)])


def _evaluation(count):
    rows = [row for row in _read(sets.goemotions) if row["labels"] in (["joy"], ["anger"])][:count]
    labels = {row["text"]: "POSITIVE" if row["labels"] == ["joy"] else "NEGATIVE" for row in rows}
    return Job("evaluate", SENTIMENT, list(labels), labels=labels)


def _family(name, model):
    model = model or checkpoints.stand_in(name)
    if name in TWO_STACKS:
        return Job("logprob", model, _translations(16 if name == "bart" else 48))
    if name == "bigbird":  # shorter texts take its full attention
        return Job("embed", model, texts_of_length(model, 1024, 1))
    return Job("embed" if name in ENCODERS else "logprob", model, _articles(48 if name in ENCODERS else 32))


def _small(verb, count):
    return Job(verb, MINILM if verb == "embed" else checkpoints.small_classifier(), phrases(count))


def _zero_shot():
    return Job("zero-shot", "facebook/bart-large-mnli", _texts(sets.trec, 12), classes=("science", "history", "sport"))


IN_PYTHON = {
    **{f"{verb}-{count}": partial(_small, verb, count) for verb in ("predict", "embed") for count in (1, 100)},
    f"embed-{MANY}": partial(_small, "embed", MANY),
    "8-tokens": lambda: Job("embed", MINILM, texts_of_length(MINILM, 8, 800)),
    "512-tokens": lambda: Job("embed", MINILM, texts_of_length(MINILM, 512, 12)),
    "skewed": _skewed,
    "korean": lambda: Job("embed", MULTILINGUAL, _texts(sets.unsmile, 160)),
    "22M": lambda: Job("embed", MINILM, _comments(400)),
    "340M": lambda: Job("embed", BERT_LARGE, _comments(32)),
    "classify": lambda: Job("predict", SENTIMENT, _comments(160)),
    "pairs": lambda: Job(
        "rank", "cross-encoder/ms-marco-MiniLM-L6-v2", _texts(sets.rte, 100, "sentence1", "sentence2")
    ),
    "tag": lambda: Job("tag", "dslim/bert-base-NER", _articles(48)),
    "answer": lambda: Job(
        "answer",
        "distilbert/distilbert-base-cased-distilled-squad",
        _texts(sets.squad_sentences, 48, "question", "context"),
    ),
    "fill-mask": lambda: Job("fill", BERT, _masked(48)),
    "zero-shot": _zero_shot,
    "logprob": lambda: Job("logprob", DISTILGPT2, texts_of_length(DISTILGPT2, 128, 12)),
    "generate": lambda: Job("generate", DISTILGPT2, _comments(8), new_tokens=20),
    "seq2seq": lambda: Job("generate", T5, _texts(sets.multi30k, 16, "source"), new_tokens=16),
    "evaluate": partial(_evaluation, 100),
    **{name: partial(_family, name, model) for name, model in (ENCODERS | DECODERS | TWO_STACKS).items()},
}
COMMANDS = {
    **{f"cli-predict-{count}": partial(_small, "predict", count) for count in (1, 100, MANY)},
    **{f"cli-embed-{count}": partial(_small, "embed", count) for count in (1, 100, MANY)},
    "cli-evaluate-100": partial(_evaluation, 100),
    "cli-generate-1": lambda: Job("generate", DISTILGPT2, _comments(1)),
    "cli-logprob-100": lambda: Job("logprob", DISTILGPT2, _comments(100)),
}
GROUPS = {"python": [*IN_PYTHON], "cli": [*COMMANDS], "families": [*ENCODERS, *DECODERS, *TWO_STACKS]}
