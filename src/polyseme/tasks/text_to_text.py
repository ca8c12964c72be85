"""Any task, learned and answered as text. `text_forms` has what differs from task to task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples, Text
from polyseme.generation.decoder import Decoder
from polyseme.generation.forcing import candidate_logprobs
from polyseme.metrics import class_indices
from polyseme.options import AbstainOptions, FinetuneOptions, WriteOptions
from polyseme.packing import Floats
from polyseme.reports.terminal import progress
from polyseme.tasks.answer import Answering
from polyseme.tasks.calibration import softmax, temperature
from polyseme.tasks.call import Call
from polyseme.tasks.choose import Choose
from polyseme.tasks.classify import Classify
from polyseme.tasks.locating import letters
from polyseme.tasks.multilabel import Multilabel
from polyseme.tasks.prompting import numbered
from polyseme.tasks.regress import Regress
from polyseme.tasks.seq2seq import WritingTask
from polyseme.tasks.sequence import with_earlier_labels
from polyseme.tasks.tag import Tag
from polyseme.tasks.task import Task
from polyseme.tasks.text_forms import FORMS, NOTHING, Terms
from polyseme.tasks.writing_setup import choose_wording, read_back, spelled_mark, writing_description, writing_start

_WITH_HEADS: dict[str, type[Task]] = {
    "classify": Classify,
    "choose": Choose,
    "multilabel": Multilabel,
    "regress": Regress,
    "tag": Tag,
    "answer": Answering,
}


class _Options(WriteOptions, AbstainOptions):
    pass


class TextToText(WritingTask):
    doing = "writes its answers as text"
    options: ClassVar[type] = _Options

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        task = str(call.description.task)
        self.form, self.columns = FORMS[task], _WITH_HEADS[task].columns
        self.terms = Terms(self.labels, **self.settings["terms"])

    @classmethod
    def describe(cls, start: Description, training: Examples, options: FinetuneOptions) -> Description:
        start, form = writing_start(start, training, options), FORMS[training.task]
        terms = _choose_terms(start, training)
        outputs = [form.write(terms, *row) for row in zip(training.texts, training.labels, strict=True)]
        wording = replace(choose_wording(start, training, options), prefix=form.prefix, joiner=form.joiner)
        labels = (rest := asdict(terms)).pop("labels")
        return writing_description(start, training, outputs, wording, text_to_text=True, labels=labels, terms=rest)

    def outputs(self, examples: Examples) -> list[list[str]]:
        return [[self.form.write(self.terms, *row)] for row in zip(examples.texts, examples.labels, strict=True)]

    def results(self, texts: Sequence[Text]) -> list[Any]:
        if self.form.candidates:
            return self._chosen(texts, self._candidate_logprobs(texts), self.settings.get("temperature", 1.0))
        written, least = self.writer.write(texts), self.call.options.get("min_score", 0.0)
        scored = zip(texts, written, self.logprobs(texts, written, numbered(len(texts))), strict=True)
        return [self.form.read(self.terms, text, output, math.exp(score), least) for text, output, score in scored]

    def finish(self, validation: Examples) -> tuple[Mapping[str, Any], Sequence[Any]]:
        if not self.form.candidates:
            return super().finish(validation)
        logprobs = self._candidate_logprobs(validation.texts)
        true = class_indices(validation.labels, self.labels) if self.labels else np.array(validation.labels)
        logits = np.full((len(logprobs), max(map(len, logprobs))), -np.inf, np.float32)
        for row, own in zip(logits, logprobs, strict=True):
            row[: len(own)] = own
        found = temperature(logits, true)
        self.settings = {**self.settings, "temperature": found}
        return self.settings, self._chosen(validation.texts, logprobs, found)

    def _candidate_logprobs(self, texts: Sequence[Text]) -> list[Floats]:
        candidates, known = self.form.candidates, dict[Text, Any]()
        assert candidates

        def tokens(text: Text) -> Any:
            if (own := tuple(candidates(self.terms, text))) not in known:  # classes are the same in every row
                known.clear()
                known[own] = list(self.prompting.outputs(own))
            return known[own]

        questions = zip(self.prompting.prompts(texts, numbered(len(texts))), map(tokens, texts), strict=True)
        logprobs = list[Floats]()
        with progress("Running", len(texts)) as show:
            for each in candidate_logprobs(Decoder(self.network, self.kernels), questions, self.writer.budget):
                logprobs.append(self.call.finite(each))
                show(len(logprobs), "")
        return logprobs

    def _chosen(self, texts: Sequence[Text], logprobs: Sequence[Floats], temperature: float) -> list[Any]:
        least = self.call.options.get("min_score", 0.0)
        scores = (softmax(each[None] / temperature)[0].tolist() for each in logprobs)
        return [self.form.read(self.terms, *row, least) for row in zip(texts, scores, strict=True)]


def _choose_terms(start: Description, training: Examples) -> Terms:
    targets, tokenizer = training.labels, start.tokenizer
    if training.task == "regress":
        return Terms(scale=(min(targets), fmean(targets), max(targets)))
    labels = with_earlier_labels(start, training)
    marks = spelled_mark(tokenizer, ";", ",", "/"), spelled_mark(tokenizer, ":", "=", ".")
    spelled = list(map(letters, labels))
    reserved = {"tag": marks, "multilabel": marks[:1]}.get(training.task, ())
    clashes = any(mark in word or word == NOTHING for word in spelled for mark in reserved)
    is_usable = not clashes and read_back(tokenizer, labels) == spelled and len(set(spelled) - {""}) == len(labels)
    # Labels that cannot be written and read back, such as Korean ones on an English model, go by their numbers.
    return Terms(labels, labels if is_usable else list(map(str, range(1, len(labels) + 1))), marks)
