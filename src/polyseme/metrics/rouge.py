"""ROUGE F1 as the rouge-score package computes it without stemming, but over the words of any script."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from polyseme.metrics.assessment import overlap_f1, ratio
from polyseme.text.words import marks

NAMES = ("rouge1", "rouge2", "rougeL")
# Chinese and Japanese put no spaces between words, so each of their characters is one.
_UNSPACED = r"\u3040-\u30ff\u4e00-\u9fff"


def rouge(written: str, references: Sequence[str]) -> list[float]:
    """Each of `NAMES`, against the reference that is best for it."""
    given, *accepted = (_word().findall(text.lower()) for text in (written, *references))
    return [
        max(overlap_f1(given, words) for words in accepted),
        max(overlap_f1(list(pairwise(given)), list(pairwise(words))) for words in accepted),
        max(ratio(2 * _longest_common(given, words), len(given) + len(words)) for words in accepted),
    ]


@cache
def _word() -> re.Pattern[str]:
    letter = rf"[^\W_{_UNSPACED}]"
    return re.compile(rf"[{_UNSPACED}]|{letter}(?:{letter}|[{marks()}])*+")


def _longest_common(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of the longest common subsequence. A row of the usual table is one integer, a bit for each step."""
    places: defaultdict[str, int] = defaultdict(int)
    for place, word in enumerate(first):
        places[word] |= 1 << place
    level = everywhere = (1 << len(first)) - 1
    for word in second:
        matched = level & places[word]
        level = ((level + matched) | (level - matched)) & everywhere
    return len(first) - level.bit_count()
