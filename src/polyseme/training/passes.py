"""Forward and backward passes: in one process, or in several that each hold the whole model."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice

import torch
from torch import Tensor, nn

from polyseme.layers.run import Run
from polyseme.packing import Batch, Ints
from polyseme.training.objective import Objective
from polyseme.training.ranks import Ranks

Terms = dict[str, Tensor]


class Passes:
    """In one process. Subclasses spread them over several."""

    def __init__(self, objective: Objective, ranks: Ranks, device: torch.device) -> None:
        self.objective, self.ranks, self.device = objective, ranks, device
        self.module = self._wrapped()
        self.parameters = {name: weight for name, weight in objective.named_parameters() if weight.requires_grad}

    def own_rows(self, parameter: Tensor) -> Tensor:
        """What this rank holds of a parameter or of its gradient."""
        return parameter

    def backward(self, examples: Ints, token_budget: int, run: Run) -> tuple[Tensor, int]:
        """Makes the gradients of the whole step's loss. Returns this rank's part of that loss, and of its tokens."""
        objective, share = self.objective, examples[self.ranks.index :: self.ranks.count]
        counts = objective.counts(examples)
        batches = list(objective.batches(share, token_budget)) if len(share) else []
        passes = self._passes(len(batches))
        # A rank that has run out must still meet the others, so it runs some batch and counts it for nothing.
        idle = batches[-1:] or list(islice(objective.batches(examples, token_budget), 1))
        work = [(batch, 1) for batch in batches] + [(batch, 0) for batch in idle] * (passes - len(batches))
        if passes == self.ranks.count == 1:  # nothing to add up, so a bf16 gradient need not be widened first
            for parameter in self.parameters.values():
                parameter.grad_dtype = None
        loss = torch.zeros((), device=self.device)
        for done, (batch, worth) in enumerate(work, 1):
            with self._exchanging(done == len(work)), torch.enable_grad():
                part = self.module(batch, run, counts)
                # DDP and FSDP take the mean over ranks, where the counts have already done that.
                part.backward(torch.full_like(part, worth * self.ranks.count))
            loss += worth * part.detach()
        return loss, sum(map(tokens_in, batches))

    def gradients(self) -> dict[str, Tensor]:
        """Hands them over, and leaves the parameters with none."""
        gradients = {}
        for name, parameter in self.parameters.items():
            if parameter.grad is not None:
                gradients[name], parameter.grad = self.own_rows(parameter.grad), None
            if parameter.grad_dtype is None:
                parameter.grad_dtype = parameter.dtype
        return gradients

    @torch.no_grad()
    def totals(self, batches: Iterable[Batch], run: Run) -> dict[str, float]:
        own, batches = Counter[str](), iter(batches)
        while one_each := list(islice(batches, self.ranks.count)):
            own.update({name: float(term) for name, term in self._own_terms(one_each, run).items()})
        totals = Counter[str]()
        for each in self.ranks.gathered(own):
            totals.update(each)
        return dict(totals)

    def close(self) -> None:
        """Leaves the objective's modules ordinary."""
        del self.module

    def _wrapped(self) -> nn.Module:
        return Loss(self.objective)

    def _passes(self, own_batches: int) -> int:
        return own_batches

    def _exchanging(self, is_last: bool) -> AbstractContextManager[None]:
        """Around each pass."""
        return nullcontext()

    def _own_terms(self, one_each: Sequence[Batch], run: Run) -> Terms:
        return self.objective(one_each[self.ranks.index], run) if self.ranks.index < len(one_each) else {}


class Replicated(Passes):
    """DDP: gradients are summed in buckets, during the backward pass of each rank's last batch."""

    def _wrapped(self) -> nn.Module:
        loss = Loss(self.objective)
        loss.unused = nn.Parameter(torch.zeros(1, device=self.device))  # DDP would warn the user if it found none
        return nn.parallel.DistributedDataParallel(loss, find_unused_parameters=True, gradient_as_bucket_view=True)

    def _passes(self, own_batches: int) -> int:
        return max(1, own_batches)

    def _exchanging(self, is_last: bool) -> AbstractContextManager[None]:
        assert isinstance(self.module, nn.parallel.DistributedDataParallel)
        return nullcontext() if is_last else self.module.no_sync()


class Loss(nn.Module):
    """A batch's part of the step's loss. It is a module so that DDP sees which weights that depends on."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective = objective

    def forward(self, batch: Batch, run: Run, counts: Mapping[str, int]) -> Tensor:
        terms: Terms = self.objective(batch, run)
        return torch.stack([term / max(1, counts[name]) for name, term in terms.items() if name in counts]).sum()


def tokens_in(batch: Batch) -> int:
    return int(batch.layout.lengths.sum()) + (tokens_in(batch.source) if batch.source else 0)
