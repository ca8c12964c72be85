"""TF-IDF on character n-grams, weighted as scikit-learn's is with `sublinear_tf`, but counted by sorting arrays."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from polyseme.text.script import clean

LONGEST = 4  # characters
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, and 2**64 over the golden ratio: it spreads a change over the high bits
_SPACES = re.compile(r"\s\s+")


def tf_idf(texts: Sequence[str], known: int, most: int) -> sparse.csr_array:
    """(texts, n-grams), in rows of unit length. The first `known` texts give the n-grams: their `most` frequent."""
    counts = sparse.hstack(list(_counts([_SPACES.sub(" ", f" {clean(text).lower()} ") for text in texts])), "csc")
    is_known, firsts = counts.indices < known, counts.indptr[:-1]
    holders = np.add.reduceat(is_known, firsts, dtype=np.int32)
    is_kept = holders > 0
    if is_kept.sum() > most:
        is_kept[np.argsort(-np.add.reduceat(counts.data * is_known, firsts), kind="stable")[most:]] = False
    rarities = (1 + np.log((1 + known) / (1 + holders))).astype(np.float32)
    counts.data = (1 + np.log(counts.data)) * rarities.repeat(np.diff(counts.indptr))
    weights = counts[:, is_kept].tocsr()
    lengths = np.sqrt(weights.power(2).sum(axis=1))
    weights.data /= lengths.repeat(np.diff(weights.indptr))
    return weights


def _counts(texts: Sequence[str]) -> Iterator[sparse.csc_array]:
    """(texts, n-grams) for each n. A key has a hash of the n-gram in its high bits, and the text in the rest."""
    letters = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
    owners = np.arange(len(texts), dtype=np.uint64).repeat(list(map(len, texts)))
    hashes, bits = np.zeros(len(letters), np.uint64), len(texts).bit_length()
    for extra in range(min(LONGEST, len(letters))):
        places = len(letters) - extra
        hashes = (hashes[:places] + letters[extra:]) * _MIXER
        keys = (hashes >> bits << bits | owners[:places])[owners[:places] == owners[extra:]]
        keys.sort()
        runs = _run_borders(keys)
        keys = keys[runs[:-1]]
        columns, rows = _run_borders(keys >> bits), (keys & (1 << bits) - 1).astype(np.int32)
        yield sparse.csc_array((np.diff(runs).astype(np.float32), rows, columns), (len(texts), len(columns) - 1))


def _run_borders(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and where the last ends."""
    is_border = np.ones(len(values) + 1, bool)
    is_border[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(is_border).astype(np.int32)
