"""A checksum inside a safetensors file. A tool that saves changed weights drops it, and damage does not."""

import json
import os
import zlib
from pathlib import Path
from typing import BinaryIO

KEY = "polyseme_checksum"
_BLANK = "00000000"
_SAMPLES, _STRETCH = 64, 1 << 14  # stretches, and the bytes in each


def placeholder(whole: bool) -> dict[str, str]:
    """Metadata that `sign` fills in. The sum covers every byte, or else a sample that is quick to read."""
    return {KEY: f"{'whole' if whole else 'sample'}:{_BLANK}"}


def sign(path: Path) -> None:
    with path.open("rb+") as file:
        length, header = _header(file)
        stated = header["__metadata__"]
        stated[KEY] = _checksum(file, header)
        header["__metadata__"] = dict(sorted(stated.items()))  # safetensors writes them in no fixed order
        text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
        assert len(text) <= length
        file.seek(8)
        file.write(text.ljust(length))


def is_intact(path: Path) -> bool:
    """For a file that safetensors has opened. One with no checksum passes."""
    with path.open("rb") as file:
        _, header = _header(file)
        stated = (header.get("__metadata__") or {}).get(KEY)
        return stated is None or stated == _checksum(file, header)


def _header(file: BinaryIO) -> tuple[int, dict[str, dict[str, str]]]:
    length = int.from_bytes(file.read(8), "little")
    return length, json.loads(file.read(length))


def _checksum(file: BinaryIO, header: dict[str, dict[str, str]]) -> str:
    """Of the header and of what follows in the file, which is read and not mapped: a sample takes no memory."""
    extent = header["__metadata__"][KEY].partition(":")[0]
    unsigned = header | {"__metadata__": header["__metadata__"] | {KEY: extent} if extent == "whole" else {}}
    total, start = zlib.crc32(json.dumps(unsigned, sort_keys=True).encode()), file.tell()
    size = file.seek(0, os.SEEK_END) - start
    if extent == "whole" or size <= _SAMPLES * _STRETCH:
        places = list(range(0, size, _STRETCH))
    else:
        places = [(size - _STRETCH) * index // (_SAMPLES - 1) for index in range(_SAMPLES)]
    for place in places:
        file.seek(start + place)
        total = zlib.crc32(file.read(_STRETCH), total)
    return f"{extent}:{total:08x}"
