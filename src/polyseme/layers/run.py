"""One call's state, which travels beside the tensors so that modules need none."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from torch import Tensor

from polyseme.kernels.noise import Drop, Noise
from polyseme.kernels.plain import Kernels
from polyseme.layers.cache import Cache
from polyseme.packing import Layout


@dataclass(frozen=True)
class Run:
    kernels: Kernels = field(default_factory=Kernels)
    noise: Noise | None = None  # None: no dropout
    cache: Cache | None = None
    tap: Callable[[Tensor], None] | None = None  # receives each layer's states, from the embeddings up
    site: str = ""  # the way taken to this call, by depth rather than by module, since layers may be shared

    def at(self, place: str | int) -> Self:
        return replace(self, site=f"{self.site}/{place}")

    def drop(self, rate: float, layout: Layout, name: str) -> Drop | None:
        return self.noise.drop(rate, layout, f"{self.site}/{name}") if self.noise and rate else None

    def once(self, compute: Callable[[], Tensor]) -> Tensor:
        """For what no decoding step changes: the encoder's output, and the keys and values made from it."""
        return self.cache.once(self.site, compute) if self.cache else compute()
