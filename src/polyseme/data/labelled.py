"""Lines that start with their label: `1 a fine film`, `LOC:city Where is it ?`, `__label__spam Win now`."""

import re
from collections.abc import Sequence

from polyseme.data.labels import is_usual_label
from polyseme.data.table import Row

_PREFIX = "__label__"
_PREFIXED = re.compile(rf"(?<!\S){_PREFIX}(\S+)")


def is_fasttext(text: str) -> bool:
    return text.lstrip().startswith(_PREFIX)


def starts_with_labels(lines: Sequence[Row]) -> bool:
    """Sentences repeat their first words too, so only what no sentence starts with counts as a label."""
    words = [parts[0] for row in lines if len(parts := row.cells[0].split(maxsplit=1)) == 2]
    distinct = set(words)
    recur = len(distinct) <= len(words) / 2 or distinct == {"0", "1"}
    codes = {word for word in distinct if re.fullmatch(r"[A-Z]+:\w+", word)}
    if recur:
        codes |= {word for word in distinct if re.fullmatch(r"[+-]?\d{1,3}", word) or is_usual_label(word)}
    return sum(word in codes for word in words) > 0.9 * sum(1 for row in lines if row.cells[0].strip())


def split_label(line: str) -> list[str]:
    label, *text = line.split(maxsplit=1)
    return [label, "".join(text)]


def split_fasttext(line: str) -> list[str]:
    return [",".join(_PREFIXED.findall(line)), _PREFIXED.sub("", line).strip()]
