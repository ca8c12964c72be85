"""Writing that never damages what was there before, and failures put in words that say what to do."""

import errno
import hashlib
import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from polyseme.errors import ModelError, OptionError, OutputError

Place = str | os.PathLike[str]

_MENDS = {
    errno.ENOSPC: "the disk is full. Free some space, or write to another disk",
    errno.EDQUOT: "your disk quota is used up. Free some space, or write to another disk",
    errno.EROFS: "the disk is read-only. Write somewhere else",
    errno.EISDIR: "it is a folder. Give the name of a file",
    **dict.fromkeys([errno.ENOTDIR, errno.EEXIST], "a file stands where a folder is needed. Choose another path"),
    **dict.fromkeys(
        [errno.EACCES, errno.EPERM],  # Windows reports a file that is open elsewhere in the same way
        "permission is denied. Close it if a program such as Excel has it open, or write somewhere else",
    ),
}


def as_path(place: Place) -> Path:
    if not isinstance(place, str | os.PathLike):
        raise OptionError(f"A path or a name is needed here, not {type(place).__name__}.")
    return Path(os.path.expanduser(place))  # noqa: PTH111 (pathlib's raises on an unknown user)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write into an OutputError about `path`."""
    try:
        yield
    except OSError as error:
        mend = _MENDS.get(error.errno or 0, f"{error.strerror or error}. Check the disk, or write somewhere else")
        raise OutputError(f"Cannot write {path}: {mend}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` only once the block has succeeded."""
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.parent / f".{target.stem[:40]}-{secrets.token_hex(4)}{path.suffix}"
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()  # a refusal shows here, before some library wraps it in an error of its own
            yield draft
            flush(draft)
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def require_writable(file: Path) -> None:
    """Raises now what would otherwise come after long work. It leaves nothing behind, not even a folder."""
    with writing(file):
        nearest = next(folder for folder in Path(os.path.realpath(file)).parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()


def flush(path: Path) -> None:
    """Waits until the file is on the disk: a rename may otherwise survive a power cut that the content does not."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def read_bytes(path: Path) -> bytes:
    """The content of one of a model's files."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise ModelError(f"{path} is missing. Download or copy the model again.") from None
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Check the file and its permissions.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except ValueError as error:
        raise damaged(path, error) from error
    except RecursionError:
        raise damaged(path, "it is nested too deeply") from None


def read_object(path: Path) -> dict[str, Any]:
    """A JSON file of named settings."""
    value = read_json(path)
    if not isinstance(value, dict):
        raise damaged(path, "it holds no JSON object")
    return value


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    with replacing(path) as draft:
        # A lone surrogate, as in an undecodable file name, becomes the JSON escape that reads back as itself.
        draft.write_bytes(text.encode(errors="backslashreplace"))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def named_within(file: Path, name: object) -> Path:
    """The path that one of a model's files refers to. Where a link leads is for `checkpoint.containment`."""
    path = PureWindowsPath(name) if isinstance(name, str) and name.isprintable() else None
    if path is None or path.anchor or ".." in path.parts:
        raise damaged(file, f"{name!r:.80} is not a path inside its folder")
    return file.parent / str(name)


def damaged(path: Path, reason: object) -> ModelError:
    return ModelError(f"{path} is damaged ({reason}). Download or copy the model again.")
