"""Keys and values kept between decoding steps."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from polyseme.kernels.transfer import to_device
from polyseme.packing import Ints, Layout, spans


class Keys(NamedTuple):
    key: Tensor
    value: Tensor
    layout: Layout
    slots: Ints | None = None  # where each of the layout's rows lies in the tensors, if not in its own place


class Cache:
    """A pool of rows for each attention. A sequence is a list of slots, so beams share a past and nothing moves."""

    def __init__(self) -> None:
        self._slots = self._fresh = np.empty(0, np.int64)
        self.layout = Layout.packed(self._slots)
        self._room = 0
        self._pools: dict[str, tuple[Tensor, Tensor]] = {}

    def advance(self, parents: Ints, added: Ints) -> Ints:
        """Makes room for `added` tokens in each sequence: first those that go on from `parents`, then new ones.

        Slots that no parent holds are free again. Returns the tokens that each sequence had before.
        """
        before = np.zeros_like(added)
        before[: len(parents)] = self.layout.lengths[parents]
        kept = self._slots[spans(self.layout.starts[parents], before[: len(parents)])]
        is_free = np.ones(self._room + added.sum(), bool)
        is_free[kept] = False
        self._fresh = np.flatnonzero(is_free)[: added.sum()]
        self._room = int(self._fresh.max(initial=self._room - 1)) + 1
        self._slots = np.insert(kept, np.repeat(before.cumsum(), added), self._fresh)
        self.layout = Layout.packed(before + added)
        return before

    def joined(self, site: str, added: Keys | None) -> Keys:
        """All that this attention has seen, with the added tokens' rows. Any rows beyond those are a gap."""
        if added:
            self._write(site, added.key, added.value)
        return Keys(*self._pools[site], self.layout, self._slots)

    def _write(self, site: str, key: Tensor, value: Tensor) -> None:
        pools = self._pools.get(site) or (key[:0], value[:0])
        if pools[0].shape[0] < self._room:
            pools = self._pools[site] = _grown(pools[0], 2 * self._room), _grown(pools[1], 2 * self._room)
        fresh, count = to_device(self._fresh, key.device), len(self._fresh)
        for pool, rows in zip(pools, (key, value), strict=True):
            pool.index_copy_(0, fresh, rows if rows.shape[0] == count else rows[:count])


def _grown(pool: Tensor, rows: int) -> Tensor:
    grown = pool.new_empty(rows, pool.shape[1])
    grown[: len(pool)] = pool
    return grown
