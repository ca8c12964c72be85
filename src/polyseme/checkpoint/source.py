"""From a model's name to its folder, and from a folder's files to named tensors and back."""

import os
import re
import shutil
import stat
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from polyseme.checkpoint import checksums
from polyseme.checkpoint.containment import contained, require_inside
from polyseme.checkpoint.hub import fetch
from polyseme.checkpoint.pickles import unpickle
from polyseme.checkpoint.publishing import MANIFEST, set_aside
from polyseme.errors import ModelError
from polyseme.files import Place, as_path, damaged, named_within, read_object, replacing
from polyseme.text import schemes

CONFIG = "config.json"
GENERATION = "generation_config.json"
WEIGHTS = "model.safetensors"
HEAD_WEIGHTS = "head.safetensors"
TRAINED_ROWS = "trained_rows.bin"
GENERATOR = "generator"  # a folder, for the masked model that a replaced-token detector was trained beside
PICKLED_WEIGHTS = "pytorch_model.bin"
INDEX_ENDING = ".index.json"  # after a weight file's name, for the list of the shards that stand in for it
WANTED = [
    *[CONFIG, GENERATION, MANIFEST, HEAD_WEIGHTS, TRAINED_ROWS, *schemes.FILES],
    *["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"],
    *["*[Pp]ooling*/config.json", "*[Nn]ormalize*/config.json"],
]
HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@\w[\w.+-]*(/\w[\w.+-]*)*)?", re.ASCII)  # NAME or NAME@REVISION


def locate(model: Place, with_weights: bool = True) -> Path:
    """The folder of a model. A hub name is downloaded and another tool's files are converted, unless that is cached."""
    try:
        path = _path(model, with_weights)
        if (path / CONFIG).is_file():
            for name in WANTED:
                contained(path, path / name)
            require_inside(path, path / GENERATOR)
            return path
        from polyseme.checkpoint.foreign.recognising import foreign_folder  # it writes through this module

        if converted := foreign_folder(path):
            return converted
    except OSError as error:
        raise ModelError(f"Cannot open {model}: {error.strerror}. Check the path and its permissions.") from error
    raise ModelError(f"{model} has no {CONFIG}, so it is not a model. Give a model's folder or its hub name.")


def is_read(name: str) -> bool:
    """Whether a file of this name, beside the weights, has a bearing on a model's results."""
    return name != TRAINED_ROWS and any(fnmatchcase(name, pattern) for pattern in WANTED)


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


def copy_model(source: Path, target: Path, within: Path) -> None:
    """The files directly in a model's folder, which another's folder holds."""
    for file in source.iterdir():
        if not file.is_dir():
            with replacing(target / file.name) as draft:
                shutil.copyfile(contained(within, file), draft)


def weight_files(folder: Path) -> list[Path]:
    files = _stored_as(folder, WEIGHTS) or _stored_as(folder, PICKLED_WEIGHTS)
    if not files:
        raise ModelError(
            f"{folder} has no {WEIGHTS} or {PICKLED_WEIGHTS}. Copy the model again, or choose one with PyTorch weights."
        )
    return files + _stored_as(folder, HEAD_WEIGHTS)


def weight_stamps(folder: Path) -> list[tuple[str, int, int]]:
    """They change when the weights do, and cost no reading."""
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in weight_files(folder)]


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


def _path(model: Place, with_weights: bool) -> Path:
    path = as_path(model)
    if path.is_file():
        return path
    for folder in (path, set_aside(path)):
        if folder.is_dir():
            return folder
    if isinstance(model, str) and HUB_NAME.fullmatch(model):
        return _snapshot(model) if with_weights else fetch(model, WANTED)
    raise ModelError(f"There is no folder or file {model}. Check the path, or give a hub name such as owner/model.")


def _snapshot(name: str) -> Path:
    """What we read of a repository. Pickled weights are fetched only for a model that turns out to have no others."""
    for weights in (WEIGHTS, PICKLED_WEIGHTS):
        folder = fetch(name, [*WANTED, weights, weights + INDEX_ENDING, weights.replace(".", "*-of-*.")])
        if not (folder / CONFIG).exists() or any(folder.glob(f"{weights}*")):
            break
    return folder
