"""Whether what a JSON file held has the form that a type's annotations declare."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import cache
from itertools import repeat
from types import NoneType, UnionType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints, is_typeddict

_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)
_PLAIN: dict[Any, tuple[type, ...]] = {float: (int, float), int: (int,), str: (str,), NoneType: (NoneType,)}


def require_form(name: str, value: Any, form: Any) -> None:
    """Raises a ValueError that names the innermost field that does not fit."""
    if isinstance(form, TypeAliasType):
        form = form.__value__
    if get_origin(form) in (Union, UnionType):
        faults = []
        for option in get_args(form):
            try:
                return require_form(name, value, option)
            except ValueError as fault:
                faults.append(fault)
        raise faults[0]
    if not _fits(value, get_origin(form) or form, get_args(form)):
        raise refusal(name, value)
    for part in _parts(name, value, form):
        require_form(*part)
    return None


def refusal(name: str, value: Any) -> ValueError:
    return ValueError(f"{name} cannot be {value!r:.60}")


def _fits(value: Any, kind: Any, arguments: tuple[Any, ...]) -> bool:
    if kind is Literal:
        return value in arguments
    if kind is bool:
        return value in (True, False, None)  # as transformers reads them
    if kind in _PLAIN:
        return type(value) in _PLAIN[kind]
    if kind in (list, tuple, Sequence):
        is_open = kind is not tuple or arguments[-1] is ...
        return isinstance(value, list | tuple) and (is_open or len(value) == len(arguments))
    if is_typeddict(kind):
        return isinstance(value, dict) and kind.__required_keys__ <= value.keys() <= _hints(kind).keys()
    return kind is Any or isinstance(value, kind)


def _parts(name: str, value: Any, form: Any) -> Iterator[tuple[str, Any, Any]]:
    kind, arguments = get_origin(form), get_args(form)
    if form is Any:
        return
    if is_dataclass(value):
        yield from ((field, getattr(value, field), hint) for field, hint in _hints(type(value)).items())
    elif is_typeddict(form):
        yield from ((field, each, _hints(form)[field]) for field, each in value.items())
    elif kind in (dict, Mapping):
        yield from zip(repeat(f"a value of {name}"), value.values(), repeat(arguments[1]))
    elif kind in (list, tuple, Sequence):
        forms = arguments if kind is tuple and arguments[-1] is not ... else repeat(arguments[0])
        yield from zip(repeat(f"an item of {name}"), value, forms)
