"""Every option, declared once: keywords in Python, flags on the command line. One left out is chosen for you."""

import math
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Literal, TypedDict, get_args

from polyseme.errors import OptionError

Precision = Literal["auto", "fp32", "bf16", "int8"]
Task = Literal["classify"]


class ReadOptions(TypedDict, total=False):
    text: list[str] | str | int
    """Text column, by header or position from 1. Two make a pair; more are joined. 0 takes whole lines."""
    label: str | int
    """Label column, by header or position from 1."""
    sheet: str | int
    """Excel sheet, by name or position from 1."""
    encoding: str
    """The file's encoding, such as cp949. Detected by default."""


class HardwareOptions(TypedDict, total=False):
    precision: Precision
    """auto is bf16 where the hardware has it natively, else fp32."""
    device: str
    """auto, cpu, cuda, cuda:N or mps. auto tries CUDA, then MPS, then the CPU."""
    threads: int
    """CPU threads. By default, the cores that this process may use."""


class LengthOptions(TypedDict, total=False):
    max_length: int
    """Cut each text to this many tokens. By default long texts are read whole, in windows."""


class TrainingOptions(TypedDict, total=False):
    model: str
    """Hub name or folder to start from. By default, one that reads the data's script."""
    task: Task
    """What to learn."""
    epochs: float
    """Passes over the data. By default, set from the data's size."""
    batch_size: int
    """Rows per step."""
    lr: float
    """Peak learning rate. By default, set from the model and the data."""
    seed: int
    """Decides the validation split, the order of rows, dropout and the new head."""
    minutes: float
    """Size the schedule so that the whole run takes about this long."""
    overwrite: bool
    """Replace a finished model in the output folder."""


class InputOptions(ReadOptions, LengthOptions):
    pass


class FinetuneOptions(TrainingOptions, InputOptions, HardwareOptions):
    pass


_CHOICES = {"precision": get_args(Precision), "task": get_args(Task)}
_COUNTS = {"threads": 1, "max_length": 1, "batch_size": 1, "seed": 0}  # the least of each
_AMOUNTS = {"epochs", "lr", "minutes"}


def checked(given: Mapping[str, Any], declared: type) -> Any:
    """The options that were given a value, once each is known to be declared and in range."""
    for name in given.keys() - declared.__annotations__.keys():
        guess = get_close_matches(name, declared.__annotations__, n=1)
        mend = f"Did you mean {guess[0]!r}?" if guess else f"The options are {', '.join(declared.__annotations__)}."
        raise OptionError(f"There is no option {name!r}. {mend}")
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if wanted := _fault(name, value):
            raise OptionError(f"--{name.replace('_', '-')} must be {wanted}, not {value!r}.")
        if name in _COUNTS or name in _AMOUNTS:  # NumPy's numbers would not go into JSON
            options[name] = int(value) if name in _COUNTS else float(value)
    return options


def only(options: Mapping[str, Any], declared: type) -> Any:
    return {name: value for name, value in options.items() if name in declared.__annotations__}


def _fault(name: str, value: Any) -> str | None:
    if name in _CHOICES and value not in _CHOICES[name]:
        return " or ".join(_CHOICES[name])
    if name in _COUNTS and not (hasattr(value, "__index__") and _COUNTS[name] <= value < 2**63):
        return f"a whole number from {_COUNTS[name]}"
    if name in _AMOUNTS and not (hasattr(value, "__float__") and 0 < value < math.inf):
        return "a number above 0"
    return None
