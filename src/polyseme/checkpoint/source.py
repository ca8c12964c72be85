"""From a model's name to its folder, and from a folder's files to named tensors and back."""

import errno
import json
import os
import re
import stat
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import huggingface_hub as hub
import torch
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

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
HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def locate(model: Place, with_weights: bool = True) -> Path:
    """The folder of a model. A hub name is downloaded and another tool's files are converted, unless that is cached."""
    try:
        path = _path(model, with_weights)
        if (path / CONFIG).is_file():
            return path
        from polyseme.checkpoint.foreign.recognising import foreign_folder  # it writes through this module

        if converted := foreign_folder(path):
            return converted
    except OSError as error:
        raise ModelError(f"Cannot open {model}: {error.strerror}. Check the path and its permissions.") from error
    raise ModelError(f"{model} has no {CONFIG}, so it is not a model. Give a model's folder or its hub name.")


def read_tensors(folder: Path) -> dict[str, Tensor]:
    """Mapped where the format allows: a page is read when it is first used, and writing never changes the file."""
    tensors: dict[str, Tensor] = {}
    for file in weight_files(folder):
        try:
            tensors |= unpickle(file) if file.suffix == ".bin" else load_file(file)
        except FileNotFoundError:
            raise ModelError(f"{file} is missing or unreadable. Download or copy the model again.") from None
        except (SafetensorError, OSError) as error:
            raise damaged(file, error) from error
    return tensors


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as draft:
        usual_mode = stat.S_IMODE(draft.stat().st_mode)
        try:
            dense = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
            save_file(_apart(dense), draft, {"format": "pt", **(metadata or {})})
        except SafetensorError as error:
            if code := re.search(r"os error (\d+)", str(error)):  # all that is left of the system's error
                number = int(code[1])
                raise OSError(number, os.strerror(number), None, number) from error  # Windows reads the last
            raise
        draft.chmod(usual_mode)  # safetensors makes files that only their owner can read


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


def _stored_as(folder: Path, name: str) -> list[Path]:
    """The file of this name, else its shards, else nothing."""
    whole, index = folder / name, folder / (name + INDEX_ENDING)
    if whole.exists():
        return [whole]
    if not index.exists():
        return []
    shards = read_object(index).get("weight_map")
    if not isinstance(shards, dict):
        raise damaged(index, "it has no weight_map")
    return sorted({named_within(index, shard) for shard in shards.values()})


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
        return _cached(model) or _download(model, with_weights)
    raise ModelError(f"There is no folder or file {model}. Check the path, or give a hub name such as owner/model.")


def _cached(name: str) -> Path | None:
    """The cached snapshot, if the hub's list of its files was kept and shows that none we want is missing.

    The hub's client can tell that too, but importing it takes longer than loading a model.
    """
    repository = Path(constants.HF_HUB_CACHE).expanduser().resolve() / f"models--{name.replace('/', '--')}"

    def complete(patterns: list[str]) -> Path:
        commit = (repository / "refs" / "main").read_text()
        folder = repository / "snapshots" / commit
        for file in json.loads((repository / "trees" / f"{commit}.json").read_bytes())["files"]:
            if any(fnmatchcase(file, pattern) for pattern in patterns):
                (folder / file).stat()
        return folder

    try:
        return _snapshot(complete)
    except (OSError, KeyError, TypeError, ValueError):
        return None


def _download(name: str, with_weights: bool) -> Path:
    def fetch(patterns: list[str]) -> Path:
        return Path(hub.snapshot_download(name, allow_patterns=patterns))

    try:
        return _snapshot(fetch) if with_weights else fetch(WANTED)
    except Exception as error:  # the hub's client, its HTTP library and its Rust downloader share no base class
        raise ModelError(_explain(name, error)) from error


def _snapshot(folder_with: Callable[[list[str]], Path]) -> Path:
    """What we read of a repository. Pickled weights are fetched only for a model that turns out to have no others."""
    for weights in (WEIGHTS, PICKLED_WEIGHTS):
        folder = folder_with([*WANTED, weights, weights + INDEX_ENDING, weights.replace(".", "*-of-*.")])
        if not (folder / CONFIG).exists() or any(folder.glob(f"{weights}*")):
            break
    return folder


def _explain(name: str, error: Exception) -> str:
    if isinstance(error, hub.errors.GatedRepoError):
        return f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
    if isinstance(error, hub.errors.RepositoryNotFoundError | hub.errors.HFValidationError):
        return f"{name} is neither a folder nor a model on the hub. Check the spelling, or `hf auth login` if private."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        return f"Cannot store {name} in the hub's cache: {error.strerror}. Make room, or set HF_HOME to another folder."
    return (
        f"{name} is not a folder, and could not be downloaded ({type(error).__name__}). "
        "Check the name and the network, and that HF_HUB_OFFLINE is not set; then try again."
    )
