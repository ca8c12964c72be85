"""What every task is given: a model's parts, as one call's options set them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from polyseme.catalog import defaults
from polyseme.checkpoint.description import Description
from polyseme.data.columns import Columns
from polyseme.data.examples import Examples, Text, read_examples
from polyseme.data.inputs import Inputs, stream_inputs, united
from polyseme.data.table import Data
from polyseme.errors import DataError, NotFiniteError, OptionError
from polyseme.kernels.plain import Kernels
from polyseme.networks.network import Network
from polyseme.options import ReadOptions
from polyseme.options.checking import flag, only
from polyseme.packing import Encoded, Floats
from polyseme.reports.terminal import progress, say
from polyseme.text.script import spread

_FIRST_LOOK = 97  # texts: a prime, so that rows which take turns in two languages show both


class Call:
    def __init__(self, description: Description, network: Network, kernels: Kernels, options: Mapping[str, Any]):
        """`options` have been checked."""
        self.description, self.network, self.kernels, self.options = description, network, kernels, options
        self.name, self.backbone, self.task = description.name, description.spec.backbone, description.task
        self.spare: Collection[str] = ()  # options that are there for other work, so a task may ignore them
        self._has_sampled = False
        tokenizer = description.tokenizer.opened()
        tokenizer = tokenizer.in_language(options.get("source_language"), options.get("target_language"))
        self.tokenizer = tokenizer.with_control(options["control"]) if "control" in options else tokenizer

    @property
    def max_length(self) -> int | None:
        return self.options.get("max_length") or self.description.max_length

    def require_only(self, declared: type, doing: str) -> None:
        """`doing` follows the model's name, in the message."""
        if strays := sorted(self.options.keys() - {*declared.__annotations__, *self.spare}):
            raise OptionError(f"{self.name} {doing}, where {flag(strays[0])} has no meaning. Leave it out.")

    def inputs(self, data: Data, **reading: Any) -> Inputs:
        """Plain texts or pairs, whatever the task. `reading` holds options that serve where the user gave none."""
        return united(self.plain_parts(data, **reading))

    def plain_parts(self, data: Data, **reading: Any) -> Iterator[Inputs]:
        """What `inputs` gives, some rows at a time."""
        options, description = only({**reading, **self.options}, ReadOptions), self.description
        columns = None if description.task in ("tag", "answer", "choose", "embed") else description.columns
        return _noted(stream_inputs(data, options, columns, description.labels))

    def parts(self, data: Data) -> Iterator[Inputs]:
        """What the model's task reads, some rows at a time."""
        options = only(self.options, ReadOptions)
        return _noted(stream_inputs(data, options, self._columns, self.description.labels, self.task))

    def examples(self, data: Data) -> Examples:
        examples = read_examples(
            [data], only(self.options, ReadOptions), self._columns, self.task, self.description.labels
        )
        say(*examples.notes())
        return examples

    @property
    def _columns(self) -> Columns | None:
        return None if "classes" in self.options else self.description.columns  # zero-shot reads no pairs

    def chunks(self, texts: Sequence[Text]) -> Iterator[Encoded]:
        """The texts' tokens, a run of texts at a time, with progress shown."""
        return self.chunks_of([texts], len(texts))

    def chunks_of(self, parts: Iterable[Sequence[Text]], total: int) -> Iterator[Encoded]:
        """`chunks` of `total` texts that come in parts."""
        cut = done = 0
        looks, self._has_sampled = not self._has_sampled, True
        with progress("Running", total) as show:
            for texts in parts:
                if looks and (notes := self.unreadable_notes(texts)):
                    say(*notes)
                    looks = False
                for chunk in self.tokenizer.encode_in_chunks(texts, self.max_length):
                    yield chunk
                    cut, done = cut + chunk.cut, done + chunk.texts
                    show(done, "")
        say(*self.cut_notes(cut, total))

    def cut_notes(self, cut: int, total: int) -> list[str]:
        return [f"Cut {cut:,} of {total:,} texts to {self.max_length} tokens."] if cut else []

    def note_unreadable(self, texts: Sequence[str | Text]) -> None:
        if not self._has_sampled:
            say(*self.unreadable_notes(texts))

    def unreadable_notes(self, texts: Sequence[str | Text]) -> list[str]:
        """A full sample costs more than tokenising its texts, so it is taken only where a few give cause for doubt."""
        self._has_sampled = True
        share_of, most = self.tokenizer.unreadable_share, defaults.MOST_UNREADABLE_LETTERS
        if len(texts) > _FIRST_LOOK and share_of(spread(texts, _FIRST_LOOK)) < most / 10:
            return []
        share = share_of(texts)
        return [f"{self.name} cannot read {share:.0%} of these letters, so its results will be poor."] * (share > most)

    def single(self, texts: Sequence[Text], verb: str) -> list[str]:
        if any(len(text) > 1 for text in texts):
            raise DataError(f"{self.name} {verb} single texts, not pairs. In a file, name one column with --text.")
        return [text for (text,) in texts]

    def finite(self, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise NotFiniteError(f"{self.name} gives numbers that are not finite. Its weights may be damaged.")
        return values


def _noted(parts: Iterable[Inputs]) -> Iterator[Inputs]:
    for inputs in parts:
        say(*inputs.notes())
        yield inputs


def row_name(inputs: Inputs, row: int) -> str:
    """For the middle of a sentence."""
    table = inputs.table
    if table.format == "texts":
        return "the input" if max(inputs.total, len(inputs.texts)) == 1 else f"input {table.lines[row]:,}"
    is_lined = table.encoding is not None and table.format != "json"
    return f"{'line' if is_lined else 'row'} {table.lines[row]:,} of {table.name}"
