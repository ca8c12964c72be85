"""`polyseme families`, laid out for the terminal. Names and commands are never broken, so they can be copied."""

import json
import shutil
import textwrap
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

from cyclopts import Parameter

import polyseme
from polyseme.catalog.guide.advice import ADVICE
from polyseme.catalog.guide.overview import outline, sizes_in_words
from polyseme.cli.arguments import AsJson
from polyseme.reports.terminal import printable

_WIDEST = 120
_GLUE = "\N{NO-BREAK SPACE}"


def families(
    *,
    task: Annotated[str | None, Parameter(help=f"Recommend a checkpoint for one of: {', '.join(ADVICE)}.")] = None,
    language: Annotated[str | None, Parameter(help="Recommend one for a language, such as en, ko or french.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the model families, or recommend a checkpoint for a task and a language."""
    found = polyseme.families(task, language)
    if as_json:
        print(json.dumps(found))
    elif found["recommendations"]:
        print(*map(_recommendation, found["recommendations"]), sep="\n\n")
    else:
        hint = "For a recommendation: polyseme families --task classify --language ko"
        print(*map(_details, found["families"]), *_tables(found["families"]), hint, sep="\n\n")


def _tables(rows: list[dict[str, Any]]) -> Iterator[str]:
    """One for each kind, which then needs no column: that leaves the others room in a terminal of 80."""
    outlines = [outline(row) for row in rows]
    _, _, *columns = outlines[0]
    tables: dict[str, list[list[str]]] = {}
    for name, kind, *cells in (each.values() for each in outlines):
        tables.setdefault(kind, [[f"{kind.capitalize()}s", *columns]]).append([name, *cells])
    widths = [max(map(len, cells)) for cells in zip(*chain(*tables.values()), strict=True)]
    for headings, *lines in tables.values():
        rule = ["-" * width for width in widths]
        yield "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in (headings, rule, *lines))


def _details(row: dict[str, Any]) -> str:
    lines = [
        _wrapped("", f"{row['name']}: {row['title']}, {row['paper']}. Checked on {row['checked_on']}."),
        _wrapped("  For    ", row["good_for"]),
        _wrapped("  Sizes  ", ", ".join(size.replace(" ", _GLUE) for size in sizes_in_words(row))),
    ]
    for index, (checkpoint, languages) in enumerate(row["checkpoints"].items()):
        lines.append(_wrapped("         " if index else "  Try    ", f"{checkpoint} ({languages})"))
    return "\n".join(lines)


def _recommendation(each: dict[str, Any]) -> str:
    heading = f"{each['task']}, {printable(each['language'])}: {each['checkpoint']} ({each['family']})"
    return "\n".join([_wrapped("", heading), _wrapped("  ", each["reason"]), f"  {each['command']}"])


def _wrapped(label: str, text: str) -> str:
    width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
    indent = " " * (len(label) or 2)
    wrapper = textwrap.TextWrapper(width, label, indent, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(text).replace(_GLUE, " ")
