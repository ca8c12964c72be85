"""The dropout hash as one kernel. In torch's own operations it is a dozen, each a pass over 64-bit integers."""

from functools import cache, partialmethod

import torch
from torch.cuda import jiterator

from polyseme.kernels.attention import Draw
from polyseme.kernels.noise import WORD, draw
from polyseme.reports.terminal import say


class _Expression(str):
    """An integer in C++. Arithmetic on it writes source."""

    def _with(self, operator: str, other: object) -> "_Expression":
        return _Expression(f"({self} {operator} {other})")

    __add__ = partialmethod(_with, "+")
    __mul__ = partialmethod(_with, "*")
    __and__ = partialmethod(_with, "&")
    __xor__ = partialmethod(_with, "^")
    __rshift__ = partialmethod(_with, ">>")


@cache
def fused_draw(device: torch.device) -> Draw:
    """`draw` for int64 tensors. torch compiles it with NVRTC through an interface in beta, so it is tried first."""
    bits = draw(_Expression("key"), _Expression("counter"))
    source = f"template <typename T> T polyseme_draw(T key, T counter) {{ return {bits}; }}"
    keys, counters = torch.arange(0, WORD, WORD // 7, device=device)[:, None], torch.arange(99, device=device)
    try:
        fused: Draw = jiterator._create_jit_fn(source)
        if torch.equal(fused(keys, counters), draw(keys, counters)):
            return fused
    except (AttributeError, RuntimeError):
        pass
    say("torch could not compile the dropout kernel for this GPU, so training is slower. The results are the same.")
    return draw
