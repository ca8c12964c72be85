"""Documents cut to a model's length. The index of passages lies on disk, as the ids do."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from polyseme.corpus.hashing import Hashes, mixed
from polyseme.corpus.mapped import Mapped
from polyseme.corpus.tokens import Tokens
from polyseme.packing import Ints, offsets, spans, within_budget

# A row of the index: where its ids start, the lengths of its sides, where its breaks start, how many they are, and
# its document's tokens before it and after it.
_COLUMNS = _START, _LENGTH, _SECOND_LENGTH, _FIRST_BREAK, _BREAKS, _BEFORE, _AFTER = range(7)
_ROWS_AT_ONCE = 512
_TOKENS_AT_ONCE = 1 << 16
_COUNTED_TOKENS = 4_000_000
_HELD_SHARE, _LARGEST_HELD_SHARE = 0.02, 0.1
_ENOUGH_HELD = 32  # passages, for which a tiny corpus gives up a larger share


class Passage(NamedTuple):
    ids: Ints
    breaks: Ints  # where in `ids` each sentence after the first starts
    second: Ints | None  # the other side of a pair
    document: int  # the same for all of a document's passages
    opens: bool  # whether it is that document's first
    closes: bool


class Passages:
    tokens: int
    """Of both sides."""
    too_long: int
    """Pairs that were left out."""

    def __init__(self, store: Tokens, rows: Iterable[Ints], too_long: int = 0) -> None:
        self._store = store
        self._index = Mapped.holding(rows, store.folder.parent, np.min_scalar_type(len(store)), len(_COLUMNS))
        self.tokens = sum(int(_lengths(block).sum()) for block in self._index.blocks(_TOKENS_AT_ONCE))
        self.too_long = too_long

    @property
    def paired(self) -> bool:
        return self._store.paired

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, index: int) -> Passage:
        at = range(len(self))[index]
        [(start, length, second_length, first_break, breaks, before, after)] = self._index.read(at, at + 1).tolist()
        ids = self._store.ids.read(start, start + length + second_length)
        inner = self._store.breaks.read(first_break, first_break + breaks) - start
        return Passage(
            ids[:length], inner, ids[length:] if self.paired else None, start - before, not before, not after
        )

    def __iter__(self) -> Iterator[Passage]:
        return (self[index] for index in range(len(self)))

    def _blocks(self) -> Iterator[Ints]:
        """The rows, in runs whose ids fit in memory."""
        for rows in self._index.blocks(_ROWS_AT_ONCE):
            yield from (rows[run] for run in within_budget(np.arange(len(rows)), _lengths(rows), _TOKENS_AT_ONCE))

    def _side(self, rows: Ints, second: bool) -> tuple[Ints, Ints]:
        """Its ids in these rows, end to end, and their lengths."""
        lengths = rows[:, _SECOND_LENGTH if second else _LENGTH]
        return self._store.ids.runs(rows[:, _START] + second * rows[:, _LENGTH], lengths), lengths

    def _hashes(self, rows: Ints) -> Ints:
        """Never negative. A pair has the same one in either direction."""
        hashes: Hashes = np.zeros(len(rows), np.uint64)
        for second in (False, True)[: 1 + self.paired]:
            ids, lengths = self._side(rows, second)
            placed = mixed(ids | spans(np.zeros_like(lengths), lengths) << 32)
            hashes += mixed(np.add.reduceat(placed, offsets(lengths)))
        return (hashes >> np.uint64(1)).astype(np.int64)


def cut(tokens: Tokens, room: int, joint: bool = False) -> Passages:
    """Each document as passages of at most `room` tokens, from whole sentences where they fit.

    A pair is one passage, or is left out if a side passes `room`; with `joint`, if both together do.
    """
    if room < 1:
        raise ValueError(f"A passage needs room for a token, not for {room}.")
    if not tokens.paired:
        return Passages(tokens, (_cut_documents(tokens, rows, room) for rows in _documents(tokens)))

    def fitting(rows: Ints) -> Ints:
        return rows[(_lengths(rows) if joint else np.maximum(rows[:, _LENGTH], rows[:, _SECOND_LENGTH])) <= room]

    passages = Passages(tokens, map(fitting, _documents(tokens)))
    passages.too_long = len(tokens.documents) - len(passages)
    return passages


def hold_out(passages: Passages, most_tokens: int) -> tuple[Passages, Passages]:
    """Those to train on, and those held out: the ones whose ids have the lowest hashes, so copies stay together."""
    store = passages._store
    share = np.clip(_ENOUGH_HELD / max(len(passages), 1), _HELD_SHARE, _LARGEST_HELD_SHARE)
    hashes = Mapped.holding(map(passages._hashes, passages._blocks()), store.folder.parent, np.int64)

    def hashed() -> Iterator[tuple[Ints, Ints]]:
        return zip(hashes.blocks(_TOKENS_AT_ONCE), passages._index.blocks(_TOKENS_AT_ONCE), strict=True)

    bound = _bound(((each, _lengths(rows)) for each, rows in hashed()), min(most_tokens, share * passages.tokens))
    training = Passages(store, (rows[each >= bound] for each, rows in hashed()), passages.too_long)
    return training, Passages(store, (rows[each < bound] for each, rows in hashed()))


def token_counts(passages: Passages, size: int, second: bool = False) -> Ints:
    """How often each id occurs in a few million tokens from all through. `second` counts the second sides of pairs."""
    counts, seen = np.zeros(size, np.int64), 0
    stride = 1 + passages.tokens // _COUNTED_TOKENS
    for rows in passages._blocks():
        ids, _ = passages._side(rows[-seen % stride :: stride], second and passages.paired)
        np.add.at(counts, ids, 1)
        seen += len(rows)
    return counts


def _lengths(rows: Ints) -> Ints:
    return rows[:, _LENGTH] + rows[:, _SECOND_LENGTH]


def _documents(tokens: Tokens) -> Iterator[Ints]:
    """Blocks of rows, with a row for each whole document."""
    start = first_break = 0
    for block in tokens.documents.blocks(_ROWS_AT_ONCE):
        first, second, breaks = block.T
        starts, first_breaks = start + offsets(first + second), first_break + offsets(breaks)
        yield np.column_stack([starts, first, second, first_breaks, breaks, np.zeros((len(block), 2), np.int64)])
        start, first_break = start + (first + second).sum(), first_break + breaks.sum()


def _cut_documents(tokens: Tokens, rows: Ints, room: int) -> Ints:
    is_long = rows[:, _LENGTH] > room
    parts = [np.array(list(_cut_document(tokens, row, room))) for row in rows[is_long]]
    if not parts:
        return rows
    counts = np.ones(len(rows), np.int64)
    counts[is_long] = list(map(len, parts))
    rows = np.repeat(rows, counts, axis=0)
    rows[np.repeat(is_long, counts)] = np.concatenate(parts)
    return rows


def _cut_document(tokens: Tokens, row: Ints, room: int) -> Iterator[tuple[int, ...]]:
    opening, length, _, first_break, breaks, *_ = row.tolist()
    start = opening
    ends = [*tokens.breaks.read(first_break, first_break + breaks).tolist(), start + length]  # of its sentences
    done = 0
    while done < len(ends):
        fitting = bisect_right(ends, start + room, done) - done
        stop = ends[done + fitting - 1] if fitting else start + room
        yield start, stop - start, 0, first_break + done, max(fitting - 1, 0), start - opening, ends[-1] - stop
        start, done = stop, done + fitting


def _bound(blocks: Iterable[tuple[Ints, Ints]], budget: float) -> int:
    """The passages whose hashes lie below it fit in the budget, or are all the same. It always leaves some above."""
    lowest, tokens = np.empty(0, np.int64), np.empty(0)  # distinct hashes: those that fit, and the next
    for hashes, lengths in blocks:
        lowest, owners = np.unique(np.concatenate([lowest, hashes]), return_inverse=True)
        tokens = np.bincount(owners, np.concatenate([tokens, lengths]))
        kept = max(int((np.cumsum(tokens) <= budget).sum()), 1) + 1
        lowest, tokens = lowest[:kept], tokens[:kept]
    return int(lowest[-1]) if len(lowest) else 0
