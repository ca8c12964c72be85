"""One class for each text or pair."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples, Text
from polyseme.metrics import class_indices
from polyseme.objectives.sequences import SequenceObjective, one_class
from polyseme.options import ClassifyOptions, FinetuneOptions
from polyseme.packing import Floats, Ints
from polyseme.results import Prediction
from polyseme.tasks.calibration import softmax, temperature
from polyseme.tasks.call import Call
from polyseme.tasks.sequence import SequenceTask, with_earlier_labels

_EVEN_ENOUGH = 4  # a class is rare where the largest has more than this many times its rows


class Classify(SequenceTask):
    doing, options = "classifies", ClassifyOptions
    columns = {"prediction": attrgetter("label"), "score": attrgetter("score")}  # noqa: RUF012
    gain = 1.0  # on the logits, by which `finish` has calibrated them

    @classmethod
    def describe(cls, start: Description, training: Examples, options: FinetuneOptions) -> Description:
        return cls.shaped(start, training, options, with_earlier_labels(start, training))

    def objective(self, training: Examples) -> SequenceObjective:
        classes = class_indices(training.labels, self.labels)
        return self.learning(training, classes, one_class, _weights(classes, self.call.options.get("balance", 0.5)))

    def predict(self, texts: Sequence[Text]) -> list[Prediction]:
        return self.results(self.logits(texts), texts)

    def answer(self, examples: Examples) -> Sequence[Any]:
        texts = examples.texts
        return [each for part, logits in self.logits_in_parts(texts) for each in self._picks(logits, texts[part])]

    def raw_results(self, validation: Examples) -> Floats:
        return self.logits(validation.texts)

    def decoded(self, outputs: Floats, validation: Examples) -> list[Prediction]:
        return self._picks(outputs, validation.texts)

    def finish(self, validation: Examples) -> tuple[Mapping[str, Any], list[Prediction]]:
        logits = self.final_outputs(validation)
        self.gain = 1 / temperature(logits, class_indices(validation.labels, self.labels))
        return self.rescale(self.gain), self._picks(logits * self.gain, validation.texts)

    def results(self, logits: Floats, texts: Sequence[Text]) -> list[Prediction]:
        least, labels = self.call.options.get("min_score", 0.0), self.labels
        return [
            Prediction(
                labels[best] if row[best] >= least else None, row[best], dict(zip(labels, row, strict=True)), text
            )
            for row, best, text in zip(softmax(logits).tolist(), logits.argmax(1).tolist(), texts, strict=True)
        ]

    def _picks(self, logits: Floats, texts: Sequence[Text]) -> list[Prediction]:
        """`results` to be scored, which needs only the best class's score."""
        least, labels = self.call.options.get("min_score", 0.0), [self.labels[best] for best in logits.argmax(1)]
        return [
            Prediction(label if score >= least else None, score, {label: score}, text)
            for label, score, text in zip(labels, softmax(logits).max(1).tolist(), texts, strict=True)
        ]


def how_to_train(call: Call) -> str:
    """For someone who asks for results from a model that has learned no task."""
    from polyseme.pretraining.aim import SUITED, kind_of  # a prediction should not wait for pre-training's imports

    hint = f"\nTo score it on the texts alone, evaluate takes --objective {SUITED[kind_of(call.backbone)][0]}."
    return (
        f"{call.name} has no head that picks one class per text. "
        f"Train one first: polyseme finetune DATA --model {call.name} --out DIR"
    ) + hint * (call.network.head_kind == "language")


def _weights(classes: Ints, balance: float) -> Floats:
    """For each row, with a mean of 1."""
    counts = np.bincount(classes)
    weights = np.maximum(1, counts.max() / (_EVEN_ENOUGH * counts[classes])) ** balance
    return np.asarray(weights / weights.mean(), np.float32)
