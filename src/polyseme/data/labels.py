"""When two labels are the same one, and the order in which labels are listed."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?")
_USUAL_LABEL = re.compile(r"pos(?:itive)?|neg(?:ative)?|neutral|spam|ham|긍정|부정|중립", re.IGNORECASE)


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(text: str) -> str:
    # Korean keyboards also type full-width letters and digits.
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def has_fraction(number: str) -> bool:
    return re.search(r"[.,]\d*[1-9]", number) is not None


def is_usual_label(text: str) -> bool:
    return _USUAL_LABEL.fullmatch(tidy(text)) is not None


def label_key(label: str) -> str:
    # pandas writes 1 as 1.0 in any column that has a blank.
    return re.sub(r"^(-?\d+)\.0+$", r"\1", fold(label))


def label_order(labels: Iterable[str]) -> list[str]:
    return sorted(set(labels), key=_natural)


def respelled(labels: Sequence[str]) -> list[str]:
    """Each label in its most frequent spelling."""
    counts = Counter(map(tidy, labels))
    usual: dict[str, str] = {}
    for spelling, _ in counts.most_common():
        usual.setdefault(label_key(spelling), spelling)
    chosen = {label: usual[label_key(label)] for label in set(labels)}
    return [chosen[label] for label in labels]


def stray_stops(labels: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """From each label such as `positive.` to the same without its full stop.

    That is where only the bare one is `known`, or if none are, where it is far more usual.
    """
    counts = Counter(labels)
    settled = {label_key(label): label for label in known}
    usual = settled or {label_key(label): label for label in counts}
    stopped = (label for label in counts if label.endswith(".") and label_key(label) not in settled)
    bare = {label: usual.get(label_key(label[:-1])) for label in stopped}
    return {label: other for label, other in bare.items() if other and (settled or counts[other] >= 4 * counts[label])}


def _natural(label: str) -> tuple[float, list[str | float], str]:
    value = float(label.replace(",", ".")) if is_number(label) else math.inf
    parts = re.split(r"(\d+)", fold(label))
    return value, [float(part) if place % 2 else part for place, part in enumerate(parts)], label
