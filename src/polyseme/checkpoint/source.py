"""From a model's name to its folder."""

import re
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from polyseme.checkpoint.containment import contained, require_inside
from polyseme.checkpoint.hub import fetch
from polyseme.checkpoint.publishing import MANIFEST, set_aside
from polyseme.errors import ModelError
from polyseme.files import Place, as_path, replacing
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


def copy_model(source: Path, target: Path, within: Path) -> None:
    """The files directly in a model's folder, which another's folder holds."""
    for file in source.iterdir():
        if not file.is_dir():
            with replacing(target / file.name) as draft:
                shutil.copyfile(contained(within, file), draft)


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
