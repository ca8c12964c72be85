"""Real data for the benchmarks, read without Polyseme's help."""

import csv
import os
import sys
from functools import cache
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


def sentences(kind, count=None):
    """Texts of one shape: short English, long English, or short Korean. By default, a few seconds' work."""
    if kind == "sst2":
        return (sst2("test")[0] + sst2("train")[0])[: count or 400]
    if kind == "nsmc":
        return [row["text"] for part in ("test", "train") for row in labelled("nsmc", part)][: count or 600]
    return [paragraph[:1600] for paragraph in _paragraphs() if len(paragraph) > 900][: count or 80]


@cache
def wikipedia():
    """Its running words."""
    return [word for paragraph in _paragraphs() if len(paragraph) > 100 for word in paragraph.split()]


def phrases(count):
    """Six words each, about ten tokens, and as many as 100,000."""
    words = wikipedia()
    return [" ".join(words[first : first + 6]) for first in range(0, 6 * count, 6)]


def _paragraphs():
    files = sorted(shared("enwiki").iterdir())
    return [line for file in files for line in _lines(f"enwiki/{file.name}") if not line.startswith("<")]
