"""`Model` joins a checkpoint, its network and a kernel set, and takes texts in any form."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch

from polyseme.checkpoint.description import Description
from polyseme.checkpoint.publishing import publishing
from polyseme.checkpoint.source import GENERATOR, copy_model
from polyseme.data.examples import Text
from polyseme.data.table import Data
from polyseme.data.vectors import check_vectors_output, vectors_file
from polyseme.data.writing import check_output, write_results
from polyseme.errors import ModelError
from polyseme.extras import needing
from polyseme.files import Place, as_path
from polyseme.kernels.hardware import choose_kernels
from polyseme.kernels.plain import Kernels
from polyseme.networks.loading import Origin, load_network, unmap, write_network
from polyseme.networks.network import Network
from polyseme.options import (
    EmbedOptions,
    EncodeOptions,
    EvaluateOptions,
    GenerateOptions,
    LoadOptions,
    LogprobOptions,
    NeighborOptions,
    PredictOptions,
    ReadOptions,
    StatesOptions,
    StreamOptions,
)
from polyseme.options.checking import checked, pinned
from polyseme.options.serving import ServeOptions
from polyseme.packing import Batch, Floats
from polyseme.results import Logprob, Neighbor, PretrainingReport, Report, VectorsReport
from polyseme.tasks import generate, logprob, neighbors, registry, states
from polyseme.tasks.call import Call
from polyseme.tasks.word_table import WordTable


@torch.inference_mode(False)
def load(model: Place, **options: Unpack[LoadOptions]) -> "Model":
    """A model from a hub name or a folder."""
    given = checked(options, LoadOptions)
    model = pinned(model, given.pop("revision", None))
    kernels = choose_kernels(**given)
    description = Description.read(model)
    network, origin = load_network(description)
    return Model(description, network.to(kernels.device), kernels, origin)


class Model:
    """Made by `load`, `finetune` or `pretrain`. Results come in input order, and threads may share one model."""

    def __init__(self, description: Description, network: Network, kernels: Kernels, origin: Origin) -> None:
        self.description, self.kernels = description, kernels
        self._network, self._origin = network, origin
        self._is_lent = False
        self._words: WordTable | None = None

    def __repr__(self) -> str:
        return f"<polyseme.Model {self.description.name!r}: {self.description.family.name}, {self.kernels.precision}>"

    @property
    def labels(self) -> list[str]:
        return list(self.description.labels)

    @property
    def task(self) -> str | None:
        """What it has been trained to do, if anything."""
        return self.description.task

    @property
    def reads_pairs(self) -> bool:
        """In `predict`."""
        columns = self.description.columns
        return self.task in ("answer", "embed") or (columns is not None and len(columns.text) == 2)

    @property
    def is_encoder_decoder(self) -> bool:
        return self.description.spec.backbone.decoder is not None

    @property
    def report(self) -> Report | PretrainingReport | VectorsReport | None:
        """How its latest training went, if Polyseme did it."""
        return self.description.latest_report

    @property
    def module(self) -> Network:
        """A plain torch module, for a loop of one's own: `module(model.batch(texts))` gives logits or states."""
        if not self._is_lent:
            with torch.inference_mode(False):  # or they could never be trained
                for parameter in self._network.parameters():  # until now, views of the file in its own precision
                    parameter.data = parameter.data.float().contiguous()
            self.description = self.description.in_fp32()
        self._is_lent = True
        return self._network

    def read(self, data: Data, **options: Unpack[ReadOptions]) -> list[Text]:
        """The text, or the pair, that the other methods find in each row."""
        return self._reading(options, ReadOptions).inputs(data).texts

    def batch(self, data: Data, **options: Unpack[EncodeOptions]) -> Batch:
        """The texts as one batch for `module`. Each window of a long text is a sequence of its own."""
        call = self._reading(options, EncodeOptions)
        encoded = call.tokenizer.encode(call.inputs(data).texts, call.max_length)
        return encoded.batch(np.arange(len(encoded.lengths)))

    def predict(self, data: Data, out: Place | None = None, **options: Unpack[PredictOptions]) -> list[Any]:
        """A result for each row, of the kind that the model's task gives. `out` gets the rows with them added."""
        return list(self.predictions(data, out, **options))

    def predictions(self, data: Data, out: Place | None = None, **options: Unpack[PredictOptions]) -> Iterator[Any]:
        """What `predict` gives, as it is made, so that memory does not grow with a file. `out` appears at the end."""
        call, out = self._running(options, PredictOptions), _checked_output(out, data)
        return registry.predictions(call, data, out)

    def evaluate(self, data: Data, report: Place | None = None, **options: Unpack[EvaluateOptions]) -> dict[str, Any]:
        """`rows`, the task's metrics and their intervals, on labelled data. `report` is an HTML file to write.

        On raw text, a model with no task gives its objective's own figures. On word pairs or analogies, it gives
        those of its words' vectors.
        """
        from polyseme.tasks import (  # with all of pre-training, which nothing else needs
            evaluation,
            raw_text,
            word_tests,
        )

        call, data = self._running(options, EvaluateOptions), list(data) if isinstance(data, Iterator) else data
        if test := word_tests.read(call, data):
            return word_tests.evaluate(call, self._word_table(call), test, report)
        if word_tests.is_for_sentences(call):
            return word_tests.evaluate_sentences(call, data, report)
        if raw_text.is_meant(call, data, report):
            return raw_text.evaluate(call, self._origin, data, report)
        task = registry.evaluator(call)
        return evaluation.evaluate(task, task.call.examples(data), None if report is None else as_path(report))

    def generate(self, data: Data, out: Place | None = None, **options: Unpack[GenerateOptions]) -> list[str]:
        """The new text after each prompt. `out` gets the data's rows with it added."""
        call, out = self._running(options, GenerateOptions), _checked_output(out, data)
        inputs = call.inputs(data)
        texts = generate.generate(call, inputs.texts)
        if out is not None:
            write_results(out, inputs.table, texts, generate.COLUMNS)
        return texts

    def stream(self, prompt: str, **options: Unpack[StreamOptions]) -> Iterator[str]:
        """What `generate` gives for one prompt, piece by piece."""
        return generate.stream(self._running(options, StreamOptions), prompt)

    def logprob(self, data: Data, out: Place | None = None, **options: Unpack[LogprobOptions]) -> list[Logprob]:
        """Each text's log-probability, as a float with `tokens` and `perplexity`. Of a pair, the second text's."""
        call, out = self._running(options, LogprobOptions), _checked_output(out, data)
        inputs = logprob.read(call, data)
        logprobs = logprob.logprobs(call, inputs)
        if out is not None:
            write_results(out, inputs.table, logprobs, logprob.COLUMNS)
        return logprobs

    def embed(self, data: Data, out: Place | None = None, **options: Unpack[EmbedOptions]) -> Floats:
        """(texts, width), by the checkpoint's own pooling, else the mean over all tokens. `out` is a .npy file."""
        call, out = self._running(options, EmbedOptions), _checked_vectors_output(out)
        vectors = states.embed(call, call.inputs(data).texts)
        if out is not None:
            with vectors_file(out, vectors.shape[1]) as write:
                write(vectors)
        return vectors

    def embeddings(self, data: Data, out: Place | None = None, **options: Unpack[EmbedOptions]) -> Iterator[Floats]:
        """What `embed` gives, some rows at a time and in level memory. `out` appears at the end."""
        return states.embeddings(self._running(options, EmbedOptions), data, _checked_vectors_output(out))

    def hidden_states(self, data: Data, **options: Unpack[StatesOptions]) -> list[list[Floats]]:
        """Per text, a (tokens, width) array per layer from the embeddings up, special tokens included."""
        call = self._running(options, StatesOptions)
        return states.every_layer(call, call.inputs(data).texts)

    def neighbors(self, word: str, **options: Unpack[NeighborOptions]) -> list[Neighbor]:
        """The words whose vectors are nearest, best first. For an analogy: `"king", plus="woman", minus="man"`."""
        table = self._word_table(self._running({}, NeighborOptions))
        return neighbors.nearest(table, word, checked(options, NeighborOptions))

    def serve(self, **options: Unpack[ServeOptions]) -> None:
        """Answers HTTP requests until Ctrl-C or SIGTERM, and then finishes those that it has accepted."""
        with needing("serve", "Serving"):
            from polyseme.server.run import serve

        serve(self._running(options, ServeOptions))

    def save(self, out: Place, overwrite: bool = False) -> None:
        """Writes a folder, which transformers loads too if it has the family. It appears whole or not at all."""
        out = as_path(out)
        if isinstance(self.description.pooling, ModelError):  # saved without that step, it would embed otherwise
            raise ModelError(f"{self.description.name} cannot be saved whole. {self.description.pooling}")
        with publishing(out, overwrite) as folder:
            if out.resolve() == self.description.folder.resolve():
                unmap(self._network)
                self._forget()
                self.description = replace(self.description, edition=None)
                self._origin.unused.update({name: tensor.clone() for name, tensor in self._origin.unused.items()})
            self.description.write(folder)
            write_network(folder, self._network, self.description, self._origin)
            if (generator := self.description.folder / GENERATOR).is_dir() and self.description.pretraining:
                copy_model(generator, folder / GENERATOR, within=self.description.folder)
                self.description.require_unchanged()  # or that generator is another run's

    def _reading(self, options: Mapping[str, Any], declared: type) -> Call:
        return Call(self.description, self._network, self.kernels, checked(options, declared))

    def _running(self, options: Mapping[str, Any], declared: type) -> Call:
        if self._is_lent:
            self._take_back()
        return self._reading(options, declared)

    def _word_table(self, call: Call) -> WordTable:
        self._words = table = self._words or WordTable(call)
        return table

    def _forget(self) -> None:
        self.kernels.forget()
        self._words = None

    def _take_back(self) -> None:
        self._forget()  # an edit through `.data` leaves no trace, so nothing derived can be trusted
        home = self.kernels.device.type
        if any((weight.dtype, weight.device.type) != (torch.float32, home) for weight in self._network.parameters()):
            raise ModelError(f"The module was moved or cast. Put it back: model.module.to({home!r}, torch.float32).")


def _checked_output(out: Place | None, data: Data) -> Path | None:
    if out is not None:
        check_output(out := as_path(out), source=data)
    return out


def _checked_vectors_output(out: Place | None) -> Path | None:
    if out is not None:
        check_vectors_output(out := as_path(out))
    return out
