"""The tables of a plan's file. Each knows its place, so that a fault can be named."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Self, get_args, get_origin

from polyseme.data.table import listed
from polyseme.errors import Error, OptionError
from polyseme.options.checking import fault

_KINDS = {int: "a whole number", float: "a number", str: "text in quotes", bool: "true or false", dict: "a table"}
_COUNTS = ("rows", "test_rows")


@dataclass(frozen=True)
class Section:
    file: str
    path: tuple[str, ...]
    values: Mapping[str, Any]

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            return cls(str(file), (), tomllib.loads(file.read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise OptionError(f"Cannot read the plan {file}: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise OptionError(f"{file} is not in UTF-8, as TOML must be. Save it so.") from None
        except RecursionError:
            raise OptionError(f"{file} is nested hundreds of levels deep, and a plan needs only a few.") from None
        except ValueError as error:
            raise OptionError(f"{file} is not valid TOML: {error}.") from None

    @property
    def place(self) -> str:
        return f"{self.file}, [{'.'.join(self.path)}]" if self.path else self.file

    def refusal(self, message: str) -> OptionError:
        return OptionError(f"{self.place}: {message}")

    def within(self, key: str) -> Self:
        """Empty if there is none."""
        if not isinstance(values := self.values.get(key, {}), dict):
            raise self.refusal(f"{key} must be a table, [{'.'.join([*self.path, key])}], not {_spelled(values)}.")
        return type(self)(self.file, (*self.path, key), values)

    def require(self, types: Mapping[str, Any], sweepable: Iterable[str] = ()) -> None:
        """That every key is one of these, with a value of its type and in its range."""
        for key, value in self.values.items():
            if key not in types:
                raise self.refusal(f"there is no key {key!r}. {suggestion(key, types)}")
            values = value if isinstance(value, list) and key in sweepable else [value]
            if not values or any(values.count(each) > 1 for each in values):
                raise self.refusal(f"{key} must list one or more different values.")
            for each in values:
                if wanted := _fault(key, each, types[key]):
                    raise self.refusal(f"{key} must be {wanted}, not {_spelled(each)}.")

    def choices(self, sweepable: Iterable[str]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """For each way to take one value from every list: all the values, and those taken."""
        lists = {key: value for key, value in self.values.items() if key in sweepable and isinstance(value, list)}
        for taken in product(*lists.values()):
            swept = dict(zip(lists, taken, strict=True))
            yield {**self.values, **swept}, swept


def suggestion(name: str, known: Iterable[str]) -> str:
    known = list(known)
    guess = get_close_matches(name, known, n=1)
    return f"Did you mean {guess[0]!r}?" if guess else f"Choose from {listed(known, 12)}." if known else "Add it."


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Puts the place before the message of any mistake."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{place}: {error}" if place else str(error)) from error


def _fault(key: str, value: object, kind: Any) -> str | None:
    if not _fits(value, kind):
        return _described(kind)
    return None if kind is dict else fault("steps" if key in _COUNTS else key, value)


def _fits(value: object, kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return any(_fits(value, each) for each in get_args(kind))
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    if get_origin(kind) is list:
        return isinstance(value, list) and bool(value) and all(_fits(each, get_args(kind)[0]) for each in value)
    return type(value) in ((int, float) if kind is float else (kind,))


def _described(kind: Any) -> str:
    if isinstance(kind, UnionType):
        return ", or ".join(map(_described, get_args(kind)))
    if get_origin(kind) is Literal:
        return " or ".join(f'"{each}"' for each in get_args(kind))
    return "a list" if get_origin(kind) is list else _KINDS[kind]


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else "a table" if isinstance(value, dict) else repr(value)
