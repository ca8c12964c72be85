"""Texts from many requests, packed into shared batches."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from polyseme.server.jobs import Client, ReadJob
from polyseme.server.metrics import Metrics


class Share(NamedTuple):
    """A job's next texts."""

    job: ReadJob
    client: Client
    rows: slice


class ReadingLine:
    """Jobs take turns: one that is larger than a batch goes to the back of the line after each."""

    def __init__(self, batch_tokens: int, metrics: Metrics) -> None:
        self._batch_tokens, self._metrics = batch_tokens, metrics
        self._line: list[tuple[ReadJob, Client]] = []

    def __bool__(self) -> bool:
        return bool(self._line)

    def add(self, job: ReadJob, client: Client) -> None:
        if len(job.results) < len(job.texts):
            self._line.append((job, client))
        else:
            client.reply(job.results)

    def is_long(self, share: Share) -> bool:
        return share.job.sizes[share.rows][0] > self._batch_tokens

    def next_batch(self, takes_long: bool) -> list[Share]:
        """A text that is too long for a batch makes one by itself."""
        batch, room, line, self._line = list[Share](), self._batch_tokens, self._line, []
        for job, client in line:
            if client.has_left:
                continue
            first = end = len(job.results)
            if not batch or job.kind == batch[0].job.kind:
                while end < len(job.sizes) and (job.sizes[end] <= room or (takes_long and not batch and end == first)):
                    room, end = room - job.sizes[end], end + 1
            if end > first:
                batch.append(Share(job, client, slice(first, end)))
            else:
                self.add(job, client)
        return batch

    def run(self, batch: Sequence[Share]) -> None:
        """A batch that fails is halved until the job at fault is alone."""
        texts = [text for job, _, rows in batch for text in job.texts[rows]]
        try:
            results = iter(batch[0].job.run(texts))
        except Exception as error:
            if len(batch) == 1:
                return batch[0].client.reply(error)
            self.run(batch[: len(batch) // 2])
            return self.run(batch[len(batch) // 2 :])
        self._metrics.batch_texts.observe(len(texts))
        for job, client, rows in batch:
            job.results += islice(results, rows.stop - rows.start)
            self.add(job, client)
        return None
