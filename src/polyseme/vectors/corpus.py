"""A corpus as the ids of its common words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

import numpy as np

from polyseme.corpus.cache import Tokens, cache_folder, tokenised
from polyseme.corpus.mapped import Mapped
from polyseme.data.corpora import Source
from polyseme.data.table import listed
from polyseme.errors import DataError
from polyseme.packing import Floats, Ints, offsets, spans, within_budget
from polyseme.text.lexicon import Lexicon
from polyseme.text.tokenizer import Tokenizer

_BLOCK = 1 << 20  # ids
_COMMON_SHARE, _COMMON_COUNT = 1e-4, 50  # by its share alone, every word of a small corpus would be common
_LONGEST_WORD = 200  # characters; anything longer is data of some other kind


class Stretch(NamedTuple):
    """Some passages, end to end."""

    ids: Ints
    passages: Ints  # per id, rising
    read: int  # ids before any were skipped


@dataclass(frozen=True, eq=False)
class WordCorpus:
    """Rarer words are gone from `ids`, so those on either side of one are neighbours."""

    words: list[str]  # commonest first
    counts: Ints
    ids: Mapped
    lengths: Ints  # of the documents. Each side of a pair is one.
    tokens: int  # with the rarer words

    @classmethod
    def of(cls, sources: Sequence[Source], cased: bool, min_count: int, most: int | None) -> Self:
        splitter = _splitter()
        parts = [tokenised(source, splitter, by_sentence=False) for source in sources]
        unused = [""] * splitter.size
        spellings = [unused + [word if cased else word.lower() for word in part.strays()] for part in parts]
        counts = Counter[str]()
        for part, words in zip(parts, spellings, strict=True):
            for word, count in zip(words, _counts(part, len(words)).tolist(), strict=True):
                counts[word] += count * (len(word) <= _LONGEST_WORD)
        common = {word: count for word, count in counts.most_common(most) if count >= min_count}
        if len(common) < 2:
            raise _too_small(sources, counts, min_count)
        rows = {word: row for row, word in enumerate(common)}
        renamings = [np.array([rows.get(word, -1) for word in words]) for words in spellings]
        lengths: list[Ints] = []
        blocks = (ids for part, new in zip(parts, renamings, strict=True) for ids in _renamed(part, new, lengths))
        ids = Mapped.holding(blocks, cache_folder(), np.min_scalar_type(len(rows)))
        corpus = cls(list(common), np.array([*common.values()]), ids, np.concatenate(lengths), sum(map(len, parts)))
        if corpus.lengths.max() < 2:
            raise DataError(
                f"No document in {_names(sources)} has two common words, so no word has a context. Pass running text."
            )
        return corpus

    def chances(self) -> Floats:
        """That each word is kept, by word2vec's rule: one far above the common share is mostly skipped."""
        rarity = max(_COMMON_SHARE * len(self.ids), _COMMON_COUNT) / self.counts
        return np.minimum(1, np.sqrt(rarity) + rarity).astype(np.float32)

    def stretches(self, size: int, longest: int, chances: Floats, random: np.random.Generator) -> Iterator[Stretch]:
        """One pass in random order, in stretches of at most `size` ids plus a passage: a document, or `longest` ids."""
        cuts = -(-self.lengths // longest)
        within = spans(np.zeros_like(cuts), cuts) * longest
        starts = np.repeat(self._starts, cuts) + within
        lengths = np.minimum(np.repeat(self.lengths, cuts) - within, longest)
        for group in within_budget(random.permutation(len(starts)), lengths, size):
            ids, passages = self.ids.runs(starts[group], lengths[group]), np.arange(len(group)).repeat(lengths[group])
            kept = random.random(len(ids), np.float32) < chances[ids]
            yield Stretch(ids[kept], passages[kept], len(ids))

    @cached_property
    def _starts(self) -> Ints:
        return offsets(self.lengths)


def _splitter() -> Tokenizer:
    """It lists no word, so the token cache spells out every one."""
    with TemporaryDirectory() as name:
        Lexicon.of([], "kept").write(Path(name))
        return Tokenizer.load(Path(name), limit=None, segments=1)


def _counts(part: Tokens, words: int) -> Ints:
    counts = np.zeros(words, np.int64)
    for ids in part.ids.blocks(_BLOCK):
        np.add.at(counts, ids, 1)
    return counts


def _renamed(part: Tokens, renaming: Ints, lengths: list[Ints]) -> Iterator[Ints]:
    """The new ids, without those that are -1. Adds to `lengths` what is left of each document."""
    ends = part.documents.read(0, len(part.documents))[:, :2].cumsum()
    left = np.zeros_like(ends)
    for start in range(0, len(part), _BLOCK):
        ids = renaming[part.ids.read(start, start + _BLOCK)]
        kept = np.flatnonzero(ids >= 0)
        np.add.at(left, np.searchsorted(ends, start + kept, side="right"), 1)
        yield ids[kept]
    lengths.append(left[left > 0])


def _names(sources: Sequence[Source]) -> str:
    return listed((source.name for source in sources), 3)


def _too_small(sources: Sequence[Source], counts: Counter[str], min_count: int) -> DataError:
    second = min(count for _, count in counts.most_common(2))
    mend = f"Pass more text, or --min-count {second}." if second else "Pass more text."
    return DataError(
        f"Fewer than two of the {counts.total():,} words in {_names(sources)} occur {min_count:,} "
        f"time{'s' * (min_count > 1)} or more, so there is nothing to learn. {mend}"
    )
