"""python -m benchmarks.chart RESULTS.jsonl CHART.svg: one row of a run that --results has saved, as bars."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.standings import LIMIT, OURS, STOCK, Result

NAMES = {OURS: "Polyseme", STOCK: "transformers, stock", "transformers": "transformers, tuned"}
NAMES |= {"openvino": "OpenVINO", "onnxruntime": "ONNX Runtime", "ctranslate2": "CTranslate2"}
INK, ACCENT = "#767d86", "#2f81f7"  # each is legible on white and on near black
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10, "text.color": INK, "ytick.labelcolor": INK}
STYLE |= {"font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"]}


def bars(results):
    """Ours, less fp32 where it is not the default; and each peer's fastest setting, both faithful and not."""
    results = sorted((each for each in results if each.library != LIMIT), key=lambda each: each.tokens_per_second)
    has_bf16 = any((each.library, each.precision) == (OURS, "bf16") for each in results)
    fastest = {(each.library, each.precision if each.library == OURS else each.faithful): each for each in results}
    if has_bf16:
        fastest.pop((OURS, "fp32"), None)
    return [each for each in results if each in fastest.values()]


@matplotlib.rc_context(STYLE)
def draw(results, title, file):
    figure = Figure((6.4, 0.5 + 0.25 * len(results)))
    axes = figure.subplots()
    for place, each in enumerate(results):
        colour, is_faithful = ACCENT if each.library == OURS else INK, each.faithful is not False
        bar = axes.barh(place, each.tokens_per_second, 0.66, color=colour, edgecolor=colour, fill=is_faithful)
        axes.bar_label(bar, [f"{each.tokens_per_second:,.0f}" + ", not faithful" * (not is_faithful)], padding=4)
    axes.set_yticks(
        range(len(results)), [f"{NAMES.get(each.library, each.library)}, {each.precision}" for each in results]
    )
    axes.set(xticks=[], frame_on=False, ymargin=0.02)
    axes.tick_params(length=0)
    axes.set_title(title, loc="left", fontsize=10)
    figure.savefig(file, transparent=True, bbox_inches="tight", metadata={"Date": None, "Title": title})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    parser.add_argument("--row", default="embed", help="its latest run is drawn")
    parser.add_argument("--title", help="by default, the row and the machine")
    given = parser.parse_args()
    runs = [json.loads(line) for line in given.results.read_text(encoding="utf-8").splitlines()]
    if not (run := {each["row"]: each for each in runs}.get(given.row)):
        parser.error(f"{given.results} has no run of {given.row}")
    title = given.title or f"{given.row}, tokens per second: {run['machine'].split(', torch')[0]}"
    draw(bars([Result(**each) for each in run["results"]]), title, given.chart)
