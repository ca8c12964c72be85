"""What a comparison is to do, once it has been checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from polyseme.data.table import Data
from polyseme.options import InspectOptions

BASELINE = "tf-idf"
SEEDS = 3

Options = Mapping[str, Any]
Cost = Literal["time", "speed", "size"]


@dataclass(frozen=True, eq=False)
class Pretrained:
    """A model that the plan makes. Among its options, a reference may be another."""

    name: str
    place: str
    corpus: Sequence[str]
    options: Options
    swept: Options = field(default_factory=dict)  # the options that tell it from the others of its name


@dataclass(frozen=True)
class Entry:
    """A model with one choice of its options. Each data set makes a row of it."""

    name: str
    start: Pretrained | str  # or a hub name, a path or the baseline
    options: Options = field(default_factory=dict)
    swept: Options = field(default_factory=dict)
    step: int | None = None  # of a checkpoint
    seeds: int = SEEDS
    tunes: bool = True
    data: Sequence[str] | None = None  # None for all
    published: Mapping[str, float] = field(default_factory=dict)  # by data set
    usual: Options = field(default_factory=dict)  # the whole plan's, which a data set's own replace


@dataclass(frozen=True, eq=False)
class DataSet:
    name: str
    place: str
    train: Sequence[Data] = ()
    valid: Sequence[Data] = ()
    test: Sequence[Data] = ()
    corpus: Sequence[str] = ()  # raw text to score on, in place of those
    metric: str | None = None
    rows: int | None = None
    test_rows: int | None = None
    reading: InspectOptions = field(default_factory=InspectOptions)
    options: Options = field(default_factory=dict)
    swept: Options = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    name: str  # of its output files
    title: str
    entries: Sequence[Entry]
    data: Sequence[DataSet]
    about: str = ""
    source: str = ""  # of the published figures
    cost: Cost = "time"
    keep: bool = False
    scaling: bool = False
