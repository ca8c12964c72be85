"""What tagging and answering share: results that point into the text, from the logits of chosen tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from polyseme.data.examples import Text
from polyseme.data.targets import Stretch
from polyseme.layers.run import Run
from polyseme.packing import Encoded, Floats, Ints
from polyseme.reports.terminal import progress, say
from polyseme.tasks.task import Task
from polyseme.text.located import Cuts, learn_cuts
from polyseme.text.script import UNSPACED
from polyseme.text.tokenizer import Tokenizer, groups


class TokenTask(Task):
    shortened = 0  # texts that --max-length cut in this pass

    @property
    def cuts(self) -> Cuts:
        return dict(self.settings.get("cuts", ()))

    def groups(self, texts: Sequence[Text]) -> Iterator[slice]:
        """A run of texts at a time, with progress shown."""
        self.call.note_unreadable(texts)
        self.shortened = 0
        with progress("Running", len(texts)) as show:
            for group in groups(texts):
                yield group
                show(group.stop, "")
        self.note_shortened(len(texts))

    def note_shortened(self, texts: int) -> None:
        say(*self.call.cut_notes(self.shortened, texts))

    @torch.no_grad()
    def logits(self, encoded: Encoded, rows: Ints) -> Floats:
        """(rows, outputs), for rising rows."""
        parts, first = [np.empty((0, len(self.labels)), np.float32)] * (not len(rows)), 0
        for batch in encoded.batches(self.kernels.inference_tokens):
            low, high = np.searchsorted(rows, [first, first + batch.layout.rows])
            if high > low:
                logits = self.network(replace(batch, read=rows[low:high] - first), Run(self.kernels))
                parts.append(logits.float().cpu().numpy())
            first += batch.layout.rows
        return np.concatenate(parts)


def cuts_for(tokenizer: Tokenizer, texts: Sequence[str], spans: Sequence[Sequence[Stretch]]) -> list[tuple[int, str]]:
    """As a setting: the tokens to split so that spans like these can begin and end where they should."""
    borders: dict[str, list[int]] = {}
    for text, marked in zip(texts, spans, strict=True):
        if UNSPACED.search(text):
            borders.setdefault(text, []).extend(border for span in marked for border in (span.start, span.end))
    return sorted(
        learn_cuts(zip(borders, tokenizer.opened().locate(list(borders)), borders.values(), strict=True)).items()
    )
