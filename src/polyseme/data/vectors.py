"""Writes vectors as a NumPy file."""

from pathlib import Path

import numpy as np

from polyseme.errors import OutputError
from polyseme.files import replacing
from polyseme.packing import Floats


def check_vectors_output(path: Path) -> None:
    if path.suffix.lower() != ".npy" or path.is_dir():
        raise OutputError(f"Vectors cannot be written to {path}. Name a file that ends in .npy.")


def write_vectors(path: Path, vectors: Floats) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        # Not np.save, whose error on a full disk does not say why.
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(vectors))
        file.write(vectors.data)
