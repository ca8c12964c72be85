"""Keys and values kept between decoding steps."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from polyseme.packing import Ints, Layout


class Cache:
    """Each sequence has room for its capacity in tokens; the part not yet written is a gap in the layout."""

    def __init__(self, capacities: Ints) -> None:
        self._room = Layout.packed(capacities)
        self._kept: dict[str, Tensor] = {}

    def extend(self, site: str, key_value: Tensor, layout: Layout) -> tuple[Tensor, Layout]:
        """Writes new tokens at their positions. Returns everything up to them, and its layout."""
        if site not in self._kept:
            self._kept[site] = key_value.new_zeros(self._room.rows, key_value.shape[1])
        rows = layout.token_rows()
        lengths = layout.positions[layout.starts + layout.lengths - 1] + 1
        if (lengths > self._room.lengths).any():
            raise IndexError("a sequence has outgrown its room in the cache")
        slots = np.repeat(self._room.starts, layout.lengths) + layout.positions[rows]
        self._kept[site][torch.from_numpy(slots)] = key_value[torch.from_numpy(rows)]
        return self._kept[site], Layout(self._room.starts, lengths, self._room.positions, layout.identities)

    def once(self, site: str, compute: Callable[[], Tensor]) -> Tensor:
        if site not in self._kept:
            self._kept[site] = compute()
        return self._kept[site]
