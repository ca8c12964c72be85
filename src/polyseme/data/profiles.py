"""What a column holds, judged from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from polyseme.data.cells import as_list
from polyseme.data.labels import fold, has_fraction, is_number
from polyseme.data.limits import LONGEST_TEXT

_SAMPLE = 1000
_END = 5000  # characters
_CODE = re.compile(r"[!-/:-~]*+\d[!-~]*+|https?://\S++|\S[^\s@]*+@\S+\.\w++")
_DATE = re.compile(r"\d{1,4}[-./년] ?\d{1,2}[-./월] ?\d{1,4}[.일]?(?:[ t][\d:.+ zapm오전후-]+)?")


@dataclass(frozen=True)
class Profile:
    values: Counter[str]
    """Folded, and without the blanks."""
    filled: float
    """The share of cells that are not blank."""

    def mean(self, measure: Callable[[str], float]) -> float:
        return sum(measure(value) * count for value, count in self.values.items()) / max(1, self.values.total())

    @property
    def words(self) -> float:
        return self.mean(lambda value: value.count(" ") + 1)

    @property
    def short(self) -> bool:
        return self.words <= 5 and self.mean(len) <= 40

    @property
    def numbers(self) -> bool:
        return self.mean(is_number) > 0.9

    @property
    def fractions(self) -> bool:
        """Numbers, and not all of them whole."""
        return self.numbers and any(map(has_fraction, self.values))

    @property
    def lists(self) -> bool:
        some = list(self.values)[:50]
        return sum(as_list(value) is not None for value in some) > len(some) / 2

    @property
    def dates(self) -> bool:
        return self.mean(lambda value: bool(_DATE.fullmatch(value))) > 0.9

    @property
    def codes(self) -> bool:
        """Numbers, dates, addresses, and tokens such as A-17."""
        return self.dates or self.mean(is_code) > 0.6

    @property
    def classes(self) -> bool:
        """Short values that come again and again."""
        return self.short and not self.dates and 0 < len(self.values) <= 0.7 * self.values.total()


def is_code(value: str) -> bool:
    return bool(_CODE.fullmatch(value) or _DATE.fullmatch(value))


def ends_of(text: str) -> str:
    """Without the middle of a long one, which tells no more of what it is."""
    return text if len(text) <= 2 * _END else text[:_END] + text[-_END:]


def glimpse(cell: str) -> str:
    """Folded, and shortened unless it may be a list."""
    return fold(cell if len(cell) <= LONGEST_TEXT and cell.lstrip().startswith("[") else ends_of(cell))


def sampled[Row](rows: Sequence[Row]) -> Sequence[Row]:
    """From the whole file, since many are sorted by label."""
    return rows[:: 1 + len(rows) // _SAMPLE]


def profiles(rows: Sequence[Sequence[str]], width: int) -> list[Profile]:
    sample = sampled(rows)
    columns = [Counter(cells) for cells in islice(zip_longest(*sample, fillvalue=""), width)]
    return [_profile(cells, len(sample)) for cells in columns + [Counter()] * (width - len(columns))]


def _profile(cells: Counter[str], rows: int) -> Profile:
    values = Counter[str]()
    for cell, count in cells.items():
        if value := glimpse(cell):
            values[value] += count
    return Profile(values, values.total() / max(1, rows))
