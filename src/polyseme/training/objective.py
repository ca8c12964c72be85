"""What the loop needs from a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from torch import Tensor, nn

from polyseme.layers.run import Run
from polyseme.packing import Batch, Ints


class Objective(nn.Module, ABC):
    """Owns every network involved, and the examples that they learn from."""

    examples: int

    @abstractmethod
    def batches(self, examples: Ints, token_budget: int) -> Iterator[Batch]: ...

    @abstractmethod
    def counts(self, examples: Ints) -> dict[str, int]:
        """What each loss term is divided by, known before any forward pass."""

    @abstractmethod
    def forward(self, batch: Batch, run: Run) -> dict[str, Tensor]:
        """Each loss term, summed over the batch."""

    def rate_factor(self, parameter: str) -> float:
        return 1.0
