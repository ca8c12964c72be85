"""A data set, read: the same rows to learn from and be tested on for every model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from polyseme.data import hub
from polyseme.data.corpora import read_corpus
from polyseme.data.learnable import require_learnable
from polyseme.data.selection import Selection
from polyseme.data.table import Data
from polyseme.errors import OptionError
from polyseme.metrics.names import METRICS, lower_is_better
from polyseme.options import ReadOptions
from polyseme.options.checking import only
from polyseme.reports.terminal import say
from polyseme.workflows.compare.leaks import shared_rows
from polyseme.workflows.compare.plan import DataSet
from polyseme.workflows.compare.sections import blaming, suggestion

_TESTED_SHARE, _MOST_TESTED = 0.2, 2000
_FEWEST_VALID = 100  # rows, where `rows` cuts the training data


@dataclass(frozen=True)
class Material:
    data: DataSet
    test: Data
    reading: ReadOptions  # for `test`
    test_content: Any  # what tells it from other test data
    tested: Selection | None = None  # None for raw text
    train: Selection | None = None
    valid: Selection | None = None
    leaks: Sequence[str] = ()  # from those two into the test rows


def material_of(data: DataSet) -> Material:
    with blaming(data.place):
        return _raw(data) if data.corpus else _labelled(data)


def local(sources: Sequence[Any]) -> list[Any]:
    """With the hub's files in place of their addresses."""
    found: list[Any] = []
    for source in sources:
        found += (
            map(str, hub.fetched(source)) if isinstance(source, str) and hub.ADDRESS.fullmatch(source) else [source]
        )
    return found


def corpus_content(corpus: Sequence[str], options: ReadOptions) -> list[Any]:
    """A name counts where it may be a control code or a language."""
    sources = read_corpus(local(corpus), options, "inputs")
    return [[each.tag, each.languages, list(each.digests().values())] for each in sources]


def _raw(data: DataSet) -> Material:
    if data.metric and not (lower_is_better(data.metric) or data.metric.endswith("_accuracy")):
        raise OptionError(f"on a corpus, metric must be loss or a part's figure such as mlm_loss, not {data.metric!r}.")
    reading, (corpus, *others) = only(data.reading, ReadOptions), local(data.corpus)
    if others:
        raise OptionError(f"{data.corpus[0]} matches several files. Name one of them.")
    if data.test_rows is None:
        return Material(data, corpus, reading, [corpus_content([corpus], reading), reading])
    (source,) = read_corpus([corpus], reading)
    texts = [document[0] for document in islice(source.documents(), data.test_rows)]
    return Material(data, texts, {}, texts)


def _labelled(data: DataSet) -> Material:
    train = _read(data.train, data)
    valid, test = _read(data.valid, data, train), _read(data.test, data, train)
    if train:
        require_learnable(train.examples)
        if not test:
            train, test = train.split(data.test_rows or min(round(_TESTED_SHARE * len(train)), _MOST_TESTED))
        train = train.sample(data.rows)
        valid = valid and valid.sample(data.rows and max(_FEWEST_VALID, data.rows // 5))
    assert test
    test = test.sample(data.test_rows)
    if data.metric and data.metric not in (known := METRICS[test.examples.task]):
        raise OptionError(f"{test.examples.task} has no metric {data.metric!r}. {suggestion(data.metric, known)}")
    leaks = list(shared_rows(data.name, test, train, valid))
    return Material(data, test.records, test.reading, test.digest, test, train, valid, leaks)


def _read(sources: Sequence[Data], data: DataSet, like: Selection | None = None) -> Selection | None:
    if not sources:
        return None
    selection = Selection.read(local(sources), data.reading, like)
    say(*selection.examples.notes())
    return selection
