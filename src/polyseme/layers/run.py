"""One call's state, which travels beside the tensors so that modules need none."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from polyseme.kernels.noise import Drop, Noise
from polyseme.kernels.plain import Kernels
from polyseme.layers.cache import Cache
from polyseme.layers.memory import Memory
from polyseme.packing import Layout


class Run(NamedTuple):
    kernels: Kernels = Kernels()
    noise: Noise | None = None  # None: no dropout
    tap: Callable[[Tensor], None] | None = None  # receives each layer's states, from the embeddings up
    cache: Cache | None = None
    source_cache: Cache | None = None  # cross-attention's
    memory: Memory | None = None  # a recurrent network's, in place of a cache
    listener: Callable[[Tensor], None] | None = None  # receives the last states of every row, whatever the head reads
    late_positions: Tensor | None = None  # a head's table, for the last block's queries
    site: str = ""  # the way taken to this call, by depth rather than by module, since layers may be shared

    def at(self, place: str | int) -> "Run":
        return Run(*self[:-1], f"{self.site}/{place}")  # thrice as quick as `_replace`, and every layer calls it

    def across(self) -> "Run":
        return self._replace(site=f"{self.site}/cross", cache=self.source_cache)

    def drop(self, rate: float, layout: Layout, name: str) -> Drop | None:
        return self.noise.drop(rate, layout, f"{self.site}/{name}") if self.noise and rate else None
