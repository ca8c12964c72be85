"""`polyseme analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import polyseme
from polyseme.cli.arguments import AsJson, Hardware, Reading, Revision, given
from polyseme.cli.printing import json_line
from polyseme.cli.scores import table
from polyseme.options import AnalysisOptions
from polyseme.reports.terminal import printable

if TYPE_CHECKING:
    from polyseme.reports.analysis import Analysis

_WORDS_SHOWN = 8


def analyze(
    *corpus: Annotated[str, Parameter(help="Text files, tables with columns of text, or folders of them.")],
    out: Annotated[Path | None, Parameter(help="An .html file for the charts.")] = None,
    analysis: Annotated[AnalysisOptions | None, Parameter(name="*", group="Analysis")] = None,
    reading: Reading = None,
    revision: Revision = None,
    hardware: Hardware = None,
    as_json: AsJson = False,
) -> None:
    """Measure how much each layer's vectors depend on their context."""
    options = given(analysis, reading, revision, hardware)
    (json_line if as_json else _show)(polyseme.analyze(*corpus, out=out, **options))


def _show(analysis: "Analysis") -> None:
    from polyseme.reports.analysis import layer_grid, score_grid  # with NumPy, which `--help` does not wait for

    for name, model in analysis.models.items():
        result = model.contextuality
        _print(f"{name}: {result.words:,} repeated words in {analysis.setting.sentences:,} sentences")
        table(layer_grid(result))
        print()
        for side, words in (("Most", result.most_contextual), ("Least", result.least_contextual)):
            if words:
                _print(f"{side} context-dependent: {', '.join(each.word for each in words[:_WORDS_SHOWN])}")
        _print(*(f"{word}: {senses.finding()}" for word, senses in model.senses.items()))
        for sentence, maps in model.attention.items():
            _print(f"{sentence!r}: {maps.finding() if maps else 'This model has no attention.'}")
        _print(*(probe.summary() for probe in model.probes.values()))
        if distilled := model.distilled:
            saved = f", saved as {distilled.file}" if distilled.file else ""
            _print(f"Static vectors for {distilled.words:,} words from layer {distilled.layer}{saved}")
            table(score_grid(distilled))
        print()
    _print(*(analysis.figure(measure).finding for measure in ("baseline", "adjusted_self_similarity")))


def _print(*lines: str) -> None:
    for line in lines:
        print(printable(line))
