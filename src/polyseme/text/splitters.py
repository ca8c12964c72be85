"""Text to pieces and back, for the schemes that a `tokenizers` pipeline cannot follow exactly."""

import re
from dataclasses import dataclass
from heapq import heappop, heappush
from pathlib import Path
from typing import Protocol

from polyseme.files import damaged, read_bytes
from polyseme.text import moses
from polyseme.text.sentence_pieces import read_model

WORD_END = "</w>"
Ranks = dict[tuple[str, ...], int]


class Splitter(Protocol):
    def pieces(self, text: str, language: str | None) -> list[str]: ...

    def spelled(self, piece: str) -> str:
        """Its share of the text, spaces included."""

    def dangling(self, piece: str) -> str:
        """The mark that shows when nothing follows the piece."""
        return ""


@dataclass(frozen=True)
class MosesPairs(Splitter):
    ranks: Ranks
    folds: bool  # case and accents

    def pieces(self, text: str, language: str | None) -> list[str]:
        return [piece for word in moses.words(text, language, self.folds) for piece in _merged(word, self.ranks)]

    def spelled(self, piece: str) -> str:
        return piece.replace(WORD_END, " ")


@dataclass(frozen=True)
class SpacedPairs(Splitter):
    """The merges mark the piece that ends a word, but the vocabulary marks those that do not."""

    ranks: Ranks
    MORE = "@@"
    WORD = re.compile(r"[\S\x1c-\x1f]+\n?")  # Python alone counts those four separators as whitespace

    def pieces(self, text: str, language: str | None) -> list[str]:
        pieces = []
        for word in self.WORD.findall(text):
            *leading, last = _merged(word, self.ranks)
            pieces += [*(piece + self.MORE for piece in leading), last.removesuffix(WORD_END)]
        return pieces

    def spelled(self, piece: str) -> str:
        return piece.removesuffix(self.MORE) if self.dangling(piece) else f"{piece} "

    def dangling(self, piece: str) -> str:
        return self.MORE if piece.endswith(self.MORE) else ""


class SentencePieces(Splitter):
    def __init__(self, file: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        try:
            self._model = SentencePieceProcessor(model_proto=read_model(file).SerializeToString())
        except RuntimeError as error:
            raise damaged(file, error) from error

    def pieces(self, text: str, language: str | None) -> list[str]:
        pieces: list[str] = self._model.encode_as_pieces(text)
        return pieces

    def spelled(self, piece: str) -> str:
        return piece.replace("▁", " ")


def read_ranks(file: Path) -> Ranks:
    """Each pair of pieces and its turn to merge. A third column, a count, is ignored."""
    try:
        lines = read_bytes(file).decode().split("\n")
    except ValueError as error:
        raise damaged(file, error) from error
    return {tuple(line.split()[:2]): rank for rank, line in enumerate(lines) if not line.startswith("#version")}


def _merged(word: str, ranks: Ranks) -> list[str]:
    """`tokenizers` demands that every merge lead to a known token; in these vocabularies some do not."""
    pieces = [*word[:-1], word[-1] + WORD_END]
    before, after = list(range(-1, len(word))), list(range(1, len(word) + 1))  # a merge leaves a gap in `pieces`
    waiting: list[tuple[int, int]] = []

    def rank_at(place: int) -> int | None:
        return ranks.get((pieces[place], pieces[after[place]])) if place >= 0 and after[place] < len(word) else None

    changed = list(range(len(word)))
    while changed or waiting:
        for place in changed:
            if (rank := rank_at(place)) is not None:
                heappush(waiting, (rank, place))
        changed, best = [], waiting[0][0] if waiting else None
        while waiting and waiting[0][0] == best:  # that pair everywhere, from the left, before any pair that it makes
            if rank_at(place := heappop(waiting)[1]) == best:
                pieces[place], pieces[after[place]] = pieces[place] + pieces[after[place]], ""
                after[place] = after[after[place]]
                before[after[place]] = place
                changed += [before[place], place]
    return list(filter(None, pieces))
