"""Ids back to text, all at once or as they are generated."""

import re
from collections.abc import Iterable

from polyseme.text.codec import Codec

CONTEXT = 4  # tokens: a character has at most four bytes, and spacing depends on one token before
BYTE_PIECE = re.compile("<0x[0-9A-F]{2}>")


def decode(codec: Codec, ids: Iterable[int]) -> str:
    text = "".join(codec.spell(_spoken(codec, ids)))
    return text.strip() if codec.trims else text


class TextStream:
    """The text that ids add to a prompt. What `push` has returned is never taken back."""

    def __init__(self, codec: Codec, prompt: Iterable[int] = (), *, waits: bool = False) -> None:
        """One that `waits` holds its text back until `finish`, which takes far less work."""
        self._codec, self._waits = codec, waits
        self._recent = _spoken(codec, prompt)
        self._waiting: list[int] = []
        settled, self._end_of_prompt = codec.spell(self._recent)
        self._begun = bool(settled.strip())
        self._gap = " " if codec.trims and settled.endswith(" ") else ""  # whitespace, held until text follows it

    def push(self, id: int) -> str:
        """The text that has become certain, which is often none."""
        if not (spoken := _spoken(self._codec, [id])):
            return ""
        self._waiting += spoken
        if self._waits and not self._end_of_prompt:
            return ""
        if BYTE_PIECE.fullmatch(self._codec.token_of(spoken[0]) or ""):
            return ""  # these are decoded a whole run at a time, and one bad byte spoils the run
        return self._release(self._advance()[0])

    def finish(self) -> str:
        """The rest."""
        return self._release("".join(self._advance()))

    def _advance(self) -> tuple[str, str]:
        """What the waiting ids settle, and the unsure end. A window that opens badly does so in both spellings."""
        window = self._recent + self._waiting
        before, after = self._codec.spell(self._recent), self._codec.spell(window)
        self._recent, self._waiting = window[-CONTEXT:], []
        return after.settled[len(before.settled) :], after.unsure

    def _release(self, text: str) -> str:
        if text:
            text, self._end_of_prompt = text.removeprefix(self._end_of_prompt), ""
        if not self._codec.trims:
            return text
        body = text.rstrip()
        if not body:
            self._gap += text
            return ""
        released = self._gap + body if self._begun else body.lstrip()
        self._gap, self._begun = text[len(body) :], True
        return released


def _spoken(codec: Codec, ids: Iterable[int]) -> list[int]:
    """Without special tokens, and without the spare rows that some models have past their vocabulary."""
    return [index for index in map(int, ids) if index not in codec.special_ids and codec.token_of(index) is not None]
