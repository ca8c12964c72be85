"""Modules whose weights are yet to be loaded or drawn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode


@contextmanager
def without_weights() -> Iterator[None]:
    """What is built inside has shapes, and takes no memory."""
    with torch.device("meta"), _NoInitialising():
        yield


def given_room[Part: nn.Module](part: Part) -> Part:
    """On the CPU, with its weights still unset."""
    apply: Callable[..., Part] = part._apply  # `to_empty` would import sympy
    return apply(lambda weight: torch.empty(weight.shape, dtype=weight.dtype, device="cpu"))


class _NoInitialising(TorchFunctionMode):
    """Drawing weights on the meta device imports sympy, which takes longer than loading a model."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_drawing = getattr(func, "__module__", None) == nn.init.__name__
        return None if is_drawing else func(*args, **kwargs or {})
