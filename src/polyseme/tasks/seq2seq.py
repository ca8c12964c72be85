"""Learning to write an output for each text: translations, summaries, completions."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, ClassVar

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples, Text
from polyseme.data.inputs import Inputs
from polyseme.errors import DataError
from polyseme.objectives.next_token import Lesson, NextToken
from polyseme.options import FinetuneOptions, WriteOptions
from polyseme.results import Logprob, Writing
from polyseme.tasks import language, logprob
from polyseme.tasks.call import Call, row_name
from polyseme.tasks.generate import Writer
from polyseme.tasks.prompting import Naming, numbered
from polyseme.tasks.task import Task
from polyseme.tasks.writing_setup import choose_wording, writing_description, writing_start
from polyseme.training.fitting import Check


class WritingTask(Task):
    """One that is learned as the next token of an output."""

    options: ClassVar[type] = WriteOptions

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.writer = Writer(call, may_cut=True)
        self.prompting = self.writer.prompting

    @abstractmethod
    def outputs(self, examples: Examples) -> Sequence[Sequence[str]]:
        """Each row's right outputs."""

    @abstractmethod
    def results(self, texts: Sequence[Text]) -> Sequence[Any]:
        """For texts that have been checked."""

    def objective(self, training: Examples) -> NextToken:
        call, which, outputs = self.call, _naming(training), self.outputs(training)
        options = {name: value for name, value in call.options.items() if name != "batch_size"}  # that is a step's
        self.writer = Writer(Call(call.description, self.network, self.kernels, options), may_cut=True)
        written = self.prompting.outputs([output for own in outputs for output in own])
        self.prompting.check(training.texts, which)
        prompts = self.prompting.prompts(training.texts, which)
        examples = [
            [Lesson(prompt, output) for output in islice(written, len(own))]
            for prompt, own in zip(prompts, outputs, strict=True)
        ]
        self._require_room(examples, which)
        return NextToken(self.network, examples)

    def admit(self, examples: Examples) -> None:
        """Refuses a row that is too long to read, and says how many are cut."""
        self.prompting.check(examples.texts, _naming(examples))

    def predict(self, texts: Sequence[Text]) -> Sequence[Any]:
        self.writer.check(texts, numbered(len(texts)))
        return self.results(texts)

    def label(self, inputs: Inputs) -> Sequence[Any]:
        self.writer.check(inputs.texts, lambda row: f"The text in {row_name(inputs, row)}")
        return self.results(inputs.texts)

    def answer(self, examples: Examples) -> Sequence[Any]:
        self.admit(examples)
        return self.results(examples.texts)

    def logprobs(self, texts: Sequence[Text], outputs: Sequence[str], which: Naming) -> list[Logprob]:
        """Of each output, with its end token."""
        if not language.reads_left_to_right(self.call):
            raise language.unable(self.call, "score an output")

        def lessons() -> Iterator[Lesson]:
            return map(Lesson, self.prompting.prompts(texts, which), self.prompting.outputs(outputs))

        return logprob.of_outputs(self.call, lessons, texts)

    def _require_room(self, examples: Sequence[Sequence[Lesson]], which: Naming) -> None:
        context, name = self.prompting.context, self.call.name
        longest = [max(len(lesson.output) for lesson in example) for example in examples]
        given = [len(example[0].prompt.ids) for example in examples]
        if not (over := [row for row, count in enumerate(longest) if given[row] + count > context]):
            return
        others = f" {len(over):,} rows are too long." * (len(over) > 1)
        if self.call.backbone.decoder or max(longest) >= context:
            row = longest.index(max(longest))
            raise DataError(
                f"{which(row)} has an output of {longest[row]:,} tokens, but {name} writes at most {context - 1:,}."
                f"{others} Shorten the output, or split the row."
            )
        raise DataError(
            f"{which(over[0])} has {given[over[0]] + longest[over[0]]:,} tokens with its output, but the context of "
            f"{name} holds {context:,}.{others} Cut the prompts with --max-length {context - max(longest)}."
        )


class Seq2Seq(WritingTask):
    doing = "writes text"
    columns = {"prediction": attrgetter("text")}  # noqa: RUF012

    @classmethod
    def describe(cls, start: Description, training: Examples, options: FinetuneOptions) -> Description:
        start, outputs = writing_start(start, training, options), [each for own in training.labels for each in own]
        return writing_description(start, training, outputs, choose_wording(start, training, options))

    def outputs(self, examples: Examples) -> Sequence[Sequence[str]]:
        return examples.labels

    def results(self, texts: Sequence[Text]) -> list[Writing]:
        return list(map(self.result, self.writer.write(texts), texts))

    @staticmethod
    def result(output: str, text: Text) -> Writing:
        return Writing(output.strip(), text)

    def check(self, validation: Examples) -> Check:
        """By the loss, since writing takes many times as long."""
        scored = self.first_outputs(validation)
        whole = Logprob(sum(scored), sum(each.tokens for each in scored))
        return Check(whole / whole.tokens, {"perplexity": whole.perplexity or math.nan})

    def first_outputs(self, examples: Examples) -> list[Logprob]:
        return self.logprobs(examples.texts, [own[0] for own in examples.labels], _naming(examples))


class Completion(Seq2Seq):
    """Learned in the same way, but judged by how likely it finds the right output."""

    def answer(self, examples: Examples) -> list[Logprob]:
        self.admit(examples)
        return self.first_outputs(examples)


def _naming(examples: Examples) -> Naming:
    return lambda row: f"The text in line {examples.lines[row]:,} of {examples.name}"
