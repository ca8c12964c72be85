"""Links this environment's torch, and what torch requires, into a folder: they are gigabytes to install again."""

import sys
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement


def link(requirement, folder):
    installed = distribution(requirement.name)
    for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
        if not (folder / name).exists():
            (folder / name).symlink_to(installed.locate_file(name))
    for each in map(Requirement, installed.requires or []):
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in requirement.extras or [""]):
            link(each, folder)


link(Requirement("torch"), Path(sys.argv[1]))
