"""The model's thread: it takes whatever work is waiting, and never waits for more."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from queue import SimpleQueue
from typing import NamedTuple

from polyseme.generation.batching import Generation, Request
from polyseme.server.jobs import Client, Job, ReadJob, WriteJob
from polyseme.server.metrics import Metrics


class Engine:
    """A turn is one batch of reading and one step of writing, so that neither holds the other up for long."""

    def __init__(self, batch_tokens: int, new_generation: Callable[[], Generation], metrics: Metrics) -> None:
        self._arrivals = SimpleQueue[tuple[Job, Client] | None]()
        self._reader, self._writer = _Reader(batch_tokens, metrics), _Writer(new_generation, metrics)

    def submit(self, job: Job, client: Client) -> None:
        self._arrivals.put((job, client))

    def stop(self) -> None:
        self._arrivals.put(None)

    def run(self) -> None:
        reader, writer = self._reader, self._writer
        while True:
            while not (self._arrivals.empty() and (reader or writer)):
                match self._arrivals.get():
                    case (ReadJob() as job, client):
                        reader.add(job, client)
                    case (WriteJob() as job, client):
                        writer.add(job, client)
                    case _:
                        return
            reader.turn()
            writer.turn()


class _Share(NamedTuple):
    """A job's next texts."""

    job: ReadJob
    client: Client
    rows: slice


class _Reader:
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

    def turn(self) -> None:
        if batch := self._next_batch():
            self._run(batch)

    def _next_batch(self) -> list[_Share]:
        batch, room, line, self._line = list[_Share](), self._batch_tokens, self._line, []
        for job, client in line:
            if client.has_left:
                continue
            first = end = len(job.results)
            if not batch or job.kind == batch[0].job.kind:
                while end < len(job.sizes) and (job.sizes[end] <= room or not (batch or end > first)):
                    room, end = room - job.sizes[end], end + 1
            if end > first:
                batch.append(_Share(job, client, slice(first, end)))
            else:
                self.add(job, client)
        return batch

    def _run(self, batch: Sequence[_Share]) -> None:
        """A batch that fails is halved until the job at fault is alone."""
        texts = [text for job, _, rows in batch for text in job.texts[rows]]
        try:
            results = iter(batch[0].job.run(texts))
        except Exception as error:
            if len(batch) == 1:
                return batch[0].client.reply(error)
            self._run(batch[: len(batch) // 2])
            return self._run(batch[len(batch) // 2 :])
        self._metrics.batch_texts.observe(len(texts))
        for job, client, rows in batch:
            job.results += islice(results, rows.stop - rows.start)
            self.add(job, client)
        return None


class _Writer:
    """All prompts share one `Generation`. Where it has room, the jobs take turns to add one."""

    def __init__(self, new_generation: Callable[[], Generation], metrics: Metrics) -> None:
        self._new_generation, self._metrics = new_generation, metrics
        self._generation: Generation | None = None  # only while there is work, since it holds the cache
        self._line = deque[tuple[Iterator[tuple[int, Request]], Client]]()
        self._owners: dict[int, tuple[int, Client]] = {}  # by ticket: the prompt's index in its job

    def __bool__(self) -> bool:
        return bool(self._line or self._owners)

    def add(self, job: WriteJob, client: Client) -> None:
        self._line.append((enumerate(job.requests), client))

    def turn(self) -> None:
        if not self:
            return
        generation = self._generation or self._new_generation()
        self._drop_and_fill(generation)
        try:
            self._step(generation)
        except Exception as error:  # such as running out of memory, which is no one request's fault
            for _, client in self._owners.values():
                client.reply(error)
            self._owners.clear()
        self._generation = generation if self._owners else None
        self._metrics.generating.set(len(self._owners))

    def _drop_and_fill(self, generation: Generation) -> None:
        for ticket in [ticket for ticket, (_, client) in self._owners.items() if client.has_left]:
            generation.drop(ticket)
            del self._owners[ticket]
        while self._line and generation.has_room:
            prompts, client = self._line.popleft()
            if not client.has_left and (prompt := next(prompts, None)):
                self._owners[generation.add(prompt[1])] = prompt[0], client
                self._line.append((prompts, client))

    def _step(self, generation: Generation) -> None:
        for update in generation.step():
            index, client = self._owners.pop(update.ticket) if update.ending else self._owners[update.ticket]
            client.reply(generation.fault() if update.ending == "fault" else update._replace(ticket=index))
        self._metrics.steps.inc()
