"""Lines that start with their label: `1 a fine film`, `LOC:city Where is it ?`, `__label__spam Win now`."""

import re
from collections.abc import Sequence

from polyseme.data.labels import is_usual_label

LABEL_TEXT = "label text"
_PREFIX = "__label__"
_PREFIXED = re.compile(rf"(?<!\S){_PREFIX}(\S+)")


def is_fasttext(text: str) -> bool:
    return text.lstrip().startswith(_PREFIX)


def is_label_code(word: str) -> bool:
    return re.fullmatch(r"[A-Z]+:\w+", word) is not None


def starts_with_labels(rows: Sequence[Sequence[str]]) -> bool:
    """Sentences repeat their first words too, so only what no sentence starts with counts as a label."""
    words = [word for word, text in rows if text]
    distinct = set(words)
    recur = len(distinct) <= len(words) / 2 or distinct == {"0", "1"}
    codes = set(filter(is_label_code, distinct))
    if recur:
        codes |= {word for word in distinct if re.fullmatch(r"[+-]?\d{1,3}", word) or is_usual_label(word)}
    return sum(word in codes for word in words) > 0.9 * len(rows)


def split_label(line: str) -> list[str]:
    label, *text = line.split(maxsplit=1)
    return [label, "".join(text)]


def split_fasttext(line: str) -> list[str]:
    return [",".join(_PREFIXED.findall(line)), _PREFIXED.sub("", line).strip()]
