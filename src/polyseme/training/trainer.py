"""One step of training: gradients over batches and ranks, clipping, and the optimiser."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

import torch
from torch import Tensor

from polyseme.kernels.noise import Noise
from polyseme.kernels.plain import Kernels
from polyseme.kernels.recasting import RecastingKernels
from polyseme.layers.run import Run
from polyseme.options import ScaleOptions
from polyseme.packing import Batch, Ints
from polyseme.training.depths import depths
from polyseme.training.objective import Objective
from polyseme.training.optimizers import OPTIMIZERS, Step, Weight
from polyseme.training.passes import Passes, Replicated
from polyseme.training.ranks import ALONE, Ranks
from polyseme.training.recompute import recomputing
from polyseme.training.schedule import Schedule


class Trainer:
    """Every rank makes the same calls. At the end of a `with` block, the objective's modules are ordinary again."""

    def __init__(
        self, objective: Objective, schedule: Schedule, kernels: Kernels, ranks: Ranks = ALONE,
        scale: ScaleOptions | None = None,
    ) -> None:  # fmt: skip
        self.objective, self.ranks, scale = objective, ranks, scale or {}
        self.batch_tokens = scale.get("batch_tokens", kernels.training_tokens)
        # The CPU's own kernels keep copies of whole weights, and pin memory that FSDP must be able to free.
        self.kernels = RecastingKernels(kernels.device, kernels.dtype) if ranks.shard else kernels
        self._undo = ExitStack()
        kernels.forget()  # what was packed for inference would only take room
        if scale.get("recompute"):
            self._undo.enter_context(recomputing(objective))
        self._passes = _passes_for(ranks)(objective, ranks, kernels.device)
        self.weights = {name: self._passes.own_rows(each) for name, each in self._passes.parameters.items()}
        self._depths = depths(self.weights)
        self.restart(schedule)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        vars(self).pop("optimizer")
        self._undo.close()
        for parameter in self._passes.parameters.values():
            parameter.requires_grad_(True)
        if not failure:  # or the other ranks may not be there to bring their shards
            self._passes.close()

    def restart(self, schedule: Schedule) -> None:
        """At step 0, with the weights as they are and an optimiser that remembers nothing."""
        self.schedule, self.step = schedule, 0
        self.tokens = 0  # in the latest step, over all ranks
        weights = {name: self._described(name, whole) for name, whole in self._passes.parameters.items()}
        vars(self).pop("optimizer", None)  # there may be no room for two
        self.optimizer = OPTIMIZERS[schedule.optimizer](weights, schedule, self.kernels, self.ranks)

    def examples(self, step: int) -> Ints:
        """The whole step's, before the ranks share them."""
        if self.objective.endless:
            return self.schedule.draws(step)
        return self.schedule.examples(step, self.objective.examples)

    def advance(self) -> float:
        """Returns the step's loss. If that or a gradient is not finite, nothing changes and the result is NaN."""
        self._freeze()
        run = Run(self.kernels, Noise(self.schedule.seed, self.step))
        own_loss, own_tokens = self._passes.backward(self.examples(self.step), self.batch_tokens, run)
        gradients = self._passes.gradients()
        is_counted = gradients and (self.ranks.shard or self.ranks.is_first)  # a replica's are the first rank's
        own_squares = self.kernels.squared_norm(*gradients.values()) if is_counted else torch.zeros_like(own_loss)
        own, step = torch.stack([own_loss, own_squares]), Step(self.step + 1, self.schedule.rate(self.step), 1.0)
        on_device = self.kernels.queues_work and self.optimizer.has_device_scale and self.ranks.count == 1
        if on_device:
            self.optimizer.apply(gradients, step._replace(device_scale=self._clipping(own)))
        loss, squares, tokens = self.ranks.sum([*own.tolist(), own_tokens])  # the step's one wait for the device
        self.tokens = round(tokens)
        if not math.isfinite(loss + squares):
            return math.nan
        if not on_device:
            clipping = self._clipping(torch.tensor([loss, squares], dtype=torch.float64)).item()
            self.optimizer.apply(gradients, step._replace(gradient_scale=clipping))
        self.step += 1
        return loss

    def totals(self, batches: Iterable[Batch]) -> dict[str, float]:
        """The sum of each term, with no dropout. Every rank passes the same batches, and they are shared out."""
        return self._passes.totals(batches, Run(self.kernels))

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a resumed run needs, beside `step`."""
        return {f"weights/{name}": weight for name, weight in self.weights.items()} | self.optimizer.state()

    def _clipping(self, loss_and_squares: Tensor) -> Tensor:
        """The factor on the gradients. NaN skips the step."""
        largest, norm = self.schedule.largest_norm, loss_and_squares[1].sqrt()
        clipping = largest / norm.clamp_min(largest) if largest else torch.ones_like(norm)
        return clipping.where(loss_and_squares.isfinite().all(), math.nan)

    def _described(self, name: str, whole: Tensor) -> Weight:
        objective, decays = self.objective, name.endswith(".weight") and whole.ndim == 2
        is_hidden = objective.is_hidden_matrix(name, whole)
        rate = objective.rate_factor(name) / self.schedule.layer_decay ** self._depths[name]
        top = min(self._depths.values())  # 1 where there is no head, or it is the token table
        turn = self.schedule.turn(self._depths[name] - top, max(self._depths.values()) - top)
        return Weight(self.weights[name], whole.shape, rate, decays, is_hidden, turn)

    def _freeze(self) -> None:
        """A frozen layer costs no backward pass."""
        for name, parameter in self._passes.parameters.items() if self.schedule.thaw or self.schedule.freeze else ():
            parameter.requires_grad_(self.step in self.optimizer.weights[name].turn)


def _passes_for(ranks: Ranks) -> type[Passes]:
    if ranks.shard:
        from polyseme.training.sharding import Sharded  # FSDP takes a second to import

        return Sharded
    return Replicated if ranks.count > 1 else Passes
