"""Which original's model a path stands for."""

import re
from collections.abc import Sequence
from pathlib import Path

from polyseme.checkpoint.containment import contained
from polyseme.checkpoint.foreign.conversions import converted
from polyseme.checkpoint.foreign.elmo import convert_elmo
from polyseme.checkpoint.foreign.fastai import convert_awd_lstm
from polyseme.checkpoint.foreign.stream import GZIP
from polyseme.checkpoint.foreign.vector_files import convert_vectors, no_model, reader_for
from polyseme.checkpoint.source import CONFIG
from polyseme.errors import ModelError

_HDF5 = b"\x89HDF\r\n\x1a\n"
_OPTIONS, _WEIGHTS, _TOKENS, _STATE = "*options*.json", "*weights*.hdf5", "itos*.pkl", "*.pth"


def foreign_folder(path: Path) -> Path | None:
    """The model folder made from a file, or from the pair of files in a folder. None for a folder that has none."""
    if path.is_file():
        return _from_file(path)
    for pattern in (_WEIGHTS, _STATE):
        found = _visible(path, pattern)
        if found and (pattern == _WEIGHTS or _visible(path, _TOKENS)):
            if len(found) > 1:
                raise ModelError(f"{path} holds several models ({_names(found)}). Give the path of one of these files.")
            return _from_pair(contained(path, found[0]), is_elmo=pattern == _WEIGHTS)
    return None


def _from_file(file: Path) -> Path:
    with file.open("rb") as stream:
        head = stream.read(1 << 16)
    if reader_for(head) or head.startswith(GZIP):
        return converted([file], convert_vectors)
    if head.startswith(_HDF5):
        return _from_pair(file, is_elmo=True)
    if head.lstrip().startswith(b"{") and b'"lstm"' in head and b'"projection_dim"' in head:
        return converted([_partner(file, _WEIGHTS, "ELMo's weights"), file], convert_elmo)
    if file.match(_TOKENS):
        return converted([_partner(file, _STATE, "fastai's weights"), file], convert_awd_lstm)
    if (file.parent / CONFIG).is_file():
        raise ModelError(f"{file} is a file, and no file of word vectors. For the model beside it, give {file.parent}.")
    if file.match(_STATE):
        return _from_pair(file, is_elmo=False)
    raise no_model(file, head)


def _from_pair(weights: Path, is_elmo: bool) -> Path:
    if is_elmo:
        return converted([weights, _partner(weights, _OPTIONS, "ELMo's options")], convert_elmo)
    return converted([weights, _partner(weights, _TOKENS, "fastai's list of tokens")], convert_awd_lstm)


def _partner(file: Path, pattern: str, what: str) -> Path:
    """The file beside it that is named most like it, as `small_options.json` is like `small_weights.hdf5`."""
    found = _visible(file.parent, pattern)
    alike = [other for other in found if _model_name(other) == _model_name(file)] or found
    if not alike:
        raise ModelError(f"{file} needs {what} beside it, in a file named like {pattern}. Copy that there.")
    if len(alike) > 1:
        raise ModelError(f"Several files may be {what} for {file} ({_names(alike)}). Put the pair in its own folder.")
    return contained(file.parent, alike[0])


def _model_name(file: Path) -> str:
    return re.sub("(lm_)?weights|options|itos|lstm", "", file.stem)


def _visible(folder: Path, pattern: str) -> list[Path]:
    return sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))  # macOS adds "._" twins


def _names(files: Sequence[Path]) -> str:
    return ", ".join(file.name for file in files)
