"""The model's thread: it takes whatever work is waiting, and never waits for more."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from torch import nn

from polyseme.generation.batching import Generation
from polyseme.server.jobs import Client, Job, ReadJob, WriteJob
from polyseme.server.metrics import Metrics
from polyseme.server.reading import ReadingLine
from polyseme.server.writing import WritingLine


class Engine:
    """A turn is one batch of reading and one step of writing, so that neither holds the other up for long."""

    def __init__(
        self, backbone: nn.Module, batch_tokens: int, new_generation: Callable[[], Generation], metrics: Metrics
    ) -> None:
        self._backbone, self._arrivals, self._is_stopped = backbone, SimpleQueue[tuple[Job, Client] | None](), False
        self._reader, self._writer = ReadingLine(batch_tokens, metrics), WritingLine(new_generation, metrics)
        self._long_client: Client | None = None  # whose text, too long for a batch, is being read
        self._thread = threading.current_thread()

    def submit(self, job: Job, client: Client) -> None:
        self._arrivals.put((job, client))

    def stop(self) -> None:
        self._arrivals.put(None)

    def run(self) -> None:
        with self._backbone.register_forward_pre_hook(self._between_passes):
            while not self._is_stopped:
                if not (self._reader or self._writer):
                    self._take(self._arrivals.get())
                self._turn(takes_long=True)

    def _turn(self, takes_long: bool) -> None:
        while not self._arrivals.empty():
            self._take(self._arrivals.get())
        if batch := self._reader.next_batch(takes_long):
            self._long_client = batch[0].client if self._reader.is_long(batch[0]) else None
            self._reader.run(batch)
            self._long_client = None
        self._writer.turn()

    def _between_passes(self, *_: object) -> None:
        """One text can take minutes. Modules keep no state, so others can have a turn before each of its passes."""
        if (client := self._long_client) and threading.current_thread() is self._thread:
            if client.has_left:
                raise ConnectionAbortedError
            self._long_client = None
            self._turn(takes_long=False)
            self._long_client = client

    def _take(self, arrival: tuple[Job, Client] | None) -> None:
        match arrival:
            case (ReadJob() as job, client):
                self._reader.add(job, client)
            case (WriteJob() as job, client):
                self._writer.add(job, client)
            case _:
                self._is_stopped = True
