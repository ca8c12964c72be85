"""A source's token ids as flat files: how they are written, and how they are opened.

| File | Content |
|---|---|
| `ids` | Every document's ids, end to end. A pair's second side follows its first |
| `documents` | For each document: the length of its first side, that of its second, and how many breaks it has |
| `breaks` | Where in `ids` each sentence starts that is not the first of its document |
| `strays` | The words outside a vocabulary of words, a line each. Their ids follow the vocabulary's |
| `manifest.json` | The type of `ids`, and the size of each file |
"""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from polyseme.corpus.mapped import Mapped
from polyseme.data.corpora import Document, Source
from polyseme.errors import DataError
from polyseme.files import flush
from polyseme.packing import Ints, streamed_runs
from polyseme.reports.terminal import progress
from polyseme.text.sentences import sentences
from polyseme.text.tokenizer import Tokenizer

_FILES = _IDS, _DOCUMENTS, _BREAKS, _STRAYS = "ids", "documents", "breaks", "strays"
_MANIFEST = "manifest.json"
_LENGTH, _PLACE = np.dtype("<u4"), np.dtype("<i8")
_BATCH = 1 << 18  # characters
_UNDER_WAY = 2  # batches: Python prepares one while the tokenizer's own threads work on the other
_NO_IDS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Tokens:
    folder: Path
    ids: Mapped
    documents: Mapped
    breaks: Mapped
    paired: bool
    blank: int
    """Documents that were left out because the tokenizer gave no token for them, or for one of their sides."""

    @classmethod
    def open(cls, folder: Path) -> Self | None:
        """None unless the files are all there, and whole."""
        try:
            manifest = json.loads((folder / _MANIFEST).read_bytes())
            if manifest["sizes"] != _sizes(folder):
                return None
            ids = Mapped.open(folder / _IDS, manifest["type"])
            documents, breaks = Mapped.open(folder / _DOCUMENTS, _LENGTH, 3), Mapped.open(folder / _BREAKS, _PLACE)
            return cls(folder, ids, documents, breaks, manifest["paired"], manifest["blank"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def __len__(self) -> int:
        return len(self.ids)

    def strays(self) -> list[str]:
        return (self.folder / _STRAYS).read_bytes().decode().split()


class _Batch(NamedTuple):
    ids: Ints
    documents: Ints  # (documents, 3)
    breaks: Ints  # from the batch's first id
    blank: int
    characters: int


def write_tokens(folder: Path, source: Source, tokenizer: Tokenizer, by_sentence: bool) -> None:
    """Into an empty folder."""
    dtype: np.dtype[Any] = np.dtype(np.uint8)
    tokens = blank = characters = 0
    tokenizer = tokenizer.opened()
    with progress("Tokenising", source.characters()) as show:
        for batch in _tokenised_batches(source.documents(), tokenizer, by_sentence):
            # The ids decide the type, since a second side may have a vocabulary of its own.
            needed = np.min_scalar_type(batch.ids.max(initial=0))
            if needed.itemsize > dtype.itemsize:
                _widen(folder / _IDS, dtype, needed)
                dtype = needed
            _append(folder / _IDS, batch.ids.astype(dtype))
            _append(folder / _DOCUMENTS, batch.documents.astype(_LENGTH))
            _append(folder / _BREAKS, (tokens + batch.breaks).astype(_PLACE))
            tokens, blank, characters = tokens + len(batch.ids), blank + batch.blank, characters + batch.characters
            show(characters, f"{tokens:,} tokens")
    if not tokens:
        raise DataError(f"The tokenizer finds no token in {source.name}. Pass another corpus, or another tokenizer.")
    (folder / _STRAYS).write_bytes("\n".join(tokenizer.lexicon.strays if tokenizer.lexicon else ()).encode())
    manifest = {"source": source.name, "type": dtype.str, "paired": source.paired, "blank": blank}
    (folder / _MANIFEST).write_text(json.dumps(manifest | {"sizes": _sizes(folder)}, indent=2))
    for name in (*_FILES, _MANIFEST):
        flush(folder / name)


def _tokenised_batches(documents: Iterable[Document], tokenizer: Tokenizer, by_sentence: bool) -> Iterator[_Batch]:
    under_way: deque[Future[_Batch]] = deque()
    with ThreadPoolExecutor(1 if tokenizer.lexicon else _UNDER_WAY) as pool:  # strays are numbered as they come
        for batch in streamed_runs(documents, _room, _BATCH):
            if len(under_way) == _UNDER_WAY:
                yield under_way.popleft().result()
            under_way.append(pool.submit(_tokenised, batch, tokenizer, by_sentence))
        yield from (future.result() for future in under_way)


def _room(document: Document) -> int:
    return sum(map(len, document)) + 20  # a short text takes room too


def _tokenised(batch: Sequence[Document], tokenizer: Tokenizer, by_sentence: bool) -> _Batch:
    split = [sentences(first) if by_sentence else [first] for first, *_ in batch]
    firsts = iter(tokenizer.pieces([sentence for each in split for sentence in each]))
    paired = len(batch[0]) == 2
    seconds = tokenizer.pieces([second for _, second in batch], target=True) if paired else [_NO_IDS] * len(batch)
    ids, rows, breaks, start = [_NO_IDS], [], [], 0
    for texts, second in zip(split, seconds, strict=True):
        filled = [piece for piece in islice(firsts, len(texts)) if len(piece)]
        if filled and (len(second) or not paired):
            _, *inner, stop = accumulate(map(len, filled), initial=start)
            ids += [*filled, second]
            rows.append((stop - start, len(second), len(inner)))
            breaks += inner
            start = stop + len(second)
    characters = sum(len(text) for document in batch for text in document)
    documents = np.array(rows, dtype=np.int64).reshape(-1, 3)
    return _Batch(np.concatenate(ids), documents, np.array(breaks, np.int64), len(batch) - len(rows), characters)


def _append(path: Path, values: NDArray[Any]) -> None:
    with path.open("ab") as file:
        file.write(values.tobytes())


def _widen(path: Path, narrow: np.dtype[Any], wide: np.dtype[Any]) -> None:
    if path.exists():
        earlier = path.replace(path.with_suffix(".narrow"))
        with earlier.open("rb") as file:
            while chunk := file.read(_BATCH):
                _append(path, np.frombuffer(chunk, narrow).astype(wide))
        earlier.unlink()


def _sizes(folder: Path) -> dict[str, int]:
    return {name: (folder / name).stat().st_size for name in _FILES}
