"""The model card of a saved folder."""

from collections.abc import Mapping, Sequence
from typing import Any

from polyseme.reports.scores import Grid, pretraining_grid
from polyseme.reports.terminal import printable
from polyseme.results import PretrainingReport, Report, VectorsReport

_USE = """
```python
import polyseme

model = polyseme.load("path/to/this/folder")
```
"""
_PIPELINES = {
    **dict.fromkeys(["classify", "multilabel", "regress"], "text-classification"),
    **dict.fromkeys(["seq2seq", "lm"], "text-generation"),
    "tag": "token-classification",
    "answer": "question-answering",
    "embed": "sentence-similarity",
}
# By the setting that causes it, what transformers does otherwise.
_DIFFERENCES = {
    "thresholds": "It does not apply each label's threshold.",
    "both_orders": "It reads a pair in one order only.",
    "gain": "It does not apply the `gain` and `offset` of the logits.",
    "crf": "It does not decode with the CRF.",
    "cuts": "It does not cut the tokens that spans end inside.",
    "no_answer_threshold": "It does not apply the threshold for giving no answer.",
    "wording": "Build each prompt from the `wording`: its control code, prefix, joiner and separator.",
    "mask_decoder": "It fills masks without the enhanced mask decoder, and so less well.",
    "text_to_text": "It gives the text that the model writes, and does not turn that into a label.",
}


def model_card(
    family: str, manifest: Mapping[str, Any], labels: Sequence[str],
    report: Report | PretrainingReport | VectorsReport | None, has_class: bool | None, language: int | None = None,
) -> str:  # fmt: skip
    """`has_class` says whether transformers has one for the head. None: it lacks the whole family.

    `language` is the row of a table of languages that is added to every token.
    """
    pipeline = _PIPELINES.get(manifest["task"] if has_class else "", "feature-extraction")
    library = "polyseme" if has_class is None else "transformers"
    header = ["---", f"library_name: {library}", f"pipeline_tag: {pipeline}", "tags: [polyseme]", "---"]
    parts = ["\n".join(header), f"# A {family} model saved by Polyseme"]
    if labels:
        parts.append(f"Labels: {', '.join(map(_code, labels))}.")
    if isinstance(report, PretrainingReport):
        parts += [_pretraining(report), _table(pretraining_grid(report.scores, report.previous)), *report.warnings]
    elif isinstance(report, VectorsReport):
        parts += [_vectors(report), *report.warnings]
    elif report:
        parts += [
            f"Fine-tuned for the task {report.task} from {_code(report.base_model)}, whose licence applies, on "
            f"{report.training_rows:,} rows: {report.best_step:,} steps of {report.batch_size} at a peak rate of "
            f"{report.lr:.2g}.",
            _scores(report),
            *report.warnings,
        ]
    parts += [_USE.strip(), _in_transformers(manifest, has_class)]
    if language is not None:
        parts.append(
            f"Pass it `langs`, with {language} for every token. Its `pipeline` does not, and scores otherwise."
        )
    return "\n\n".join(parts) + "\n"


def _scores(report: Report) -> str:
    columns = report.contenders()
    rows = [
        [name, *(f"{each[name]:.3f}" if name in each else "" for each in columns.values())] for name in report.scores
    ]
    return _table(Grid([f"On {report.validation_rows:,} validation rows", *columns], rows))


def _pretraining(report: PretrainingReport) -> str:
    debts = [(words, name) for words, name in (("from", report.base_model), ("under", report.teacher)) if name]
    origin = "".join(f" {words} {_code(name)}, whose licence applies," for words, name in debts)
    return (
        f"Pre-trained with the objective {report.objective}{origin} on a corpus of {report.corpus_tokens:,} tokens: "
        f"{report.best_step:,} steps of {report.batch_size} sequences, by {report.optimizer} at a peak rate of "
        f"{report.lr:.2g}. It has {report.parameters:,} parameters. On held-out passages:"
    )


def _vectors(report: VectorsReport) -> str:
    units = "characters, with Hangul taken apart into its letters" if report.jamo else "characters"
    spelling = f" Any other word is spelled from {report.buckets:,} rows for runs of {units}." * bool(report.buckets)
    return (
        f"Vectors of {report.width:,} numbers for {report.words:,} {'cased' if report.cased else 'lower-case'} words, "
        f"which make up {report.coverage:.1%} of a corpus of {report.corpus_tokens:,} tokens.{spelling} Trained with "
        f"{report.objective} for {report.epochs:.3g} epochs, in a window of {report.window:,} at a rate of "
        f"{report.lr:.2g}, and centred."
    )


def _table(grid: Grid) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [grid.header, ["---"] * len(grid.header), *grid.rows])


def _in_transformers(manifest: Mapping[str, Any], has_class: bool | None) -> str:
    if has_class is None:
        return "transformers has no class for this family."
    if not has_class:
        return "transformers loads the backbone alone. It has no class for the head, which is in `head.safetensors`."
    settings, max_length = manifest["settings"], manifest["max_length"]
    notes = ["transformers loads this folder unchanged. It does not read a long text in overlapping windows."]
    if any(settings.values()):
        notes.append("It reads none of the `settings` in `polyseme.json`.")
    notes += [note for name, note in _DIFFERENCES.items() if settings.get(name)]
    if max_length:
        notes.append(f"Texts are cut to {max_length} tokens, so pass it `truncation=True, {max_length=}`.")
    return " ".join(notes)


def _code(text: str) -> str:
    """A user's text, with no character that Markdown or HTML would act on."""
    return "<code>" + "".join(c if c.isalnum() or c in " -./" else f"&#{ord(c)};" for c in printable(text)) + "</code>"
