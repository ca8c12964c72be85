"""Forms of a weight that a kernel prefers: cast, packed or quantised. They are made on demand and never saved."""

import ctypes
import mmap
import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_HELD_TWICE = 1 << 29  # bytes. A small model stays in the page cache, for a quick next start.
_MADV_PAGEOUT = 21


class Derived[Form]:
    """`derive(weight, *others)`, kept until one of them changes. Racing threads derive the same, so there is no lock.

    Where the form `replaces` the weights in every use, a large model's own pages are let go: it is in memory once.
    """

    def __init__(self, derive: Callable[..., Form], replaces: bool = False) -> None:
        self._derive, self._replaces = derive, replaces
        self._forms: dict[tuple[int, int], tuple[Any, Form, Any]] = {}
        self._bytes_read = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Derived, (self._derive, self._replaces)  # a copy starts empty

    def __call__(self, weight: Tensor, *others: Tensor | None) -> Form:
        form = self.held(weight, *others)
        if form is None:
            sources = [each if each is None else each.detach() for each in (weight, *others)]
            with torch.inference_mode(False):  # training may use it later
                form = self._derive(*sources)
            self.keep(form, weight, *others)
            for source in sources if self._replaces else ():
                self._let_go(source)
        return form

    def held(self, *weights: Any) -> Form | None:
        found = self._forms.get((id(weights[0]), len(weights)))
        return found[1] if found and found[0] == _stamps(weights) else None

    def keep(self, form: Form, *weights: Any) -> None:
        key, owner = (id(weights[0]), len(weights)), weakref.ref(self)

        def drop(_: object) -> None:
            if derived := owner():
                derived._forms.pop(key, None)

        self._forms[key] = _stamps(weights), form, weakref.ref(weights[0], drop)

    def clear(self) -> None:
        self._forms, self._bytes_read = {}, 0

    def _let_go(self, weight: Tensor | None) -> None:
        """Only advice: the pages come back from their file if they are read again."""
        if weight is None or weight.ndim < 2:
            return
        self._bytes_read += weight.nbytes
        if sys.platform == "linux" and self._bytes_read > _HELD_TWICE:
            last = sum((size - 1) * stride for size, stride in zip(weight.shape, weight.stride(), strict=True))
            start, end = weight.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE, weight.data_ptr() + last * weight.itemsize
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_PAGEOUT)


def _stamps(weights: tuple[Tensor | None, ...]) -> list[tuple[int, int]]:
    return [(each.data_ptr(), 0 if each.is_inference() else each._version) for each in weights if each is not None]
