"""What a task is: an objective, a way from the network's outputs to results, and what to tune at the end."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples, Text
from polyseme.data.inputs import Inputs
from polyseme.data.writing import ResultColumns
from polyseme.metrics import assess
from polyseme.options import EncodeOptions, FinetuneOptions
from polyseme.tasks.call import Call
from polyseme.training.fitting import Check
from polyseme.training.objective import Objective


class Predictor(ABC):
    """A model's way of answering `predict`, for one call."""

    doing: ClassVar[str]  # after the model's name, in a message
    options: ClassVar[type] = EncodeOptions  # those of `predict` that mean something here
    columns: ResultColumns  # what is printed, and added to the user's rows

    def __init__(self, call: Call) -> None:
        self.call, self.network, self.kernels = call, call.network, call.kernels
        self.labels, self.settings = call.description.labels, call.description.settings

    @abstractmethod
    def label(self, inputs: Inputs) -> Sequence[Any]:
        """A result for each row."""


class _Checked(NamedTuple):
    merit: float
    validation: Examples
    outputs: Any


class Task(Predictor):
    """One that can be learned. In fine-tuning, the call's options are the run's."""

    _best: _Checked | None = None  # of this process's checks
    _is_at_best = False

    @classmethod
    @abstractmethod
    def describe(cls, start: Description, training: Examples, options: FinetuneOptions) -> Description:
        """What `start` will be once it has learned this: see `Description.for_task`. Refuses one that cannot."""

    @abstractmethod
    def objective(self, training: Examples) -> Objective: ...

    @abstractmethod
    def predict(self, texts: Sequence[Text]) -> Sequence[Any]: ...

    def label(self, inputs: Inputs) -> Sequence[Any]:
        return self.predict(inputs.texts)

    def admit(self, validation: Examples) -> None:
        """Refuses now what `check` would refuse after some training."""

    def begin(self, objective: Any, start: Description) -> None:
        """Gives the head a good start, before the first step."""

    def answer(self, examples: Examples) -> Sequence[Any]:
        """The results to score against these rows' targets."""
        return self.predict(examples.texts)

    def raw_results(self, validation: Examples) -> Any:
        """What `check` and `finish` both need from the network."""
        return self.answer(validation)

    def decoded(self, outputs: Any, validation: Examples) -> Any:
        """What `answer` gives, from `raw_results`."""
        return outputs

    def check(self, validation: Examples) -> Check:
        """During training, to find the best state."""
        outputs = self.raw_results(validation)
        check = self.judged(validation, self.decoded(outputs, validation))
        if self._best is None or check.merit >= self._best.merit:
            self._best = _Checked(check.merit, validation, outputs)
        return check

    def returned_to(self, merit: float) -> None:
        """The weights are again those of the last check with this merit. It may predate a resumed run."""
        self._is_at_best = self._best is not None and self._best.merit == merit

    def final_outputs(self, validation: Examples) -> Any:
        """`raw_results`, without running the network again where a check has them."""
        best = self._best if self._is_at_best else None
        return best.outputs if best and best.validation is validation else self.raw_results(validation)

    def judged(self, validation: Examples, results: Sequence[Any]) -> Check:
        assessment = assess(validation, results, self.labels)
        return Check(assessment.merit(), assessment.scores())

    def finish(self, validation: Examples) -> tuple[Mapping[str, Any], Sequence[Any]]:
        """Tunes the best state. Returns the model's settings, and what `answer` now gives for the validation rows."""
        return self.settings, self.final_outputs(validation)
