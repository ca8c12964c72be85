"""A file's bytes, unpacked, and its text in pieces of whole lines."""

import bz2
import codecs
import gzip
import lzma
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import chardet

from polyseme.data.limits import require_modest
from polyseme.errors import DataError

_CHUNK = 1 << 16
_SAMPLE = 1 << 20
_IN_MEMORY = 1 << 23
_PACKINGS: dict[str, tuple[list[bytes], Callable[[IO[bytes]], Any]]] = {  # first bytes, and how to open it
    "a gzip": ([b"\x1f\x8b"], gzip.open),
    "an xz": ([b"\xfd7zXZ\0"], lzma.open),
    "a bzip2": ([b"BZh%d1AY&SY" % level for level in range(1, 10)], bz2.open),
}


class UnknownFormatError(DataError):
    """The file holds neither text nor a table."""


class Piece(NamedTuple):
    line: int
    text: str
    """Ends in a line break."""

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.text.split("\n")[:-1], self.line)

    def cut(self, at: int) -> tuple["Piece", "Piece"]:
        return Piece(self.line, self.text[:at]), Piece(self.line + self.text.count("\n", 0, at), self.text[at:])


@contextmanager
def opened(name: str) -> Iterator[IO[bytes]]:
    """The content, to be read any number of times, though it came through a pipe or was compressed."""
    with ExitStack() as stack:
        file = stack.enter_context(_open(name))
        try:
            if not file.seekable():
                pipe, file = file, stack.enter_context(SpooledTemporaryFile(_IN_MEMORY))
                shutil.copyfileobj(pipe, file)
            if packing := next((kind for kind, (marks, _) in _PACKINGS.items() if starts_with(file, *marks)), None):
                packed, file = file, stack.enter_context(SpooledTemporaryFile(_IN_MEMORY))
                _unpack(name, packing, packed, file)
        except OSError as error:
            raise DataError(f"Cannot read {name}: {error.strerror}. Check its disk and the temporary folder.") from None
        yield file


def starts_with(file: IO[bytes], *marks: bytes) -> bool:
    file.seek(0)
    start = file.read(max(map(len, marks)))
    file.seek(0)
    return start.startswith(marks)


class TextFile:
    """Line ends come as LF, whatever the file has."""

    def __init__(self, name: str, file: IO[bytes], encoding: str | None) -> None:
        self.name, self._file = name, file
        telling = self._telling_bytes()
        if encoding is None:
            # The two left out would claim plain ASCII that happens to hold their escapes.
            encoding = chardet.detect(
                telling or next(self._chunks(), b""),
                prefer_superset=True,
                max_bytes=_SAMPLE,
                exclude_encodings=["utf-7", "hz"],
            )["encoding"]
        if encoding is None:
            raise UnknownFormatError(
                f"{name} is not text, Excel or Parquet. Save it as CSV or .xlsx; if it is text, pass --encoding."
            )
        try:
            "".encode(encoding)
        except (LookupError, ValueError):
            raise DataError(f"Cannot read {name}: there is no encoding {encoding!r}. Try utf-8 or cp949.") from None
        self._codec = encoding
        self.encoding = encoding.lower() if telling else "ascii"

    def whole(self) -> str:
        return "".join(self.decoded())

    def pieces(self, size: float) -> Iterator[Piece]:
        """At least one, each of about `size` characters. Blank lines at the end of the file are left out."""
        line, length, held = 1, 0, []
        for text in self.decoded():
            held.append(text)
            length += len(text)
            if length >= size and "\n" in text:
                text = "".join(held)
                piece, rest = Piece(line, text).cut(_filled_end(text))
                if piece.text:
                    yield piece
                line, length, held = rest.line, 0, [rest.text]
        text = "".join(held) + "\n"
        if text.strip() or line == 1:
            yield Piece(line, text[: _filled_end(text)] or "\n")

    def _chunks(self) -> Iterator[bytes]:
        # Several readings may be under way, so each keeps its own place.
        place = self._file.seek(0)
        while chunk := self._file.read(_CHUNK) + self._file.readline(_CHUNK):
            place += len(chunk)
            yield chunk
            self._file.seek(place)

    def _telling_bytes(self) -> bytes:
        """A sample without the lines of plain ASCII, which fit any encoding and would drown out the others."""
        sample = b""
        for chunk in self._chunks():
            if b"\0" in chunk or b"\x1b$" in chunk:  # UTF-16 and ISO 2022 may look like ASCII
                sample += chunk
            elif not chunk.isascii():
                sample += b"".join(line for line in chunk.splitlines(keepends=True) if not line.isascii())
            if len(sample) > _SAMPLE:
                break
        return sample

    def decoded(self) -> Iterator[str]:
        """In runs of bounded size, which may end anywhere in a line."""
        decoder = codecs.getincrementaldecoder(self._codec)()
        line, held = 1, ""
        try:
            for chunk in self._chunks():
                # Joined files have a byte-order mark in the middle.
                text = held + decoder.decode(chunk).replace("\ufeff", "")
                end = len(text.rstrip("\r\x1a"))
                text, held = _with_line_feeds(text[:end]), text[end:]
                line += text.count("\n")
                yield text
            yield _with_line_feeds(held + decoder.decode(b"", final=True)).removesuffix("\x1a")
        except UnicodeError as error:
            line += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
            raise DataError(
                f"{self.name}, line {line}: this is not {self._codec}. Pass --encoding with the right one."
            ) from None


def _with_line_feeds(text: str) -> str:
    # CSV written carelessly on Windows ends in two CRs.
    return re.sub(r"\r\r?\n|\r", "\n", text) if "\r" in text else text


def _filled_end(text: str) -> int:
    """Where the last whole line that is not blank ends."""
    filled = len(text[: text.rfind("\n") + 1].rstrip())
    return text.find("\n", filled) + 1 if filled else 0


def _open(name: str) -> IO[bytes]:
    try:
        return Path(name).expanduser().open("rb")
    except PermissionError:
        raise DataError(f"{name} may not be read. Close it in other programs, or check its permissions.") from None
    except (OSError, ValueError, RuntimeError):
        if not re.search(r"\.\w{1,7}$", name) and (" " in name or not name.isascii()):
            raise DataError(
                f"There is no file {name!r:.80}. A bare string is a path; texts come in a list, or after --input."
            ) from None
        raise DataError(f"There is no file {name}. Check the name and the folder.") from None


def _unpack(name: str, packing: str, packed: IO[bytes], plain: IO[bytes]) -> None:
    lines = 0
    try:
        with _PACKINGS[packing][1](packed) as content:
            while chunk := content.read(_CHUNK):
                plain.write(chunk)
                lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
                require_modest(name, packed.tell(), plain.tell(), lines)
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):  # the system's own, where gzip's and bz2's have no number
            raise
        raise DataError(f"{name} is {packing} file that is damaged or cut short. Copy or download it again.") from None
