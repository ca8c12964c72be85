"""Real data for the benchmarks, read without Polyseme's help."""

import os
import sys
from pathlib import Path


def shared(name):
    if "POLYSEME_SHARED" not in os.environ:
        sys.exit("Set POLYSEME_SHARED to the folder that holds data/sst2 and the other sets.")
    return Path(os.environ["POLYSEME_SHARED"]) / "data" / name


def sst2(split):
    lines = shared(f"sst2/stsa.binary.{split}").read_text(encoding="utf-8").splitlines()
    return [line[2:] for line in lines], [int(line[0]) for line in lines]


def sentences(kind):
    """Texts of one shape: short English, long English, or short Korean."""
    if kind == "sst2":
        return sst2("test")[0][:400]
    if kind == "nsmc":
        lines = shared("nsmc/ratings_test_sample.txt").read_text(encoding="utf-8").split("\n")
        return [line.split("\t")[1] for line in lines[1:1501]]
    paragraphs = shared("enwiki/wiki_00").read_text(encoding="utf-8").splitlines()
    return [paragraph[:1600] for paragraph in paragraphs if len(paragraph) > 900][:80]
