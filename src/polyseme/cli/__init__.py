"""The command line's entry: runs a command, and turns whatever stops it into a short message and an exit code."""

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from polyseme.cli.analyze import analyze
from polyseme.cli.commands import app
from polyseme.cli.compare import compare
from polyseme.cli.families import families
from polyseme.cli.serve import serve
from polyseme.errors import Error
from polyseme.reports.terminal import say

_BETWEEN_FULL_COLLECTIONS = 1000  # lesser ones; Python has 10

app.command(analyze, sort_key=20)
app.command(compare, sort_key=21)
app.command(serve, sort_key=22)
app.command(families, sort_key=99)
app.register_install_completion_command(help="Set up Tab completion in bash, zsh, fish or PowerShell.")


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # the process is ours, and each full collection would visit all of torch's objects
        gc.set_threshold(*gc.get_threshold()[:2], _BETWEEN_FULL_COLLECTIONS)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a CP949 console has no emoji
    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except (Error, CycloptsError) as error:
        say(f"polyseme: {error}")
        sys.exit(2)
    except (MemoryError, RuntimeError) as error:  # torch raises the second, on any device
        if not isinstance(error, MemoryError) and not re.search("out of memory|allocate memory", str(error)):
            raise
        say("polyseme: Out of memory. Try a smaller model, a lower --batch-size or --max-length, or --device cpu.")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:  # from stdout: `files` explains the others
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would fail too
        if isinstance(error, BrokenPipeError):
            sys.exit(141)
        say(f"polyseme: {error.strerror}: {error.filename or 'the results cannot be written'}. Check the disk.")
        sys.exit(2)
