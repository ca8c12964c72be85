"""A corpus as sentences, read anew for each pass so that it is never held."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from polyseme.data.corpora import Source
from polyseme.data.table import listed
from polyseme.packing import streamed_runs
from polyseme.text.script import clean
from polyseme.text.sentences import sentences
from polyseme.text.tokenizer import CHARACTERS_AT_ONCE


@dataclass(frozen=True)
class Corpus:
    sources: Sequence[Source]
    by_line: bool = False  # a line or a cell is one sentence, whatever it holds

    @property
    def name(self) -> str:
        return listed((source.name for source in self.sources), 3)

    def __iter__(self) -> Iterator[str]:
        """Composed, so that a word is spelled in one way."""
        split = str.splitlines if self.by_line else sentences
        for source in self.sources:
            for document in source.documents():
                for text in document:
                    yield from filter(None, (" ".join(part.split()) for part in split(clean(text))))

    def runs(self) -> Iterator[list[str]]:
        """About as many sentences at a time as are tokenized at once."""
        return streamed_runs(self, lambda sentence: len(sentence) + 10, CHARACTERS_AT_ONCE)
