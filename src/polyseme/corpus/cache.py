"""A source is tokenised once. Its ids are kept under a name that is the hash of everything that decides them."""

import hashlib
import json
import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from polyseme.corpus.tokens import Tokens as Tokens
from polyseme.corpus.tokens import write_tokens
from polyseme.data.corpora import Source
from polyseme.errors import OutputError
from polyseme.files import as_path, read_object, write_json, writing
from polyseme.text.tokenizer import Tokenizer

FORMAT = 2  # to be raised with any change to the files, or to how documents and sentences are found
_DRAFT, _LOCK = ".draft", ".lock"
_CHECKSUM = "checksum"


def cache_folder() -> Path:
    caches = as_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    folder = as_path(os.environ.get("POLYSEME_CACHE") or caches / "polyseme")
    with writing(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # ids spell out the user's text
    return folder


def tokenised(source: Source, tokenizer: Tokenizer, by_sentence: bool) -> Tokens:
    """Of several processes that ask at once, one does the work and the others wait."""
    if source.languages and set(source.languages) <= set(tokenizer.languages):
        tokenizer = tokenizer.in_language(*source.languages)
    try:
        with writing(root := cache_folder() / "tokens"):
            root.mkdir(mode=0o700, exist_ok=True)
            _sweep(root)
            folder = root / _key(source, tokenizer, by_sentence)
            with FileLock(folder.with_suffix(_LOCK)):
                return _intact(folder) or _built(folder, source, tokenizer, by_sentence)
    except OutputError as error:
        raise OutputError(f"{error} POLYSEME_CACHE sets where tokenised text is kept.") from error


def _key(source: Source, tokenizer: Tokenizer, by_sentence: bool) -> str:
    facts = [FORMAT, list(source.digests().values()), source.reading(), _digests(tokenizer), by_sentence]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def _digests(tokenizer: Tokenizer) -> dict[str, str]:
    with TemporaryDirectory() as name:
        tokenizer.save(folder := Path(name))
        settings = folder / "tokenizer_config.json"
        write_json(settings, read_object(settings) | {"model_max_length": None})  # it changes no id
        return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(folder.iterdir())}


def _intact(folder: Path) -> Tokens | None:
    with suppress(OSError):
        if (folder / _CHECKSUM).read_bytes() == _checksum(folder):
            return Tokens.open(folder)
    return None


def _checksum(folder: Path) -> bytes:
    """Of every byte. That is less to read than the source, which the key has just hashed."""
    total = 0
    for path in sorted(set(folder.glob("[!.]*")) - {folder / _CHECKSUM}):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                total = zlib.crc32(block, total)
    return b"%08x" % total


def _built(folder: Path, source: Source, tokenizer: Tokenizer, by_sentence: bool) -> Tokens:
    draft = folder.with_suffix(_DRAFT)
    for damaged in (folder, draft):
        shutil.rmtree(damaged, ignore_errors=True)
    try:
        draft.mkdir()
        write_tokens(draft, source, tokenizer, by_sentence)
        source.require_unchanged()
        (draft / _CHECKSUM).write_bytes(_checksum(draft))
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    if (tokens := Tokens.open(folder)) is None:
        raise OutputError(f"Cannot read {folder}, which was just written. Check its disk.")
    return tokens


def _sweep(root: Path) -> None:
    """Removes what killed processes left. A draft that is being written is locked."""
    for draft in root.glob(f"*{_DRAFT}"):
        with suppress(Timeout), FileLock(draft.with_suffix(_LOCK), timeout=0):
            shutil.rmtree(draft, ignore_errors=True)
