"""A model's folder may come from anyone, so it cannot send us to files elsewhere."""

import os
from pathlib import Path

from polyseme.checkpoint.hub import blob_folders
from polyseme.errors import ModelError


def contained(folder: Path, file: Path) -> Path:
    """`file`, once it is known to be absent, or to be a plain file that `folder` itself holds."""
    if not os.path.lexists(file):
        return file
    require_inside(folder, file)
    if not file.is_file():  # a pipe or a device might never end, and a broken link would pass for an absent file
        raise ModelError(f"{file} is not a plain file. Download or copy the model again.")
    return file


def require_inside(folder: Path, path: Path) -> None:
    home, real = Path(os.path.realpath(folder)), Path(os.path.realpath(path))
    if not any(map(real.is_relative_to, (home, *blob_folders(home)))):
        raise ModelError(
            f"{path} leads out of its model's folder, so Polyseme does not open it. "
            "If you trust the link, put a copy in its place."
        )
