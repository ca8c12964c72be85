"""Sequences laid end to end. From the tokenizer to the loss, a batch is `(tokens, ...)` and a layout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Inputs = dict[str, NDArray[Any]]  # per token: "ids", and for some models "segments", "languages" or "spellings"


def offsets(lengths: Ints) -> Ints:
    """Where each run starts when runs of these lengths lie end to end."""
    ends: Ints = lengths.cumsum()
    return ends - lengths


def spans(starts: Ints, lengths: Ints) -> Ints:
    """`start, start + 1, ...` for each run, joined."""
    if len(lengths) == 1:  # one short text, or one sequence's next token, is all overhead
        return np.arange(starts[0], starts[0] + lengths[0])
    shifts = (starts - offsets(lengths)).repeat(lengths)
    return shifts + np.arange(len(shifts))


@dataclass(frozen=True)
class Layout:
    """Where each sequence lies among a tensor's rows. Gaps are allowed, so it describes a cache too."""

    starts: Ints  # per sequence, rising
    lengths: Ints  # per sequence
    positions: Ints  # per row, from 0; an embedding adds its own offset
    identities: Ints  # per sequence; dropout follows these, so it does not depend on batch mates

    @classmethod
    def packed(cls, lengths: Ints, identities: Ints | None = None, first_positions: Ints | None = None) -> Self:
        positions = spans(np.zeros(len(lengths), np.int64) if first_positions is None else first_positions, lengths)
        return cls(offsets(lengths), lengths, positions, np.arange(len(lengths)) if identities is None else identities)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def rows(self) -> int:
        return len(self.positions)

    def token_rows(self) -> Ints:
        """The rows that are not gaps."""
        return spans(self.starts, self.lengths)

    def sequence_of(self, rows: Ints) -> Ints:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def select(self, rows: Ints) -> "Layout":
        """The layout of `tensor[rows]`, for rising rows. Every sequence stays, though it may become empty."""
        lengths = np.bincount(self.sequence_of(rows), minlength=len(self))
        return Layout(offsets(lengths), lengths, self.positions[rows], self.identities)

    def extended(self, rows: int) -> Self:
        """With a gap at the end, up to this many rows."""
        return replace(self, positions=np.pad(self.positions, (0, rows - self.rows)))


@dataclass(frozen=True)
class Steps:
    """Rows in the order in which a recurrence meets them: every sequence's first, then every second, and so on.

    Longer sequences come first, so those that go on from one step to the next are a prefix.
    """

    order: Ints  # the sequences, longest first
    counts: Ints  # per step: how many have a row
    forward: Ints
    backward: Ints  # from each sequence's end

    @classmethod
    def of(cls, starts: Ints, lengths: Ints) -> Self:
        order = np.argsort(-lengths, kind="stable")
        counts = np.searchsorted(-lengths[order], -np.arange(lengths.max(initial=0)))
        sequences, steps = order[spans(np.zeros_like(counts), counts)], np.repeat(np.arange(len(counts)), counts)
        return cls(order, counts, starts[sequences] + steps, (starts + lengths - 1)[sequences] - steps)

    def each(self) -> list[Ints]:
        """The rows of each step forward."""
        return np.split(self.forward, offsets(self.counts)[1:]) if len(self.counts) else []


@dataclass(frozen=True)
class Batch:
    layout: Layout
    inputs: Inputs
    read: Ints | None = None  # the rows that the head needs, rising; None for all
    source: "Batch | None" = None  # the encoder's side
    targets: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, sequences: Sequence[Ints], identities: Ints | None = None) -> Self:
        """From each sequence's ids."""
        return cls(Layout.packed(np.array(list(map(len, sequences))), identities), {"ids": np.concatenate(sequences)})


@dataclass(frozen=True)
class Encoded:
    """Tokenised texts. A text past the model's limit is several sequences: overlapping windows, in order."""

    lengths: Ints  # per sequence, special tokens included
    owners: Ints  # per sequence: the index of its text, rising
    inputs: Inputs
    places: Ints  # per token: its index in the unwindowed text, or -1 where another window stands for it
    cut: int = 0  # texts shortened because the user asked

    @cached_property
    def starts(self) -> Ints:
        return offsets(self.lengths)

    @property
    def texts(self) -> int:
        return int(self.owners[-1]) + 1 if len(self.owners) else 0

    def window_counts(self) -> Ints:
        return np.bincount(self.owners)

    def token_counts(self) -> Ints:
        """Per text, counting once what its windows share."""
        return np.bincount(np.repeat(self.owners, self.lengths)[self.places >= 0], minlength=self.texts)

    def sequences_of(self, texts: Ints) -> Ints:
        first = np.searchsorted(self.owners, texts)
        return spans(first, np.searchsorted(self.owners, texts, side="right") - first)

    def tokens_of(self, sequences: Ints) -> Ints:
        return spans(self.starts[sequences], self.lengths[sequences])

    def rows_of(self, batch: Batch) -> tuple[Ints, Ints]:
        """For each row of one of its batches, the text and the place in that text."""
        sequences = batch.layout.identities
        return np.repeat(self.owners[sequences], batch.layout.lengths), self.places[self.tokens_of(sequences)]

    def batch(self, sequences: Ints) -> Batch:
        tokens = self.tokens_of(sequences)
        inputs = {name: values[tokens] for name, values in self.inputs.items()}
        return Batch(Layout.packed(self.lengths[sequences], identities=sequences), inputs)

    def batches(self, token_budget: int) -> Iterator[Batch]:
        """Every sequence, in order: with no padding, sorting by length would gain nothing."""
        return map(self.batch, within_budget(np.arange(len(self.lengths)), self.lengths, token_budget))


def within_budget(sequences: Ints, lengths: Ints, budget: int) -> Iterator[Ints]:
    """Runs of `sequences`, in order, of about equal size and at most `budget` tokens plus one sequence."""
    if len(sequences) < 2 or (total := int(lengths[sequences].sum())) <= budget:
        return iter([sequences] if len(sequences) else [])
    parts = -(-total // budget)
    part_of = offsets(lengths[sequences]) * parts // total
    return iter(np.split(sequences, np.flatnonzero(np.diff(part_of)) + 1))


def streamed_runs[Item](items: Iterable[Item], size: Callable[[Item], int], budget: int) -> Iterator[list[Item]]:
    """Runs of items that are never all at hand, each within `budget` unless it is a single item."""
    run, total = list[Item](), 0
    for item in items:
        if (total := total + (own := size(item))) > budget and run:
            yield run
            run, total = [], own
        run.append(item)
    if run:
        yield run
