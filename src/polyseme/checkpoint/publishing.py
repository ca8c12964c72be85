"""A model folder appears whole or not at all, and never takes the place of a user's own files.

Beside `out` lies a hidden workspace while it is saved. The new model is written there, the earlier one moves there,
and the new one moves out. Whoever comes next finishes or undoes what a killed process left.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from polyseme.errors import ModelError, OutputError
from polyseme.files import flush, read_object, write_json, writing

MANIFEST = "polyseme.json"
LITTER = (".DS_Store", "._*", "Thumbs.db", "desktop.ini", ".directory")  # left by file managers
NEW, EARLIER, LOCK = "new", "earlier", "lock"


def check_destination(out: Path, overwrite: bool) -> None:
    """Raises now what `publishing` would raise after the work is done."""
    with writing(out):
        if _workspace(out).exists():
            with _working(out):
                pass  # entering puts back a model that a killed process had set aside
        _check_place(out)
        _check_content(out, overwrite)


@contextmanager
def publishing(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yields an empty folder, which becomes `out` once the block has written a model and its polyseme.json there."""
    check_destination(out, overwrite)
    target = _real(out)
    with writing(out), _working(out) as workspace:
        staging = workspace / NEW
        staging.mkdir()
        try:
            yield staging
            _seal(staging)
        except OutputError as error:
            raise OutputError(str(error).replace(str(staging), str(out))) from error
        _check_content(out, overwrite)  # it may have changed meanwhile
        if target.exists():
            target.rename(workspace / EARLIER)
        staging.rename(target)


def set_aside(out: Path) -> Path:
    """Where the earlier model lies, whole, if a process was killed just as it replaced `out`."""
    return _workspace(out) / EARLIER


@contextmanager
def claiming(folder: Path, doing: str) -> Iterator[None]:
    """A working folder for this process alone, which goes if it is left empty. Another run may be `doing` that."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise OutputError(f"Another run is {doing}. Wait for it, or choose another folder.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # once released, the file might be the next run's lock
            (folder / LOCK).unlink()
        lock.release()  # Windows deletes it here
        with suppress(OSError):
            folder.rmdir()


def _real(out: Path) -> Path:
    return Path(os.path.realpath(out))  # a link stays, and leads to the new model


def _workspace(out: Path) -> Path:
    target = _real(out)
    return target.parent / f".{target.name}.saving"


@contextmanager
def _working(out: Path) -> Iterator[Path]:
    """The workspace, for this process alone, empty before and gone after."""
    with claiming(workspace := _workspace(out), f"saving to {out}"):
        _settle(out)
        try:
            yield workspace
        finally:
            _settle(out)


def _settle(out: Path) -> None:
    """Drops an unfinished model, and puts the earlier one back unless its successor has arrived."""
    target, earlier, new = _real(out), set_aside(out), _workspace(out) / NEW
    shutil.rmtree(new, ignore_errors=True)
    if earlier.exists():
        # Renamed before it is deleted, so that half a model is never taken for the earlier one.
        earlier.rename(new if (target / MANIFEST).exists() else target)
        shutil.rmtree(new, ignore_errors=True)


def _seal(staging: Path) -> None:
    files = [path for path in sorted(staging.rglob("*")) if path.is_file()]
    names = [file.relative_to(staging).as_posix() for file in files]
    write_json(staging / MANIFEST, read_object(staging / MANIFEST) | {"files": names})
    for file in files:
        flush(file)


def _check_place(out: Path) -> None:
    target = _real(out)
    if Path.cwd().is_relative_to(target) or os.path.ismount(target):
        what = "is a disk's top folder" if os.path.ismount(target) else "holds the working directory"
        raise OutputError(f"{out} {what}, so it cannot be replaced. Name a folder inside it, such as {out / 'model'}.")
    if os.path.lexists(target) and not target.is_dir():
        raise OutputError(f"{out} is a file, and a model is a folder. Choose another name.")
    parent = next(filter(Path.exists, target.parents))
    if not parent.is_dir():
        raise OutputError(f"Cannot write {out}: {parent} is a file. Choose another path.")
    if not os.access(parent, os.W_OK | os.X_OK):
        raise OutputError(f"Cannot write {out}: you may not write in {parent}. Choose another path.")


def _check_content(out: Path, overwrite: bool) -> None:
    present = {path.relative_to(out) for path in out.iterdir()} if out.exists() else set()
    ours = _listed(out)
    present |= {path.relative_to(out) for name in present & ours for path in (out / name).rglob("*")}
    foreign = sorted(path.as_posix() for path in present - ours if not any(map(path.match, LITTER)))
    if foreign:
        names = ", ".join(foreign[:3]) + (", ..." if len(foreign) > 3 else "")
        raise OutputError(
            f"{out} holds files that Polyseme did not save ({names}). Move them, or choose another folder."
        )
    if ours and not overwrite:
        raise OutputError(f"{out} already holds a model. Pass --overwrite to replace it, or choose another folder.")


def _listed(out: Path) -> set[Path]:
    """The files that a finished model says are its own, and their folders."""
    try:
        files = [Path(name) for name in read_object(out / MANIFEST)["files"]]
    except (ModelError, KeyError, TypeError):
        return set()
    return {path for file in files for path in (file, *file.parents)}
