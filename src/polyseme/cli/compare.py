"""`polyseme compare`."""

import sys
import textwrap
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import polyseme
from polyseme.cli.arguments import AsJson, Hardware, Purpose, Reading, Revision, given
from polyseme.cli.printing import json_line, suggest
from polyseme.cli.scores import aligned
from polyseme.options import ComparisonOptions
from polyseme.reports.comparison import Comparison
from polyseme.reports.terminal import printable

_COLUMNS = 100


def compare(
    plan_or_data: Annotated[str, Parameter(help="A plan's .toml file, or labelled data to try each --model on.")],
    /,
    *,
    out: Annotated[Path, Parameter(help="The folder for the results. By default, results.")] = Path("results"),
    comparison: Annotated[ComparisonOptions | None, Parameter(name="*", group="Comparing")] = None,
    task: Purpose = None,
    reading: Reading = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Run a grid of models, data, options and seeds, and set the results side by side. Finished cells are kept."""
    result = polyseme.compare(plan_or_data, out=out, **given(comparison, task, reading, revision, hardware))
    if as_json:
        json_line(result.as_json())
    else:
        _show(result)
    if result.failed:
        sys.stdout.flush()
        sys.exit(1)


def _show(result: Comparison) -> None:
    for heading, grid in result.grids().items():
        print(printable(heading), *aligned(grid), "", sep="\n")  # uncut: a sweep's names differ only at their ends
    paragraphs = [f"{finding.title}. {finding.sentence}" for finding in result.findings] + result.remarks()
    paragraphs += [f"Paper: {result.source}"] * bool(result.source)
    paragraphs += ["The same command tries the failed cells again."] * bool(result.failed)
    for paragraph in paragraphs:
        text = printable(" ".join(paragraph.split()))
        print(textwrap.fill(text, _COLUMNS, break_long_words=False, break_on_hyphens=False), end="\n\n")
    print(printable(f"Wrote {result.table} and {result.report}."))
    for row in result.winners:
        print(printable(f"The best fine-tuned model on {row.data} is {row.label}."))
        suggest("predict", Path(str(row.folder)), "new.csv", "--out", "labelled.csv")
