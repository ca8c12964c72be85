"""From what a request asks for to a job, or to the reason that there can be none. Nothing here runs the network."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from polyseme.data.examples import Text
from polyseme.data.inputs import Inputs, united
from polyseme.data.records import read_objects
from polyseme.errors import DataError
from polyseme.generation.batching import Generation
from polyseme.options import EncodeOptions, StreamOptions
from polyseme.options.checking import checked, only
from polyseme.options.serving import ServedOptions
from polyseme.server.jobs import ReadJob, WriteJob
from polyseme.server.limits import Limits
from polyseme.server.schemas import MOST_FIELDS
from polyseme.server.sizes import Sizes
from polyseme.tasks import language, registry, states
from polyseme.tasks.call import Call
from polyseme.tasks.generate import Writer
from polyseme.tasks.seq2seq import Seq2Seq
from polyseme.tasks.task import Predictor


class Service:
    def __init__(self, base: Call, limits: Limits) -> None:
        """`base` holds the model, and the defaults for every request."""
        self.base, self.limits = base, limits
        # Defaults that serve some requests, and must not fail the others.
        self._spare = {"hypothesis", *EncodeOptions.__annotations__}
        self._spare |= set(StreamOptions.__annotations__ if language.writes(base) else ())

    def predicting(self, rows: Sequence[Any], options: Mapping[str, Any]) -> ReadJob | WriteJob:
        if len({name for row in rows if isinstance(row, dict) for name in row}) > MOST_FIELDS:
            raise DataError(f"The inputs have more than {MOST_FIELDS} different fields. Send only those to be read.")
        call = self.call(options, ServedOptions)
        predictor, parts = registry.predictor_of(call, rows)
        inputs = united(parts)
        if isinstance(predictor, Seq2Seq):
            return self._writing(call, inputs, predictor.writer, in_pieces=False)
        return self._reading(call, inputs, lambda texts: predictor.label(_as_inputs(texts)), predictor)

    def embedding(self, texts: Sequence[str]) -> ReadJob:
        self.limits.require("texts", len(texts))
        call = self.call({}, EncodeOptions)
        return self._reading(call, _as_inputs([(text,) for text in texts]), partial(states.embed, call), None)

    def completing(self, prompts: Sequence[str], copies: int, options: Mapping[str, Any], in_pieces: bool) -> WriteJob:
        self.limits.require("texts", len(prompts) * copies)
        call = self.call(options, StreamOptions)
        inputs = _as_inputs([(each,) for each in prompts for _ in range(copies)])
        return self._writing(call, inputs, Writer(call), in_pieces)

    def new_generation(self) -> Generation:
        return Writer(self.call({}, StreamOptions)).generation()

    def call(self, options: Mapping[str, Any], declared: type) -> Call:
        base, own = self.base, checked(options, declared)
        call = Call(base.description, base.network, base.kernels, only(base.options, declared) | own)
        call.name, call.spare = base.name, self._spare - own.keys()
        return call

    def _reading(
        self, call: Call, inputs: Inputs, run: Callable[[Sequence[Text]], Any], predictor: Predictor | None
    ) -> ReadJob:
        sizes = Sizes(call.tokenizer, self.limits, inputs.texts)
        self.limits.require("tokens", sum(work := sizes.of_rows(inputs, predictor)))
        tokens = list(map(sizes.tokens, inputs.texts))
        # A seeded sample depends on how often its text has come before, so such a job shares no batch.
        kind = object() if "seed" in call.options else (type(predictor), repr(sorted(call.options.items())))
        return ReadJob(inputs.texts, sum(tokens), _warnings(call, inputs, tokens), kind, run, work)

    def _writing(self, call: Call, inputs: Inputs, writer: Writer, in_pieces: bool) -> WriteJob:
        sizes = Sizes(call.tokenizer, self.limits, inputs.texts)
        self.limits.require("tokens", sum(map(sizes.work, inputs.texts)))
        requests = list(writer.requests(inputs.texts, in_pieces))
        self.limits.require("tokens", sum(each.most_tokens(writer.context) for each in requests))
        warnings = _warnings(call, inputs, list(map(sizes.tokens, inputs.texts)))
        read = sum(each.prompt.tokens for each in requests)
        return WriteJob(inputs.texts, read, warnings, requests, writer.limit_notes)


def _as_inputs(texts: Sequence[Text]) -> Inputs:
    return Inputs(read_objects([""] * len(texts)), list(texts))  # the table only numbers the rows, in messages


def _warnings(call: Call, inputs: Inputs, tokens: Sequence[int]) -> list[str]:
    """What a command would say on stderr."""
    cut = sum(count > call.max_length for count in tokens) if call.max_length else 0
    return [*inputs.notes(), *call.cut_notes(cut, len(tokens)), *call.unreadable_notes(inputs.texts)]
