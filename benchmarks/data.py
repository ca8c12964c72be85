"""Real data for the benchmarks, read without Polyseme's help."""

import csv
import os
import sys
from pathlib import Path


def shared(name):
    if "POLYSEME_SHARED" not in os.environ:
        sys.exit("Set POLYSEME_SHARED to the folder that holds data/sst2 and the other sets.")
    return Path(os.environ["POLYSEME_SHARED"]) / "data" / name


def sst2(split):
    lines = _lines(f"sst2/stsa.binary.{split}")
    return [line[2:] for line in lines], [int(line[0]) for line in lines]


def labelled(name, part):
    """The "train" or "test" rows of a set, as dicts."""
    if name == "sst2":
        pairs = zip(*sst2(part), strict=True)
    elif name == "trec":
        pairs = (line.split(" ", 1)[::-1] for line in _lines(f"trec/TREC.{part}", "latin-1"))
    elif name == "nsmc":
        pairs = (line.split("\t")[1:] for line in _lines(f"nsmc/ratings_{part}_sample.txt")[1:])
    elif name == "unsmile":  # the rows with exactly one of its ten labels
        file = f"unsmile/unsmile_{'valid' if part == 'test' else part}_v1.0.tsv"
        header, *rows = csv.reader(_lines(file), delimiter="\t")
        pairs = ((row[0], header[row.index("1", 1)]) for row in rows if row[1:11].count("1") == 1)
    else:
        rows = (line.split("\t") for line in _lines(f"snli/{'dev' if part == 'train' else part}.txt"))
        return [dict(zip(("premise", "hypothesis", "label"), row, strict=True)) for row in rows]
    return [{"text": text, "label": str(label)} for text, label in pairs]


def _lines(name, encoding="utf-8"):
    return shared(name).read_text(encoding=encoding).rstrip("\n").split("\n")


def sentences(kind):
    """Texts of one shape: short English, long English, or short Korean."""
    if kind == "sst2":
        return sst2("test")[0][:400]
    if kind == "nsmc":
        return [row["text"] for row in labelled("nsmc", "test")[:600]]
    paragraphs = _lines("enwiki/wiki_00")
    return [paragraph[:1600] for paragraph in paragraphs if len(paragraph) > 900][:80]
