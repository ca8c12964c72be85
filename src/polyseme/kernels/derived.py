"""Forms of a weight that a kernel prefers: cast, packed or quantised. They are made on demand and never saved."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

Form = TypeVar("Form")


class Derived(Generic[Form]):
    """`derive(weight)`, kept until the weight changes. Racing threads derive the same value, so there is no lock."""

    def __init__(self, derive: Callable[[Tensor], Form]) -> None:
        self._derive = derive
        self._forms = WeakIdKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return Derived, (self._derive,)  # a copy starts empty

    def __call__(self, weight: Tensor) -> Form:
        form = self.held(weight)
        if form is None:
            form = self._derive(weight.detach())
            self.keep(weight, form)
        return form

    def held(self, weight: Tensor) -> Form | None:
        stamp, form = self._forms.get(weight, (None, None))
        return form if stamp == _stamp(weight) else None

    def keep(self, weight: Tensor, form: Form) -> None:
        self._forms[weight] = _stamp(weight), form

    def clear(self) -> None:
        self._forms = WeakIdKeyDictionary()


def _stamp(weight: Tensor) -> tuple[int, int]:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version
