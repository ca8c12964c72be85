"""Any number of labels for each text."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples, Text
from polyseme.metrics import class_indices
from polyseme.networks.starting import goes_on
from polyseme.objectives.sequences import SequenceObjective, several_labels
from polyseme.options import FinetuneOptions
from polyseme.packing import Floats
from polyseme.results import Labelling
from polyseme.tasks.calibration import thresholds
from polyseme.tasks.sequence import SequenceTask, with_earlier_labels
from polyseme.training.fitting import Check


class Multilabel(SequenceTask):
    doing = "gives labels"
    columns = {  # noqa: RUF012
        "prediction": attrgetter("labels"),
        "score": lambda result: min((result.scores[label] for label in result.labels), default=None),
    }

    @classmethod
    def describe(cls, start: Description, training: Examples, options: FinetuneOptions) -> Description:
        return cls.shaped(start, training, options, with_earlier_labels(start, training))

    def objective(self, training: Examples) -> SequenceObjective:
        return self.learning(training, present(training, self.labels), several_labels)

    @torch.no_grad()
    def begin(self, objective: SequenceObjective, start: Description) -> None:
        """Each new label starts at its own frequency, or the first steps would go on learning that it is rare."""
        super().begin(objective, start)
        assert self.network.head
        if (bias := self.network.head.output.bias) is not None:
            known = start.labels if goes_on(start, self.call.description) else ()
            shares = torch.as_tensor((objective.targets.sum(0) + 0.5) / (len(objective.targets) + 1)).to(bias)
            is_new = self.kernels.tensor(class_indices(self.labels, known) >= len(known))
            bias.copy_(torch.where(is_new, shares.logit(), bias))

    def predict(self, texts: Sequence[Text]) -> list[Labelling]:
        chances = _chances(self.logits(texts))
        return [
            Labelling(self._names(row, given), dict(zip(self.labels, row.tolist(), strict=True)), text)
            for row, given, text in zip(chances, self._are_given(chances), texts, strict=True)
        ]

    def answer(self, examples: Examples) -> list[Labelling]:
        rows, parts = range(len(examples)), self.logits_in_parts(examples.texts)
        return [each for part, logits in parts for each in self._picks(_chances(logits), examples.take(rows[part]))]

    def check(self, validation: Examples) -> Check:
        return self.judged(validation, self.finish(validation)[1])

    def finish(self, validation: Examples) -> tuple[Mapping[str, Any], list[Labelling]]:
        chances = _chances(self.logits(validation.texts))
        self.settings = {**self.settings, "thresholds": thresholds(chances, present(validation, self.labels))}
        return self.settings, self._picks(chances, validation)

    def _picks(self, chances: Floats, examples: Examples) -> list[Labelling]:
        """Results to be scored, which needs only the scores of the labels that are given or expected."""
        given = self._are_given(chances)
        return [
            Labelling(self._names(row, own), {self.labels[at]: float(row[at]) for at in np.flatnonzero(kept)}, text)
            for row, own, kept, text in zip(
                chances, given, given | present(examples, self.labels), examples.texts, strict=True
            )
        ]

    def _are_given(self, chances: Floats) -> NDArray[np.bool_]:
        return np.asarray(chances >= self.settings.get("thresholds", 0.5))

    def _names(self, chances: Floats, is_given: NDArray[np.bool_]) -> list[str]:
        """Of one row's labels, the likeliest first."""
        places = np.flatnonzero(is_given)
        return [self.labels[place] for place in places[np.argsort(-chances[places], kind="stable")]]


def _chances(logits: Floats) -> Floats:
    return torch.from_numpy(logits).sigmoid().numpy()


def present(examples: Examples, labels: Sequence[str]) -> NDArray[np.bool_]:
    """(rows, labels). A label that is not among them is left out."""
    rows = np.repeat(np.arange(len(examples)), list(map(len, examples.labels)))
    places = class_indices([label for row in examples.labels for label in row], labels)
    table = np.zeros((len(examples), len(labels)), bool)
    table[rows[places < len(labels)], places[places < len(labels)]] = True
    return table
