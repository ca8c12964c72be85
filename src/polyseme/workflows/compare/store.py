"""The output folder: finished cells, locks, and files that never take the place of a user's own."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from polyseme.checkpoint.publishing import check_destination
from polyseme.errors import Error
from polyseme.files import file_digest, read_object, write_json, writing
from polyseme.reports.terminal import say
from polyseme.workflows.naming import key_of, stem_of


@dataclass(frozen=True)
class Result:
    """What one cell found."""

    scores: dict[str, float]  # the headline first
    intervals: dict[str, list[float]]  # over the test rows
    seconds: float = 0.0  # of fine-tuning
    parameters: int | None = None
    speed: float | None = None  # rows predicted in a second
    validation: dict[str, float] = field(default_factory=dict)
    pretraining: dict[str, float] = field(default_factory=dict)  # "seconds", "tokens", "parameters" outside the tables
    warnings: list[str] = field(default_factory=list)
    folder: str | None = None  # within the output folder, if the model was kept


class Store:
    def __init__(self, out: Path) -> None:
        self.out, self._own = out, out / ".compare"
        with writing(out):
            (self._own / "locks").mkdir(parents=True, exist_ok=True)

    def result(self, key: str) -> Result | None:
        try:
            stored = read_object(self._own / "cells" / f"{key}.json")
            return Result(**stored) if stored.pop("checksum", None) == key_of(key, stored) else None
        except (Error, TypeError):  # missing or damaged: either way it is to be run
            return None

    def record(self, key: str, result: Result) -> None:
        stored = asdict(result)
        write_json(self._own / "cells" / f"{key}.json", stored | {"checksum": key_of(key, stored)})

    def scratch(self, key: str) -> Path:
        return self._own / "models" / key

    def model_folder(self, kind: str, name: str, key: str) -> Path:
        return self.out / kind / f"{stem_of(name)[:40]}-{key[:10]}"

    def discard(self, model: Path) -> None:
        """Unless someone has put a file of their own in it."""
        with suppress(Error):
            check_destination(model, overwrite=True)
            shutil.rmtree(model, ignore_errors=True)

    @contextmanager
    def turn(self, key: str, waits: bool = True) -> Iterator[bool]:
        """Whether this process alone may work on `key`, which it always may if it waits."""
        lock = FileLock(self._own / "locks" / key)
        with writing(self.out):
            try:
                lock.acquire(blocking=False)
            except Timeout:
                if waits:
                    say(f"Waiting for another run in {self.out}.")
                    lock.acquire()
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def publish(self, stem: str, writers: Mapping[str, Callable[[Path], None]]) -> list[Path]:
        """Writes a file for each suffix, under the first name that holds nothing but our own untouched work."""
        with self.turn("outputs"):
            ledger, written = self._own / "outputs.json", dict[str, str]()
            with suppress(Error):
                written = read_object(ledger)

            def is_free(path: Path) -> bool:
                if not path.is_file() or path.is_symlink():
                    return not (path.exists() or path.is_symlink())
                return written.get(path.name) == file_digest(path)

            names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
            options = ([self.out / f"{name}{suffix}" for suffix in writers] for name in names)
            with writing(self.out):
                paths = next(paths for paths in options if all(map(is_free, paths)))
                for path, write in zip(paths, writers.values(), strict=True):
                    write(path)
                    write_json(ledger, written := written | {path.name: file_digest(path)})
        return paths
