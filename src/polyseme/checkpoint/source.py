"""From a model's name to its folder, and from a folder's files to named tensors and back."""

import errno
import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

import huggingface_hub as hub
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from polyseme.checkpoint.publishing import MANIFEST, set_aside
from polyseme.errors import ModelError
from polyseme.files import Place, as_path, damaged, named_within, read_object, replacing

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
WANTED = [
    *[CONFIG, MANIFEST, WEIGHTS, INDEX, "model*-of-*.safetensors"],
    *["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt"],
    *["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"],
    *["*[Pp]ooling*/config.json", "*[Nn]ormalize*/config.json"],
]
HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def locate(model: Place) -> Path:
    """The folder of a model, which is downloaded first if it is a hub name and not yet all in the cache."""
    try:
        folder = _folder(model)
        if (folder / CONFIG).is_file():
            return folder
    except OSError as error:
        raise ModelError(f"Cannot open {model}: {error.strerror}. Check the path and its permissions.") from error
    raise ModelError(f"{model} has no {CONFIG}, so it is not a model. Give a model's folder or its hub name.")


def read_tensors(folder: Path) -> dict[str, Tensor]:
    """Mapped, not copied: a page is read when it is first used, and writing to it never changes the file."""
    tensors: dict[str, Tensor] = {}
    for file in _weight_files(folder):
        try:
            tensors |= load_file(file)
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
            save_file(dense, draft, {"format": "pt", **(metadata or {})})
        except SafetensorError as error:
            if code := re.search(r"os error (\d+)", str(error)):  # all that is left of the system's error
                number = int(code[1])
                raise OSError(number, os.strerror(number), None, number) from error  # Windows reads the last
            raise
        draft.chmod(usual_mode)  # safetensors makes files that only their owner can read


def _weight_files(folder: Path) -> list[Path]:
    if (folder / WEIGHTS).exists():
        return [folder / WEIGHTS]
    if (folder / INDEX).exists():
        shards = read_object(folder / INDEX).get("weight_map")
        if not isinstance(shards, dict):
            raise damaged(folder / INDEX, "it has no weight_map")
        return sorted({named_within(folder / INDEX, name) for name in shards.values()})
    if any(folder.glob("pytorch_model*.bin")):
        raise ModelError(
            f"{folder} has its weights only in pytorch_model.bin, a pickle, which Polyseme does not open. "
            f"Load it in transformers and call save_pretrained to get a {WEIGHTS}."
        )
    raise ModelError(f"{folder} has no {WEIGHTS}. Copy the model again, or choose one that has safetensors weights.")


def _folder(model: Place) -> Path:
    path = as_path(model)
    if path.is_file():
        raise ModelError(f"{model} is a file, and a model is a folder. Give the folder that holds {CONFIG}.")
    for folder in (path, set_aside(path)):
        if folder.is_dir():
            return folder
    if isinstance(model, str) and HUB_NAME.fullmatch(model):
        return _cached(model) or _download(model)
    raise ModelError(f"There is no folder {model}. Check the path, or give a hub name such as owner/model.")


def _cached(name: str) -> Path | None:
    """The cached snapshot, if the hub's list of its files was kept and shows that none we want is missing."""
    try:
        hub.get_cached_repo_tree(name)  # without it, any snapshot would pass for complete
        return Path(hub.snapshot_download(name, allow_patterns=WANTED, local_files_only=True))
    except (hub.errors.CachedRepoTreeNotFoundError, OSError, ValueError):
        return None


def _download(name: str) -> Path:
    try:
        return Path(hub.snapshot_download(name, allow_patterns=WANTED))
    except Exception as error:  # the hub's client, its HTTP library and its Rust downloader share no base class
        raise ModelError(_explain(name, error)) from error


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
