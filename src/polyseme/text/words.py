"""Words in running text, split as a training file split them."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from functools import cache

import numpy as np

from polyseme.packing import Ints
from polyseme.text.script import UNSPACED
from polyseme.text.sentences import ABBREVIATIONS

# What some files keep as one word and others take apart, in the order in which they are tried.
# A first part is bounded, or each place in a long run of underscores would be searched to the run's end.
_JOINED = {
    "addresses": r"(?:https?://|www\.)\S*[\w/]|\w[\w.+-]{0,63}@[\w-]+(?:\.[\w-]+)+",
    "handles": r"[@#]\w+",
    "initials": r"(?:[^\W\d_]\.){2,}",
    "numbers": r"\d+(?:[.,:/]\d+)+",
    "hyphens": r"\w{1,64}+(?:-\w+)+",
    "apostrophes": r"(?!(?i:n['’]t)\b)\w{1,64}+(?:['’]\w+)+",
    "clitics": r"(?i:n['’]t|(?<!\W)['’](?:s|m|d|re|ve|ll))\b",
    "repeats": r"[.!?]{2,}|-{2,}",
}
_BEFORE_CLITIC = r"\w{1,64}(?=(?i:n['’]t)\b)"
_SAMPLE_WORDS = 30_000
_USUALLY_JOINED = tuple(kind for kind in _JOINED if kind != "apostrophes")
_ONE_WORD = re.compile(rf"(?:{ABBREVIATIONS}|[A-Z])\.|['’][a-z]{{1,2}}|[\W_]+")
_ENDS_APART = re.compile(r"""\s[.!?](?:\s+["'”’)\]]+)*\s*\Z""")


def learn_joined(sentences: Iterable[Sequence[str]]) -> list[str]:
    """The kinds of compound that these sentences hold whole more often than in two or three parts."""
    words: list[str] = []
    for sentence in sentences:
        words += sentence
        if len(words) > _SAMPLE_WORDS:
            break
    marked = [at for at, word in enumerate(words) if not word.isalnum()]
    places = [slice(start, end) for at in marked for start, end in ((at - 1, at + 1), (at, at + 2), (at - 1, at + 2))]
    runs = [(run, "".join(words[run])) for run in places]
    return [kind for kind, pattern in _JOINED.items() if _is_kept_whole(re.compile(pattern), words, runs)]


def find_words(text: str, joined: Sequence[str] = ()) -> Ints:
    """(words, 2) starts and ends. Each punctuation mark is a word, except within the `joined` kinds of compound."""
    return np.array([word.span() for word in _finder(tuple(joined)).finditer(text)], dtype=np.int64).reshape(-1, 2)


def plain_words(text: str, known: Container[str] = ()) -> list[str]:
    """As the Penn Treebank splits English, except that what is `known` between two spaces stays whole.

    A text whose last stop stands apart has been split already, and only its spaces count.
    """
    if _ENDS_APART.search(text, max(0, len(text) - 20)):
        return text.split()
    words, finder = [], _finder(_USUALLY_JOINED)
    for chunk in text.split():
        if chunk.isalnum() or chunk in known or _ONE_WORD.fullmatch(chunk):
            words.append(chunk)
        else:
            words += finder.findall(chunk)
    return words


def whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    """Widened so that it cuts no word. Korean stays as it is, since a word there ends in particles."""

    def is_within_word(border: int) -> bool:
        around = text[border - 1 : border + 1]
        return 0 < border < len(text) and bool(_letters().fullmatch(around)) and not UNSPACED.search(around)

    while is_within_word(start):
        start -= 1
    while is_within_word(end):
        end += 1
    return start, end


def _is_kept_whole(pattern: re.Pattern[str], words: list[str], runs: list[tuple[slice, str]]) -> bool:
    """`runs` are the places and spellings of words that might be one compound."""
    matching = set(filter(pattern.fullmatch, set(words)))
    whole = [word in matching for word in words]
    apart = {run.stop for run, spelled in runs if pattern.fullmatch(spelled) and not any(whole[run])}
    return sum(whole) > len(apart)


@cache
def marks() -> str:
    """Accents, vowel signs and emoji selectors, which `\\w` leaves out."""
    return "".join(mark for mark in map(chr, range(0x300, 0x10000)) if unicodedata.category(mark)[0] == "M")


@cache
def _letters() -> re.Pattern[str]:
    return re.compile(rf"(?:[^\W_]|[{marks()}])++")


@cache
def _finder(joined: tuple[str, ...]) -> re.Pattern[str]:
    letter = rf"[\w{marks()}]"
    patterns = (pattern for kind, pattern in _JOINED.items() if kind in joined)
    compounds = [pattern.replace(r"\w+", f"{letter}+").replace(r"\w{", f"{letter}{{") for pattern in patterns]
    stems = [_BEFORE_CLITIC] * ("clitics" in joined)
    return re.compile("|".join([*compounds, *stems, _letters().pattern, rf"\S[{marks()}]*"]))
