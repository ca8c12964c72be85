"""The processes that train one model, and how they agree. One process alone pays nothing for it."""

import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed

from polyseme import errors
from polyseme.kernels.hardware import choose_device, is_launched, share_cores
from polyseme.reports.terminal import muted, say

_PATIENCE = timedelta(days=1)  # the others wait while the first rank reads a corpus or writes a model
_FAILURE = "failure"  # a key in the ranks' store
_meetings = itertools.count()


@dataclass
class Ranks:
    """A method that involves the others must be called by every rank, in the same order."""

    index: int = 0
    count: int = 1
    shard: bool = False  # each rank holds only its own rows of every weight
    _group: Any = None  # gloo's, whatever the device: what they agree on is small, and on the CPU

    @property
    def is_first(self) -> bool:
        return self.index == 0

    def sum(self, values: list[float]) -> list[float]:
        if self.count == 1:
            return values
        distributed.all_reduce(sums := torch.tensor(values, dtype=torch.float64), group=self._group)
        return sums.tolist()

    def gathered[Value](self, value: Value) -> list[Value]:
        """Every rank's, in their order."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value, self._group)
        return values

    def agreed[Value](self, value: Value) -> Value:
        """The first rank's."""
        return self.gathered(value)[0]

    def wait(self) -> None:
        self.sum([0])

    # For tensors on the device. Unless weights are sharded, a rank's own rows are all of them.

    def own_rows(self, whole: Tensor) -> Tensor:
        """A view of those that FSDP gives this rank. The last ranks may have fewer, or none."""
        rows = -(-len(whole) // self.count)
        return whole[self.index * rows :][:rows] if self.shard else whole

    def fill_in(self, whole: Tensor) -> None:
        """Sets the other ranks' rows from theirs."""
        if self.shard:
            own = self.own_rows(whole)
            parts = whole.new_empty(self.count, -(-len(whole) // self.count), *whole.shape[1:])
            parts[self.index, : len(own)] = own
            distributed.all_gather(list(parts), parts[self.index].clone())
            whole.copy_(parts.flatten(0, 1)[: len(whole)])

    def over_shards(self, sums: Tensor) -> Tensor:
        """From sums over this rank's rows, in place, to sums over all rows."""
        if self.shard:
            distributed.all_reduce(sums)
        return sums


ALONE = Ranks()


def is_first_process() -> bool:
    """For printing a result once, after the ranks have parted."""
    return not is_launched() or os.environ.get("RANK") == "0"


@contextmanager
def joined(options: Mapping[str, Any]) -> Iterator[Ranks]:
    """The ranks that torchrun started, or those of the caller's own process group, or this process alone."""
    has_group = distributed.is_available() and distributed.is_initialized()
    if not (distributed.get_world_size() > 1 if has_group else is_launched()):
        if options.get("shard"):
            say("There is one process, so --shard has nothing to share out. torchrun starts several.")
        yield ALONE
        return
    share_cores(options.get("threads"))
    with ExitStack() as afterwards:
        if not has_group:
            _start_group(choose_device(options.get("device", "auto"), training=True))
            afterwards.callback(distributed.destroy_process_group)
        ranks = Ranks(distributed.get_rank(), distributed.get_world_size(), options.get("shard", False))
        ranks._group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        afterwards.callback(_leave, ranks)
        with _sharing_errors(ranks._group.get_group_store()), muted(not ranks.is_first):
            yield ranks


def _start_group(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    lasting, index, count = _launchers_store()
    # The store outlives a group, and a later one must not find an earlier one's addresses in it.
    meeting = f"polyseme/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_meetings)}"
    store = distributed.PrefixStore(meeting, lasting)  # type: ignore[attr-defined]
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=index, world_size=count)


@cache
def _launchers_store() -> tuple[Any, int, int]:
    try:
        return next(distributed.rendezvous("env://"))  # type: ignore[attr-defined, no-any-return]
    except ValueError as error:
        raise errors.OptionError(
            "WORLD_SIZE is set, but not RANK, MASTER_ADDR and MASTER_PORT. Start with torchrun, or unset it."
        ) from error


def _leave(ranks: Ranks) -> None:
    """The group's connections close with its last reference, and that wakes any rank that waits for this one."""
    distributed.destroy_process_group(ranks._group)
    ranks._group = None


@contextmanager
def _sharing_errors(store: Any) -> Iterator[None]:
    """A rank that fails leaves its message. The others find their connection broken, and raise that message too."""
    try:
        yield
    except errors.Error as error:
        with suppress(RuntimeError):
            store.set(_FAILURE, f"{type(error).__name__} {error}")
            store.check([_FAILURE])  # `set` does not wait for the store
        raise
    except RuntimeError:
        with suppress(RuntimeError):
            if store.check([_FAILURE]):
                kind, _, message = store.get(_FAILURE).decode().partition(" ")
                raise getattr(errors, kind, errors.Error)(message) from None
        raise
