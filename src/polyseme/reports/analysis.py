"""What `analyze` returns, and its page."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from polyseme.reports import findings
from polyseme.reports.contextuality import Contextuality, Distilled
from polyseme.reports.insides import AttentionMaps, Probe, Senses
from polyseme.reports.layer_charts import LayerChart, layer_chart
from polyseme.reports.pages import framed, render
from polyseme.reports.scores import Grid

TITLES = {
    "baseline": "cosine of random words",
    "self_similarity": "self-similarity",
    "adjusted_self_similarity": "adjusted self-similarity",
    "intra_similarity": "intra-sentence similarity",
    "adjusted_intra_similarity": "adjusted intra-sentence similarity",
    "mev": "explainable variance",
    "adjusted_mev": "adjusted explainable variance",
}


@dataclass(frozen=True)
class ModelAnalysis:
    contextuality: Contextuality
    distilled: Distilled | None = None
    probes: Mapping[str, Probe] = field(default_factory=dict)  # by data set
    senses: Mapping[str, Senses] = field(default_factory=dict)  # by word
    attention: Mapping[str, AttentionMaps | None] = field(default_factory=dict)  # by sentence

    def as_json(self) -> dict[str, Any]:
        asked: dict[str, Mapping[str, Probe | Senses | AttentionMaps | None]]
        asked = {"probes": self.probes, "senses": self.senses, "attention": self.attention}
        plain = {kind: {key: each and each.as_json() for key, each in found.items()} for kind, found in asked.items()}
        extras = plain | {"distilled": self.distilled and asdict(self.distilled)}
        return self.contextuality.as_json() | {kind: found for kind, found in extras.items() if found}


class Setting(NamedTuple):
    corpus: str
    sentences: int
    min_count: int
    original: bool
    notes: Sequence[str]


class Figure(NamedTuple):
    chart: LayerChart
    finding: str
    courses: list[str]  # one for each model


class Analysis(dict[str, dict[str, Any]]):
    """By model, what `--json` prints. In a notebook it shows its page."""

    def __init__(self, models: Mapping[str, ModelAnalysis], setting: Setting) -> None:
        super().__init__({name: model.as_json() for name, model in models.items()})
        self.models, self.setting = models, setting

    def _repr_html_(self) -> str:
        return framed(self.page(), "Analysis", runs_scripts=True)

    def page(self) -> str:
        """One HTML document that needs no network."""
        named = self._by_short_name()
        distilled = {name: model.distilled for name, model in named.items() if model.distilled}
        return render(
            "analysis.html",
            setting=self.setting,
            full_names=list(self.models),
            models=named,
            figures={measure: self.figure(measure) for measure in TITLES},
            grids=[layer_grid(model.contextuality, with_margins=True) for model in named.values()],
            extremes=[findings.extremes(model.contextuality) for model in named.values()],
            distilled=distilled and findings.distilling(distilled),
            scores={name: score_grid(each) for name, each in distilled.items() if each.scores},
            probes=_by_subject({name: model.probes for name, model in named.items()}),
            senses=_by_subject({name: model.senses for name, model in named.items()}),
            attention=_by_subject({name: model.attention for name, model in named.items()}),
        )

    def figure(self, measure: str) -> Figure:
        curves = {name: model.contextuality.curves[measure] for name, model in self._by_short_name().items()}
        chart = layer_chart(TITLES[measure], list(curves.values()))
        return Figure(chart, findings.finding(measure, curves), list(map(findings.course, curves.values())))

    def _by_short_name(self) -> dict[str, ModelAnalysis]:
        """Without owners and folders, if that still tells the models apart."""
        short = {re.split(r"[/\\]", name.rstrip("/\\"))[-1]: model for name, model in self.models.items()}
        return short if len(short) == len(self.models) else dict(self.models)


def layer_grid(result: Contextuality, with_margins: bool = False) -> Grid:
    header = ["layer", "random", "self", "adjusted", "intra", "adjusted", "MEV", "adjusted"]
    columns = [
        [
            f"{value:z.3f}" + f"\N{NO-BREAK SPACE}±{margin:.3f}" * with_margins
            for value, margin in zip(*curve, strict=True)
        ]
        for curve in map(result.curves.__getitem__, TITLES)
    ]
    return Grid(header, [[str(layer), *row] for layer, row in enumerate(zip(*columns, strict=True))])


def score_grid(distilled: Distilled) -> Grid:
    rows = []
    for test, scores in distilled.scores.items():
        value, low, high, metric = findings.headline(scores)
        covered = f"{scores['covered']:,} of {scores['rows']:,}"
        rows.append([test, f"{metric} {value:z.3f}", f"{low:z.3f} to {high:z.3f}", covered])
    return Grid(["test", "score", "95% interval", "rows"], rows)


def _by_subject[Found](by_model: Mapping[str, Mapping[str, Found]]) -> dict[str, dict[str, Found]]:
    turned: dict[str, dict[str, Found]] = {}
    for model, found in by_model.items():
        for subject, each in found.items():
            turned.setdefault(subject, {})[model] = each
    return turned
