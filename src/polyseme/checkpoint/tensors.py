"""From a folder's files to named tensors, and back."""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from polyseme.checkpoint import checksums
from polyseme.checkpoint.containment import contained
from polyseme.checkpoint.pickles import unpickle
from polyseme.checkpoint.source import HEAD_WEIGHTS, INDEX_ENDING, PICKLED_WEIGHTS, WEIGHTS
from polyseme.errors import ModelError
from polyseme.files import damaged, file_digest, named_within, read_object, replacing


def read_tensors(folder: Path) -> dict[str, Tensor]:
    """Mapped where the format allows: a page is read when it is first used, and writing never changes the file."""
    tensors: dict[str, Tensor] = {}
    for file in weight_files(folder):
        try:
            tensors |= unpickle(file) if file.suffix == ".bin" else _checked_tensors(file)
        except FileNotFoundError:
            raise ModelError(f"{file} is missing or unreadable. Download or copy the model again.") from None
        except (SafetensorError, OSError) as error:
            raise damaged(file, error) from error
    return tensors


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None, whole_checksum: bool = False
) -> None:
    with replacing(path) as draft:
        usual_mode = stat.S_IMODE(draft.stat().st_mode)
        try:
            dense = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
            save_file(
                _apart(dense), draft, {"format": "pt", **(metadata or {}), **checksums.placeholder(whole_checksum)}
            )
        except SafetensorError as error:
            if code := re.search(r"os error (\d+)", str(error)):  # all that is left of the system's error
                number = int(code[1])
                raise OSError(number, os.strerror(number), None, number) from error  # Windows reads the last
            raise
        draft.chmod(usual_mode)  # safetensors makes files that only their owner can read
        checksums.sign(draft)


def weight_files(folder: Path) -> list[Path]:
    files = _stored_as(folder, WEIGHTS) or _stored_as(folder, PICKLED_WEIGHTS)
    if not files:
        raise ModelError(
            f"{folder} has no {WEIGHTS} or {PICKLED_WEIGHTS}. Copy the model again, or choose one with PyTorch weights."
        )
    return files + _stored_as(folder, HEAD_WEIGHTS)


def weight_stamps(folder: Path) -> list[str]:
    """By content, so that a copy or another download has the same."""
    return list(map(file_digest, weight_files(folder)))


def _checked_tensors(file: Path) -> dict[str, Tensor]:
    tensors = load_file(file)
    if not checksums.is_intact(file):
        raise ModelError(
            f"{file} is damaged: it does not match its checksum. Copy the model again; "
            f"or if you changed it on purpose, save it without {checksums.KEY} in its metadata."
        )
    return tensors


def _stored_as(folder: Path, name: str) -> list[Path]:
    """The file of this name, else its shards, else nothing."""
    whole, index = (contained(folder, folder / each) for each in (name, name + INDEX_ENDING))
    if whole.exists():
        return [whole]
    if not index.exists():
        return []
    shards = read_object(index).get("weight_map")
    if not isinstance(shards, dict):
        raise damaged(index, "it has no weight_map")
    return [contained(folder, file) for file in sorted({named_within(index, shard) for shard in shards.values()})]


def _apart(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Contiguous tensors, with a copy for each that overlaps another in memory: safetensors refuses those."""
    apart, ends = {}, dict[torch.device, int]()
    for name, tensor in sorted(tensors.items(), key=lambda item: item[1].data_ptr()):
        if tensor.data_ptr() < ends.get(tensor.device, 0):
            apart[name] = tensor.clone()
        else:
            apart[name], ends[tensor.device] = tensor, tensor.data_ptr() + tensor.nbytes
    return apart
