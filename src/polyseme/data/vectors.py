"""Writes vectors as a NumPy file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from polyseme.errors import OutputError
from polyseme.files import replacing
from polyseme.packing import Floats


def check_vectors_output(path: Path) -> None:
    if path.suffix.lower() != ".npy" or path.is_dir():
        raise OutputError(f"Vectors cannot be written to {path}. Name a file that ends in .npy.")


@contextmanager
def vectors_file(path: Path, width: int) -> Iterator[Callable[[Floats], None]]:
    """Gives a function to call with each run of rows. The file appears when the block ends."""
    rows = 0
    # Not np.save, which needs every row at once, and whose error on a full disk does not say why.
    with replacing(path) as draft, draft.open("wb") as file:

        def write_header() -> None:
            """NumPy pads it to one size for any number of rows."""
            header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": (rows, width)}
            np.lib.format.write_array_header_1_0(file, header)

        def write(vectors: Floats) -> None:
            nonlocal rows
            rows += len(vectors)
            file.write(np.ascontiguousarray(vectors).data)

        write_header()
        yield write
        file.seek(0)
        write_header()
