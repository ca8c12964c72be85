"""Converted models in the cache: one for each source, made again when the source changes."""

import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from polyseme.corpus.cache import cache_folder
from polyseme.errors import ModelError, OutputError
from polyseme.files import read_object, write_json, writing
from polyseme.reports.terminal import say

FORMAT = 1  # to be raised with any change to what a conversion writes
STAMP = "source.json"
LARGE = 50_000_000  # bytes


def converted(files: Sequence[Path], convert: Callable[..., None]) -> Path:
    """The folder that `convert(folder, *files)` fills. Of several processes, one does the work and the others wait."""
    reals = [file.resolve() for file in files]
    source = {"format": FORMAT, "files": [[str(real), real.stat().st_size, real.stat().st_mtime_ns] for real in reals]}
    try:
        folder = cache_folder() / "models" / hashlib.sha256(os.fsencode(reals[0])).hexdigest()[:32]
        if _is_current(folder, source):
            return folder
        with writing(folder):
            folder.parent.mkdir(mode=0o700, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not _is_current(folder, source):
                    if (size := reals[0].stat().st_size) >= LARGE:
                        say(f"Converting {files[0]} ({size / 1e6:,.0f} MB), once. The result is kept in {folder}.")
                    _build(folder, source, lambda draft: convert(draft, *files))
    except OutputError as error:
        raise OutputError(f"{error} POLYSEME_CACHE sets where converted models are kept.") from error
    return folder


def _is_current(folder: Path, source: dict[str, Any]) -> bool:
    with suppress(ModelError, OSError):
        return read_object(folder / STAMP) == _stamp(folder, source)
    return False


def _stamp(folder: Path, source: dict[str, Any]) -> dict[str, Any]:
    """With the folder's own files, so that one which was changed, or which a cache cleaner took, is made again."""
    stats = {file.name: file.stat() for file in folder.glob("[!.]*") if file.name != STAMP}
    return source | {"made": {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}}


def _build(folder: Path, source: dict[str, Any], fill: Callable[[Path], None]) -> None:
    draft = folder.with_suffix(".draft")
    for stale in (folder, draft):
        shutil.rmtree(stale, ignore_errors=True)
    try:
        draft.mkdir()
        fill(draft)
        write_json(draft / STAMP, _stamp(draft, source))
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
