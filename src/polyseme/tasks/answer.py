"""The stretch of a context that answers a question."""

import re
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples, Text
from polyseme.errors import DataError
from polyseme.metrics import answer_f1
from polyseme.objectives.answering import SpanFinding
from polyseme.options import FinetuneOptions, LabelOptions
from polyseme.packing import Floats, offsets
from polyseme.results import Answer
from polyseme.tasks.answer_windows import Windows
from polyseme.tasks.token_task import TokenTask, cuts_for
from polyseme.text.located import Located
from polyseme.text.words import whole_words

_THRESHOLD = "no_answer_threshold"
_USUAL_LONGEST = 30  # tokens in an answer
_MAY_ABSTAIN = re.compile(r"squad[-_ ]?v?2", re.IGNORECASE)
_NAMING_FIELDS = ("_name_or_path", "name", "finetuning_task")


class Finding(NamedTuple):
    best: Answer
    null_score: float
    doubt: float  # the log of the odds of no answer against the best one


class Answering(TokenTask):
    """Its settings: `longest_answer`, `cuts`, and the doubt above which it gives no answer (None for never)."""

    doing = "answers a question from a context"
    options = LabelOptions
    columns = {"prediction": attrgetter("text")} | {name: attrgetter(name) for name in ("score", "start", "end")}

    @classmethod
    def describe(cls, start: Description, training: Examples, options: FinetuneOptions) -> Description:
        answers = [golds[0] for golds in _golds(training) if golds]
        if not answers:
            raise DataError(f"No question in {training.name} has an answer. Name the column of answers with --label.")
        longest = int(np.quantile(list(map(len, start.tokenizer.pieces(answers))), 0.99)) + 1
        cuts = cuts_for(start.tokenizer, [context for _, context in training.texts], training.labels)
        settings: dict[str, Any] = {
            "longest_answer": max(longest, _USUAL_LONGEST),
            "cuts": sorted(dict([*start.settings.get("cuts", ()), *cuts]).items()),
            _THRESHOLD: 0.0 if len(answers) < len(training) else None,
        }
        return start.for_task("answer", "span", **settings)

    @property
    def threshold(self) -> float | None:
        config = self.call.description.config
        name = self.call.description.pinned_name  # a branch's own name may hold slashes
        names = [re.split(r"[/\\]", name.rstrip("/\\"))[-1], *map(config.get, _NAMING_FIELDS)]
        threshold: float | None = self.settings.get(_THRESHOLD, 0.0 if _MAY_ABSTAIN.search(str(names)) else None)
        return threshold

    def objective(self, training: Examples) -> SpanFinding:
        windows = self._windows(training.texts)
        self.note_shortened(len(training))
        candidates = np.union1d(windows.nulls, windows.context_rows())
        return SpanFinding(self.network, windows.encoded, candidates, windows.targets(training.labels))

    def predict(self, texts: Sequence[Text]) -> list[Answer]:
        return self._decide(self._find(texts), self.threshold)

    def finish(self, validation: Examples) -> tuple[Mapping[str, Any], Sequence[Answer]]:
        findings, threshold = self._find(validation.texts), self.threshold
        if threshold is not None and not all(golds := _golds(validation)):
            gains = [
                answer_f1(found.best.text, right, found.best.input[0]) if right else -bool(found.best.text)
                for found, right in zip(findings, golds, strict=True)
            ]
            threshold = best_threshold([found.doubt for found in findings], gains)
        return {**self.settings, _THRESHOLD: threshold}, self._decide(findings, threshold)

    def _decide(self, findings: Sequence[Finding], threshold: float | None) -> list[Answer]:
        answers = []
        for best, null_score, doubt in findings:
            if threshold is not None and doubt > threshold:
                answers.append(Answer("", 0, 0, null_score, best.input))
            elif best.score < self.call.options.get("min_score", 0):
                answers.append(Answer("", 0, 0, best.score, best.input))
            else:
                answers.append(best)
        return answers

    def _windows(self, texts: Sequence[Text]) -> Windows:
        if any(len(text) != 2 for text in texts):
            raise DataError(
                f"{self.call.name} needs a question and a context. Pass (question, context) pairs, "
                "or name two columns in that order with --text."
            )
        windows = Windows.of(self.call.tokenizer, texts, self.cuts, self.call.max_length, self.call.backbone.causal)
        self.shortened += windows.encoded.cut
        return windows

    def _find(self, texts: Sequence[Text]) -> list[Finding]:
        """Each token is scored by the window that sees most around it, so one search covers the whole context."""
        findings, longest = [], self.settings.get("longest_answer", _USUAL_LONGEST)
        for group in self.groups(texts):
            windows = self._windows(texts[group])
            rows = windows.context_rows()
            rows = rows[windows.encoded.places[rows] >= 0]
            read = np.union1d(windows.nulls, rows)
            logits = self.call.finite(self.logits(windows.encoded, read))
            lengths = np.array([len(context.ids) for context in windows.contexts])
            tokens = np.split(logits[np.searchsorted(read, rows)], offsets(lengths)[1:])
            nulls = np.split(logits[np.searchsorted(read, windows.nulls)], offsets(windows.encoded.window_counts())[1:])
            for each in zip(texts[group], windows.contexts, tokens, nulls, strict=True):
                findings.append(best_span(*each, longest))
        return findings


def best_span(text: Text, context: Located, logits: Floats, nulls: Floats, longest: int) -> Finding:
    """`logits` is (tokens, 2), for starts and ends. `nulls` is (windows, 2)."""
    if not (solid := context.ends > context.starts).any():
        return Finding(Answer("", 0, 0, 1.0, text), 1.0, 0.0)
    null = nulls[nulls.sum(axis=1).argmin()]  # one window with the answer is enough
    scores = np.vstack([logits, null]).astype(np.float64)
    scores -= np.logaddexp.reduce(scores)
    starts, ends = scores[:-1].T
    ends = np.pad(np.where(solid, ends, -np.inf), (0, longest - 1), constant_values=-np.inf)
    spans = starts[:, None] + sliding_window_view(ends, longest)  # (first token, length less one)
    first, more = np.unravel_index(spans.argmax(), spans.shape)
    start, end = whole_words(text[1], int(context.starts[first]), int(context.ends[first + more]))
    best = Answer(text[1][start:end], start, end, float(np.exp(spans.max())), text)
    return Finding(best, float(np.exp(scores[-1].sum())), float(scores[-1].sum() - spans.max()))


def best_threshold(doubts: Sequence[float], gains: Sequence[float]) -> float:
    """Midway between two doubts, where answering the rows under it gains most. Of equals, the nearest to even odds."""
    levels, level_of = np.unique(doubts, return_inverse=True)
    totals = np.append(0, np.bincount(level_of, gains).cumsum())
    borders = np.concatenate([[min(levels[0] - 1, 0)], (levels[:-1] + levels[1:]) / 2, [max(levels[-1] + 1, 0)]])
    return float(min(borders[totals >= totals.max() - 1e-9], key=abs))


def _golds(examples: Examples) -> list[list[str]]:
    rows = zip(examples.texts, examples.labels, strict=True)
    return [[context[answer.start : answer.end] for answer in answers] for (_, context), answers in rows]
