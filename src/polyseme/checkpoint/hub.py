"""A model's files from the hub, by way of the cache that other tools share."""

import errno
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants

from polyseme.errors import ModelError

_COMMIT = re.compile("[0-9a-f]{40}")
_LONGEST_WAIT = 86_400  # seconds. People write a huge number for no limit, and that overflows a socket's timer
_UNSTORABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)


def fetch(model: str, patterns: Sequence[str]) -> Path:
    """The folder with those of the files of NAME or NAME@REVISION. What is cached needs no network."""
    name, _, revision = model.partition("@")
    return _cached(name, revision or "main", patterns) or _downloaded(name, revision or None, patterns)


def commit_of(folder: Path) -> str | None:
    """If the folder is one of the cache's snapshots."""
    return folder.name if folder.parent.name == "snapshots" and _COMMIT.fullmatch(folder.name) else None


def blob_folders(folder: Path) -> list[Path]:
    """Where a snapshot's links lead: to its repository's files, and on to those that repositories share."""
    snapshot = next(filter(commit_of, (folder, *folder.parents)), None)
    if snapshot is None or len(snapshot.parents) < 3 or not snapshot.parents[1].name.startswith("models--"):
        return []
    repository, cache = snapshot.parents[1:3]
    is_a_cache = cache == Path(constants.HF_HUB_CACHE).expanduser().resolve() or (cache / "CACHEDIR.TAG").is_file()
    return [repository / "blobs", *[cache / "blobs"] * is_a_cache]


def _cached(name: str, revision: str, patterns: Sequence[str]) -> Path | None:
    """The snapshot, if the hub's list of its files was kept and shows that none we want is missing.

    The hub's client can tell that too, but importing it takes longer than loading a model.
    """
    repository = Path(constants.HF_HUB_CACHE).expanduser().resolve() / f"models--{name.replace('/', '--')}"
    try:
        commit = revision if _COMMIT.fullmatch(revision) else (repository / "refs" / revision).read_text()
        folder = repository / "snapshots" / commit
        for file, facts in json.loads((repository / "trees" / f"{commit}.json").read_bytes())["files"].items():
            is_wanted = any(fnmatchcase(file, pattern) for pattern in patterns)
            if is_wanted and (size := (folder / file).stat().st_size) != facts["size"]:
                raise ModelError(  # and not fetched over, since someone may have meant to edit it
                    f"{folder / file} has {size:,} bytes, and the hub's has {facts['size']:,}. "
                    f"Fetch it again: hf download {name} {file} --revision {commit} --force-download"
                )
    except (OSError, AttributeError, KeyError, TypeError, ValueError):
        return None
    return folder


def _downloaded(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    try:
        with _impatient():
            return Path(hub.snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # the hub's client, its HTTP library and its Rust downloader share no base class
        raise ModelError(_explain(name, revision, error)) from error


@contextmanager
def _impatient() -> Iterator[None]:
    """The client limits its wait for a file, but would wait for ever for a commit or a list of files."""

    def limit(request: Any) -> None:
        waits = request.extensions["timeout"]
        request.extensions["timeout"] = {
            stage: min(wait or constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT) for stage, wait in waits.items()
        }

    hooks = hub.get_session().event_hooks["request"]
    hooks.append(limit)
    try:
        yield
    finally:
        hooks.remove(limit)


def _explain(name: str, revision: str | None, error: Exception) -> str:
    if isinstance(error, hub.errors.GatedRepoError):
        return f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
    if isinstance(error, hub.errors.RepositoryNotFoundError | hub.errors.HFValidationError):
        return f"{name} is neither a folder nor a model on the hub. Check the spelling, or `hf auth login` if private."
    if any(isinstance(each, hub.errors.RevisionNotFoundError) for each in (error, error.__cause__)):
        return f"{name} has no revision {revision}. Give one of its commits, tags or branches."
    if isinstance(error, OSError) and error.errno in _UNSTORABLE:
        return f"Cannot store {name} in the hub's cache: {error.strerror}. Make room, or set HF_HOME to another folder."
    return (
        f"{name}{f'@{revision}' if revision else ''} is not a folder, and could not be downloaded "
        f"({type(error).__name__}). Check the name and the network, and that HF_HUB_OFFLINE is not set; then try again."
    )
