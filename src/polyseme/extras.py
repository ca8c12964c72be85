"""What only some users need, and the command that installs it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from polyseme.errors import Error, OptionError


@contextmanager
def needing(extra: str, subject: str, error: type[Error] = OptionError) -> Iterator[None]:
    """Goes around the imports of an extra's packages. `subject` begins the message if one is missing."""
    try:
        yield
    except ImportError as cause:
        raise error(f"{subject} needs the extra '{extra}' ({cause}). Install it: {install_command(extra)}") from None


def install_command(extra: str) -> str:
    """It names the extra's own packages: Polyseme is not on PyPI, so its name could fetch a stranger's package."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    wanted = [
        f'"{each.name}{each.specifier}"'  # every shell reads double quotes
        for each in map(Requirement, requires("polyseme") or [])
        if each.marker and each.marker.evaluate({"extra": extra})
    ]
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return " ".join([python, "-m pip install", *wanted])
