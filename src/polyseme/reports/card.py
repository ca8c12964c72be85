"""The model card of a saved folder."""

from collections.abc import Sequence

from polyseme.reports.terminal import printable
from polyseme.results import Report

_USE = """
```python
import polyseme

model = polyseme.load("path/to/this/folder")
```

transformers loads this folder unchanged, but does not read a text past the model's limit in overlapping windows.
"""


def model_card(family: str, labels: Sequence[str], max_length: int | None, report: Report | None) -> str:
    header = [
        "library_name: transformers",
        f"pipeline_tag: {'text-classification' if labels else 'feature-extraction'}",
    ]
    parts = ["\n".join(["---", *header, "tags: [polyseme]", "---"]), f"# A {family} model saved by Polyseme"]
    if labels:
        parts.append(f"Labels: {', '.join(map(_code, labels))}.")
    if report:
        parts += [
            f"Fine-tuned from {_code(report.base_model)}, whose licence applies, on {report.training_rows:,} rows: "
            f"{report.best_step:,} steps of {report.batch_size} at a peak rate of {report.lr:.2g}.",
            f"| On {report.validation_rows:,} validation rows | This model | TF-IDF |\n|---|---|---|\n"
            + "\n".join(
                f"| {name} | {score:.3f} | {report.baseline[name]:.3f} |" for name, score in report.scores.items()
            ),
            *report.warnings,
        ]
    if max_length:
        parts.append(f"Texts are cut to {max_length} tokens; in transformers, pass `truncation=True, {max_length=}`.")
    return "\n\n".join([*parts, _USE.strip()]) + "\n"


def _code(text: str) -> str:
    """A user's text, with no character that Markdown or HTML would act on."""
    return "<code>" + "".join(c if c.isalnum() or c in " -./" else f"&#{ord(c)};" for c in printable(text)) + "</code>"
