"""Each set's "train" or "test" rows as dicts, read without Polyseme's help."""

import csv
import gzip
import json
import re
from itertools import pairwise

from benchmarks.data import labelled, shared


def sst2(part):
    return labelled("sst2", part)


def nsmc(part):
    return labelled("nsmc", part)


def trec(part):
    return labelled("trec", part)


def rte(part):
    rows = (line.split("\t") for line in _lines(f"rte/{'dev' if part == 'test' else part}.tsv")[1:])
    return [{"sentence1": first, "sentence2": second, "label": label} for _, first, second, label in rows]


def wnut17(part):
    text = _text("wnut17/emerging.test.annotated" if part == "test" else "wnut17/wnut17train.conll")
    return _tagged(text.replace("\n\t\n", "\n\n"), "\t")


def goemotions(part):
    names = _lines("goemotions/labels.txt")
    rows = csv.reader(_lines(f"goemotions/{'dev' if part == 'test' else part}.tsv"), delimiter="\t")
    return [{"text": text, "labels": [names[int(each)] for each in ids.split(",")]} for text, ids, _ in rows]


def unsmile(part):
    file = f"unsmile/unsmile_{'valid' if part == 'test' else part}_v1.0.tsv"
    header, *rows = csv.reader(_lines(file), delimiter="\t")
    return [{"text": row[0], "labels": [header[at] for at in range(1, 11) if row[at] == "1"]} for row in rows]


def stsb(part):
    return _scored_pairs(_lines(f"stsb/sts-{part}.csv"))


def korsts(part):
    return _scored_pairs(_lines(f"korsts/sts-{part}.tsv")[1:])


def wikigold(part):
    """Split by article, with B- at the start of every entity."""
    articles = _text("wikigold/wikigold.conll.txt").split("-DOCSTART- O")
    rows = _tagged("".join(_split(articles, part)), " ")
    for row in rows:
        pairs = pairwise(["O", *row["tags"]])
        row["tags"] = [tag if tag in ("O", before) else "B" + tag[1:] for before, tag in pairs]
    return rows


def klue_ner(part):
    text = re.sub(r"(?m)^## .*\n", "", _text("klue-ner/klue-ner-v1.1_dev.tsv"))
    return _split(_tagged(text, "\t"), part)


def squad_sentences(part):
    return _questions("squad2/dev-v2.0-half.json", part)


def korquad_sentences(part):
    return _questions("korquad/KorQuAD_v1.0_dev.json", part)


def codah(part):
    rows = (line.split("\t") for line in _lines("codah/full_data.tsv"))
    return _split([{"context": row[1], "choices": row[2:6], "label": int(row[6])} for row in rows], part)


def multi30k(part):
    """Both contenders get the prefix that T5 was trained with."""
    name = "test_2016_flickr" if part == "test" else part
    files = (shared(f"multi30k/{name}.{language}.gz") for language in ("en", "de"))
    pairs = zip(*(gzip.decompress(file.read_bytes()).decode().strip().split("\n") for file in files), strict=True)
    return [{"source": f"translate English to German: {source}", "target": target} for source, target in pairs]


def dialogsum(part):
    file, summary = ("test", "summary1") if part == "test" else ("dev", "summary")
    rows = map(json.loads, _lines(f"dialogsum/dialogsum.{file}.jsonl"))
    return [{"prompt": row["dialogue"], "completion": row[summary]} for row in rows]


def joined(tokens):
    """Words joined by spaces, or characters by nothing, and each token's start and end in that text."""
    gap = "" if all(len(token) == 1 for token in tokens) else " "
    start, places = 0, []
    for token in tokens:
        places.append((start, start + len(token)))
        start += len(token) + len(gap)
    return gap.join(tokens), places


def _scored_pairs(lines):
    rows = (line.split("\t") for line in lines)
    return [{"sentence1": row[5], "sentence2": row[6], "score": float(row[4])} for row in rows]


def _tagged(text, separator):
    blocks = ([line.rsplit(separator, 1) for line in block.split("\n") if line] for block in text.split("\n\n"))
    return [{"tokens": [token for token, _ in block], "tags": [tag for _, tag in block]} for block in blocks if block]


def _questions(name, part):
    """Answerable questions, split by article, each with only the sentence that holds its first answer."""
    articles = _split(json.loads(_text(name))["data"], part)
    paragraphs = (paragraph for article in articles for paragraph in article["paragraphs"])
    return [_in_sentence(qa, each["context"]) for each in paragraphs for qa in each["qas"] if qa["answers"]]


def _in_sentence(qa, context):
    places = [(each["answer_start"], each["answer_start"] + len(each["text"])) for each in qa["answers"]]
    breaks = [0, *(match.end() for match in re.finditer(r"[.?!]\s+(?![a-z])", context)), len(context)]
    first, last = max(at for at in breaks if at <= places[0][0]), min(at for at in breaks if at >= places[0][1])
    kept = [(start, end) for start, end in places if first <= start and end <= last]
    answers = {"text": [context[start:end] for start, end in kept], "answer_start": [at - first for at, _ in kept]}
    return {"question": qa["question"], "context": context[first:last].rstrip(), "answers": answers}


def _split(items, part):
    """For a set that comes in one piece: two items in every five are for testing."""
    return [item for at, item in enumerate(items) if (at % 5 >= 3) == (part == "test")]


def _text(name):
    return shared(name).read_text(encoding="utf-8")


def _lines(name):
    return _text(name).rstrip("\n").split("\n")
