"""fastText's runs of characters, and the buckets that they hash to."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from polyseme.packing import Ints, offsets
from polyseme.spec import NgramsSpec

_SYLLABLES = re.compile("[\uac00-\ud7a3]+")
_LONGEST_WORD = 1000  # characters; the rest of a longer one is left out
_BASIS, _PRIME = 2166136261, 16777619  # 32-bit FNV-1a


def as_hashed(word: str, spec: NgramsSpec) -> str:
    word = word[:_LONGEST_WORD].lower() if spec.lower_case else word[:_LONGEST_WORD]
    return _SYLLABLES.sub(lambda run: unicodedata.normalize("NFD", run[0]), word) if spec.jamo else word


def buckets_of(words: Sequence[str], spec: NgramsSpec) -> tuple[Ints, Ints]:
    """The bucket of every n-gram of each `<word>`, word by word, and how many each word has."""
    marked = [f"<{as_hashed(word, spec)}>" for word in words]
    data = np.frombuffer("".join(marked).encode(errors="surrogateescape") + b"\0", np.int8)
    borders = np.flatnonzero(data.view(np.uint8) >> 6 != 2)  # of characters: any byte that continues none
    sizes = np.array([len(word.encode(errors="surrogateescape")) for word in marked], np.int64)
    owners = np.searchsorted(offsets(sizes), borders[:-1], side="right") - 1  # per character
    firsts, hashes = np.arange(len(owners)), np.full(len(owners), _BASIS, np.uint32)
    is_mark = (np.diff(owners, prepend=-1) > 0) | (np.diff(owners, append=len(words)) > 0)
    found, finders = [owners[:0]], [owners[:0]]
    owners_and_end = np.append(owners, -1)
    for length in range(1, min(spec.longest, int(sizes.max(initial=0))) + 1):
        fits = owners_and_end[firsts + length - 1] == owners[firsts]
        firsts, hashes = firsts[fits], hashes[fits]
        at, end = borders[firsts + length - 1], borders[firsts + length]
        while (left := at < end).any():  # fastText widens each byte with its sign
            hashes[left] = (hashes[left] ^ data[at[left]].astype(np.uint32)) * np.uint32(_PRIME)
            at = at + 1
        if length >= spec.shortest:
            counted = ~is_mark[firsts] | (length > 1)
            found.append(hashes[counted].astype(np.int64) % spec.buckets)
            finders.append(owners[firsts[counted]])
    every = np.concatenate(finders)
    return np.concatenate(found)[np.argsort(every, kind="stable")], np.bincount(every, minlength=len(words))
