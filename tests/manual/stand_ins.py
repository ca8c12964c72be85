"""Tiny models and files under the names in the manual's examples. A folder with a hub name stands for that model."""

import json
import random
import shutil
from pathlib import Path

import pandas as pd
from transformers import BertTokenizer

from tests.support import BAD, FILLER, GOOD, VOCABULARY, tiny_model, write_csv
from tests.tasks.language_models import twins

EXAMPLES = Path(__file__).parents[2] / "examples"
REVIEWS = pd.read_csv(EXAMPLES / "reviews.csv")[:40]
KOREAN = pd.read_csv(EXAMPLES / "reviews.ko.csv")[:40].set_axis(["내용", "담당부서"], axis=1)
TEXTS, LABELS = REVIEWS.review.tolist(), REVIEWS.sentiment.tolist()
WORDS = ["king", "woman", "man", "bank", *FILLER[:8], *GOOD[:3], *BAD[:3]]
SENTENCES = [" ".join(random.Random(row).sample(WORDS, 6)) + "." for row in range(60)]
LONG = {"max_position_embeddings": 512}
ENTAILMENT = {"id2label": dict(enumerate(["contradiction", "neutral", "entailment"]))}


def pooled_encoder(folder):
    twins(folder, "roberta", noise=0.02, **LONG)
    parts = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (kind, path) in enumerate(parts.items())
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    pooling = {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True}
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))


def korean_encoder(folder):
    letters = sorted(set((EXAMPLES / "reviews.ko.csv").read_text(encoding="utf-8")) - set(" \n"))
    tokens = dict.fromkeys([*VOCABULARY, *letters, *(f"##{letter}" for letter in letters)])
    tiny_model(folder, noise=0.02, vocab_size=len(tokens))
    BertTokenizer({token: at for at, token in enumerate(tokens)}, strip_accents=False).save_pretrained(folder)


def lines(rows):
    text = "".join(f"{row}\n" for row in rows)
    return lambda path: path.write_text(text, encoding="utf-8")


def table(**columns):
    return lambda path: write_csv(path, pd.DataFrame(columns).to_dict("records"))


def folder_of(maker):
    return lambda path: (path.mkdir(), maker(path / "part.txt"))


def tagged(line, *ends):
    """CoNLL, with `line` for each word."""
    return lines(
        row
        for sentence in SENTENCES[:30]
        for row in [*(line.format(at, word, ends[word == "king"]) for at, word in enumerate(sentence.split(), 1)), ""]
    )


WORD_PAIRS = lines(f"{word}\t{other}\t{at}" for at, (word, other) in enumerate(zip(WORDS, WORDS[::-1], strict=True)))
SENSES = [
    {"sentence1": f"bank {first}", "sentence2": f"bank {second}", "label": at % 2}
    | {"start1": 0, "end1": 4, "start2": 0, "end2": 4}
    for at, (first, second) in enumerate(zip(SENTENCES[:30], SENTENCES[30:], strict=True))
]
MAKERS = {
    ("intfloat/e5-small-v2", "sentence-transformers/all-MiniLM-L6-v2"): pooled_encoder,
    ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",): korean_encoder,
    ("google-bert/bert-base-cased",): lambda path: twins(path, "roberta", num_hidden_layers=6, **LONG),
    (
        *("google-bert/bert-base-uncased", "distilbert/distilbert-base-uncased"),
        *("distilbert/distilroberta-base", "FacebookAI/roberta-base", "my-model", "old"),
    ): lambda path: twins(path, "roberta", noise=0.02, **LONG),
    ("openai-community/gpt2", "openai-community/openai-gpt"): lambda path: twins(path, "gpt2", n_positions=1024),
    ("google/flan-t5-small", "google-t5/t5-small"): lambda path: twins(path, "t5"),
    ("facebook/bart-large-cnn",): lambda path: twins(path, "bart", **LONG),
    ("facebook/m2m100_418M",): lambda path: twins(path, "m2m_100", **LONG),
    ("facebook/bart-large-mnli",): lambda path: tiny_model(path, kind="BertForSequenceClassification", **ENTAILMENT),
    ("distilbert/distilbert-base-cased-distilled-squad",): lambda path: tiny_model(
        path, kind="BertForQuestionAnswering", **LONG
    ),
    ("glove.6B.100d.txt", "cc.ko.300.bin"): lines(
        " ".join([word, *map(str, random.Random(word).sample(range(-50, 50), 16))])
        for word in sorted({*WORDS, *" ".join(TEXTS).lower().split()})
    ),
    ("examples",): lambda path: shutil.copytree(EXAMPLES, path),
    ("reviews.csv", "train.csv", "labelled.csv"): table(review=TEXTS, sentiment=LABELS),
    ("sst2.csv",): table(sentence=TEXTS, label=[int(label == "positive") for label in LABELS]),
    ("test.csv",): lambda path: shutil.copy(EXAMPLES / "test.csv", path),
    ("news.csv", "new.csv", "unlabelled.csv"): table(text=SENTENCES),
    ("articles.csv",): table(body=SENTENCES[:3]),
    ("pairs.csv",): table(source=SENTENCES[:30], target=SENTENCES[30:]),
    ("sts-train.csv",): table(sentence1=SENTENCES[:30], sentence2=SENTENCES[30:], score=[at / 7 for at in range(30)]),
    ("jan.xlsx", "feb.xlsx"): lambda path: REVIEWS.to_excel(path, index=False, engine="openpyxl"),
    ("tickets.xlsx",): lambda path: REVIEWS.set_axis(["body", "team"], axis=1).to_excel(path, engine="openpyxl"),
    ("문의.xlsx", "평가용.xlsx"): lambda path: KOREAN.to_excel(path, index=False, engine="openpyxl"),
    ("dialogues.jsonl",): lines(json.dumps({"dialogue": each, "summary": each[:9]}) for each in SENTENCES),
    ("corpus.txt", "held-out.txt", "sentences.txt", "book.txt", "bank.txt", "train.en"): lines(SENTENCES),
    ("train.de", "train.ko"): lines(SENTENCES[::-1]),
    ("corpus", "contracts", "wiki"): folder_of(lines(SENTENCES)),
    ("names.conll", "wnut17train.conll"): tagged("{1}\t{2}", "O", "B-PER"),
    ("ud-english-ewt/en_ewt-ud-dev.conllu",): tagged("{0}\t{1}\t_\t{2}\t_\t_\t0\t_\t_\t_", "X", "NOUN"),
    ("wic/val.jsonl",): lines(map(json.dumps, SENSES)),
    ("wordsim353.tsv",): WORD_PAIRS,
    ("wordvec",): folder_of(WORD_PAIRS),
}
