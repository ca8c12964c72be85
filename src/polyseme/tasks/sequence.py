"""What the tasks with one row of logits for each text have in common."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples, Text
from polyseme.data.labels import label_key
from polyseme.errors import OptionError
from polyseme.layers.run import Run
from polyseme.networks.heads import sequence_means
from polyseme.networks.starting import goes_on
from polyseme.objectives.sequences import GroupObjective, Loss, SequenceObjective
from polyseme.options import FinetuneOptions
from polyseme.packing import Encoded, Floats
from polyseme.reports.terminal import say
from polyseme.tasks.task import Task

_MOST_LOGITS = 1 << 24


class SequenceTask(Task):
    """Its settings may hold `both_orders`, and a `gain` and `offset` on the logits that the head could not take in."""

    @staticmethod
    def shaped(start: Description, training: Examples, options: FinetuneOptions, labels: Sequence[str]) -> Description:
        both_orders = options.get("both_orders")
        if both_orders and len(training.texts[0]) != 2:
            raise OptionError(f"--both-orders is for pairs, and {training.name} has single texts. Leave it out.")
        return start.for_task(training.task, "sequence", labels, **({"both_orders": True} if both_orders else {}))

    def begin(self, objective: SequenceObjective, start: Description) -> None:
        if self.call.options.get("from_probe"):
            objective.start_as_probe(self.kernels)
        elif not goes_on(start, self.call.description):
            objective.start_new_head(self.kernels)

    def logits(self, texts: Sequence[Text]) -> Floats:
        """(texts, outputs). A long text's are the mean of its windows'."""
        read, outputs = self._in_orders(texts), []
        with torch.no_grad():
            for chunk in self.call.chunks(read):
                batches = chunk.batches(self.kernels.inference_tokens)
                found = torch.cat([self.network(batch, Run(self.kernels)).float() for batch in batches])
                found = sequence_means(found, chunk.window_counts()) if len(found) > chunk.texts else found
                outputs.append(self.call.finite(found.cpu().numpy()))
        if not outputs:
            return np.empty((0, max(1, len(self.labels))), np.float32)
        logits = np.concatenate(outputs)
        logits = logits.reshape(len(texts), 2, -1).mean(1) if len(read) > len(texts) else logits
        return np.asarray(logits * self.settings.get("gain", 1.0) + self.settings.get("offset", 0.0))

    def logits_in_parts(self, texts: Sequence[Text]) -> Iterator[tuple[slice, Floats]]:
        """One part, unless there are so many labels that all the rows' logits would take much memory."""
        rows = _MOST_LOGITS // max(1, len(self.labels))
        for part in (slice(first, first + rows) for first in range(0, len(texts), rows)):
            yield part, self.logits(texts[part])

    def learning(
        self, training: Examples, targets: NDArray[Any], loss: Loss, weights: Floats | None = None
    ) -> SequenceObjective:
        texts = self.encoded(self._in_orders(training.texts))
        if self.settings.get("both_orders"):
            return GroupObjective(self.network, texts, targets, loss, weights, np.full(len(targets), 2))
        return SequenceObjective(self.network, texts, targets, loss, weights)

    def encoded(self, texts: Sequence[Text]) -> Encoded:
        """To train on."""
        encoded = self.call.tokenizer.encode(texts, self.call.max_length)
        say(*self.call.cut_notes(encoded.cut, len(texts)))
        if long := int((encoded.window_counts() > 1).sum()):
            say(f"{long:,} texts pass {self.call.tokenizer.limit} tokens and are read in overlapping windows.")
        return encoded

    def rescale(self, gain: float = 1.0) -> Mapping[str, Any]:
        """Scales the logits for good, in the head's own weights as far as it can be done. Returns the new settings."""
        assert self.network.head
        kept = {name: value for name, value in self.settings.items() if name not in ("gain", "offset")}
        left = self.network.head.absorb(gain * self.settings.get("gain", 1.0), gain * self.settings.get("offset", 0.0))
        self.settings = kept if left == (1, 0) else kept | {"gain": left[0], "offset": left[1]}
        return self.settings

    def _in_orders(self, texts: Sequence[Text]) -> Sequence[Text]:
        return [each for text in texts for each in (text, text[::-1])] if self.settings.get("both_orders") else texts


def with_earlier_labels(start: Description, training: Examples) -> list[str]:
    """The data's labels. A model that was trained here on some of them keeps all of its own, as it spells them."""
    new = {label_key(label): label for label in training.label_names()}
    old = {label_key(label): label for label in start.labels}
    goes_further = start.report and start.task == training.task and old.keys() & new.keys()
    return list((old | new | old if goes_further else new).values())
