"""Tensors from PyTorch's pickled files, with none of their code run."""

import pickle
import struct
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from polyseme.errors import ModelError
from polyseme.files import damaged

_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {"Float": torch.float32, "Double": torch.float64, "Half": torch.float16, "BFloat16": torch.bfloat16}
_STORAGES |= {"Long": torch.int64, "Int": torch.int32, "Byte": torch.uint8, "Bool": torch.bool}


def unpickle(file: Path, nested_under: str | None = None) -> dict[str, Tensor]:
    """Reading stops at any function or class that is not part of a tensor, before it is run."""
    zipped = zipfile.is_zipfile(file)
    with file.open("rb") as stream:
        try:
            if zipped:
                content = _unwrapped(torch.load(file, weights_only=True, map_location="cpu", mmap=True), nested_under)
            else:
                content = _read_old_format(stream, file.stat().st_size, nested_under)
        except Exception as error:  # a broken pickle can raise almost anything
            if isinstance(error, MemoryError) or "allocate memory" in str(error):
                raise
            forbidden = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
            if not forbidden:
                raise damaged(file, "it is not a whole PyTorch file") from error  # torch's words urge an unsafe retry
            content = None
    if isinstance(content, dict) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in content.items()):
        if not all(_is_stored(tensor, file) for tensor in content.values()):
            raise damaged(file, "a tensor lacks the values that its shape promises")
        return {name: tensor.detach() for name, tensor in content.items()}
    raise ModelError(
        f"{file} holds something other than named tensors, so Polyseme does not open it. "
        "Ask its author for a model.safetensors, or choose another model."
    )


def _is_stored(tensor: Tensor, file: Path) -> bool:
    """A few bytes can stand for a tensor of any size: one that repeats a value, is sparse, or has no data."""
    return tensor.layout == torch.strided and tensor.is_cpu and tensor.nbytes <= file.stat().st_size


@dataclass(frozen=True)
class _View:
    """Stands for a tensor while the pickle is read, so that the pickle never has a real one to work on."""

    storage: Any
    offset: Any
    shape: Any
    strides: Any

    def of(self, storages: dict[str, Tensor]) -> Tensor:
        return storages[self.storage].as_strided(self.shape, self.strides, self.offset)  # which checks the bounds


class _TensorUnpickler(pickle.Unpickler):
    """Notes each storage's type in `dtypes`, by its name."""

    def __init__(self, stream: BufferedReader, dtypes: dict[str, torch.dtype]) -> None:
        super().__init__(stream)
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *parts: _View(*parts[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "torch" | "torch.cuda", _ if name.removesuffix("Storage") in _STORAGES:
                return name.removesuffix("Storage")
        raise pickle.UnpicklingError(f"it asks for the GLOBAL {module}.{name}")

    def persistent_load(self, description: Any) -> Any:
        _, kind, name, _, _, *part_of_another = description
        if any(part_of_another):
            raise ValueError("a view of a storage")
        self._dtypes[name] = _STORAGES[kind]
        return name


def _read_old_format(stream: BufferedReader, size: int, nested_under: str | None) -> Any:
    """From before PyTorch 1.6, as many older checkpoints are. torch itself now opens it only without restrictions.

    Five pickles follow each other: a magic number, a version, facts about the machine, the content, and the names of
    its storages. Then comes each storage, as its length and its bytes.
    """
    dtypes: dict[str, torch.dtype] = {}
    magic, _, machine, content, names = (_TensorUnpickler(stream, dtypes).load() for _ in range(5))
    if magic != _MAGIC or not machine["little_endian"]:
        raise ValueError("another format")
    storages = {name: _read_storage(stream, size, dtypes[name]) for name in names}
    if not isinstance(content := _unwrapped(content, nested_under), dict):
        return None
    return {name: each.of(storages) if isinstance(each, _View) else None for name, each in content.items()}


def _read_storage(stream: BufferedReader, size: int, dtype: torch.dtype) -> Tensor:
    (count,) = struct.unpack("<Q", stream.read(8))
    if count * dtype.itemsize > size - stream.tell():
        raise EOFError
    raw = torch.empty(count * dtype.itemsize, dtype=torch.uint8)
    stream.readinto(raw.numpy().data)
    return raw.view(dtype)


def _unwrapped(content: Any, nested_under: str | None) -> Any:
    return content.get(nested_under, content) if nested_under and isinstance(content, dict) else content
