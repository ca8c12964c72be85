"""Which writing system the data uses."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

LATIN = "LATIN"
SAMPLE_TEXTS = 1000
SAMPLE_CHARACTERS = 500  # of each
# Hangul, whole and decomposed, Thai, kana and Han: what lies between two spaces is more than one word.
UNSPACED = re.compile("[\u0e00-\u0e7f\u1100-\u11ff\u3040-\u30ff\u3130-\u318f\u3400-\u9fff\uac00-\ud7ff]")


def clean(text: str) -> str:
    """Composed (macOS decomposes Hangul), and with U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unicodedata.normalize("NFC", text)


def spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    """Evenly over the data, which may be sorted by language."""
    count = min(len(items), most)
    return [items[index * len(items) // count] for index in range(count)]


def sample(texts: Sequence[str | tuple[str, ...]]) -> list[str]:
    """The beginnings of some texts."""
    chosen = spread(texts, SAMPLE_TEXTS)
    return [clean(side[:SAMPLE_CHARACTERS]) for text in chosen for side in ((text,) if isinstance(text, str) else text)]


def non_latin_share(texts: Sequence[str | tuple[str, ...]]) -> float:
    """The share of letters outside the Latin script; 0 where there are no letters."""
    scripts = scripts_of("".join(sample(texts)))
    return (scripts.total() - scripts[LATIN]) / max(scripts.total(), 1)


def scripts_of(text: str) -> Counter[str]:
    """Its letters, counted by the first word of their names in Unicode."""
    scripts = Counter[str]()
    for letter, count in Counter(filter(str.isalpha, text)).items():
        plain = unicodedata.normalize("NFKD", letter)[0]  # full-width, bold and raised letters are Latin too
        scripts[unicodedata.name(plain, "").partition(" ")[0]] += count
    return scripts
