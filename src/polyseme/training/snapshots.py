"""An unfinished run on disk, so that the same command goes on where it stopped."""

import json
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from polyseme.checkpoint.checksums import KEY, is_intact
from polyseme.checkpoint.publishing import LOCK, claiming
from polyseme.checkpoint.tensors import write_tensors
from polyseme.errors import OptionError, OutputError
from polyseme.files import writing
from polyseme.reports.terminal import say
from polyseme.training.ranks import ALONE, Ranks


class Snapshots:
    """One file, replaced whole: tensors, and in its header the plan and how far it has come.

    Where weights are sharded, each rank's tensors go to a new file of its own. The one file then only names those,
    and is replaced once they are all whole. Every rank makes every call.
    """

    def __init__(self, path: Path, ranks: Ranks = ALONE) -> None:
        self.path, self.ranks = path, ranks
        self._shard_folder = path.with_suffix(".shards")

    def part(self, index: int) -> "Snapshots":
        """For one of several runs toward the same model."""
        return Snapshots(self.path.with_suffix(f".{index}.safetensors"), self.ranks)

    def write(self, notes: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        """If one rank cannot, all raise its OutputError."""
        ranks, shards = self.ranks, []
        if ranks.shard:
            edition = ranks.agreed(secrets.token_hex(4))
            shards = [f"{edition}-{index}.safetensors" for index in range(ranks.count)]
            with self._together():
                write_tensors(self._shard_folder / shards[ranks.index], tensors, whole_checksum=True)
        with self._together():
            if ranks.is_first:
                header = {"notes": json.dumps(notes), "shards": json.dumps(shards)}
                write_tensors(self.path, {} if shards else tensors, header, whole_checksum=True)
                for file in self._shard_folder.glob("*"):
                    if file.name not in shards:
                        with suppress(OSError):
                            file.unlink()

    def notes(self) -> dict[str, Any] | None:
        try:
            header = _header(self.path) if self.path.exists() else None
            notes = header and dict(json.loads(header["notes"]))
        except (SafetensorError, KeyError, ValueError):
            header, notes = {}, None
        if any(other != header for other in self.ranks.gathered(header)):
            raise OutputError(
                f"The processes do not all find the same unfinished run in {self.path.parent}. "
                "Put --out on storage that every machine shares, or delete that folder on each to start again."
            )
        if header is None:
            if self.path.suffixes[:1] == [".0"] and any(self.path.parent.glob("*.safetensors")):
                say("An unfinished run for this folder had other data or options, so this one starts afresh.")
            return None
        if not notes or not all(self.ranks.gathered(self._is_whole())):
            say(f"{self.path} is damaged, so the run starts again.")
            return None
        return notes

    def read_into(self, tensors: Mapping[str, Tensor]) -> None:
        """A rank that holds only some rows of a stored tensor takes those."""
        with safe_open(self._own_file(), "pt") as file:
            for name, tensor in tensors.items():
                stored = file.get_tensor(name)
                tensor.detach().copy_(stored if stored.shape == tensor.shape else self.ranks.own_rows(stored))

    def _is_whole(self) -> bool:
        return _is_whole(self.path) and ((own := self._own_file()) == self.path or _is_whole(own))

    def _own_file(self) -> Path:
        shards: list[str] = json.loads(_header(self.path).get("shards", "[]"))
        if shards and not (self.ranks.shard and self.ranks.count == len(shards)):
            raise OptionError(
                f"The unfinished run in {self.path.parent} is in {len(shards)} shards. "
                f"Go on with --shard and {len(shards)} processes, or delete that folder to start again."
            )
        return self._shard_folder / Path(shards[self.ranks.index]).name if shards else self.path

    @contextmanager
    def _together(self) -> Iterator[None]:
        refusal = None
        try:
            yield
        except OutputError as error:
            refusal = str(error)
        for message in filter(None, self.ranks.gathered(refusal)):
            raise OutputError(message)


def unfinished_folder(out: Path) -> Path:
    target = out.resolve()
    return target.parent / f".{target.name}.unfinished"


@contextmanager
def snapshots_for(out: Path, fingerprint: str, ranks: Ranks = ALONE) -> Iterator[Snapshots]:
    """Each set of data and options has its own, so a mistyped command loses nothing. All go once a run succeeds."""
    folder = unfinished_folder(out)
    with _kept(folder, out) if ranks.is_first else nullcontext():
        yield Snapshots(folder / f"{ranks.agreed(fingerprint)}.safetensors", ranks)
        ranks.wait()  # for the first to have saved the model


@contextmanager
def _kept(folder: Path, out: Path) -> Iterator[None]:
    """The folder, for this run alone. It stays only after a failure, and only if it holds a snapshot."""
    with ExitStack() as held:
        with writing(out):
            held.enter_context(claiming(folder, f"training into {out}"))
            for draft in folder.glob(".*"):  # half-written when a process was killed
                draft.unlink()
        finished = False
        try:
            yield
            finished = True
        finally:
            if finished or not any(folder.glob("*.safetensors")):
                _empty(folder)


def _empty(folder: Path) -> None:
    for path in set(folder.glob("*")) - {folder / LOCK}:
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _header(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return file.metadata() or {}


def _is_whole(path: Path) -> bool:
    try:
        return KEY in _header(path) and is_intact(path)  # opening checks the file's length
    except (SafetensorError, OSError):
        return False
