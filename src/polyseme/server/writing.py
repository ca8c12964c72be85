"""Prompts from many requests, in one running generation."""

from collections import deque
from collections.abc import Callable

from polyseme.generation.batching import Generation, Request
from polyseme.server.jobs import Client, WriteJob
from polyseme.server.metrics import Metrics

_KEPT_FOR_NEWCOMERS = 1 / 8  # of the generation's budget


class WritingLine:
    """All prompts share one `Generation`. Where it has room, the jobs take turns to add one."""

    def __init__(self, new_generation: Callable[[], Generation], metrics: Metrics) -> None:
        self._new_generation, self._metrics = new_generation, metrics
        self._generation: Generation | None = None  # only while there is work, since it holds the cache
        self._line = deque[tuple[deque[tuple[int, Request]], Client]]()
        self._owners: dict[int, tuple[int, Client]] = {}  # by ticket: the prompt's index in its job

    def __bool__(self) -> bool:
        return bool(self._line or self._owners)

    def add(self, job: WriteJob, client: Client) -> None:
        self._line.append((deque(enumerate(job.requests)), client))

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
        line, self._line = self._line, deque()
        while line:
            prompts, client = line.popleft()
            if client.has_left or not prompts:
                continue
            index, request = prompts[0]
            if generation.room > _KEPT_FOR_NEWCOMERS * bool(index):
                self._owners[generation.add(request)] = prompts.popleft()[0], client
                line.append((prompts, client))
            else:
                self._line.append((prompts, client))

    def _step(self, generation: Generation) -> None:
        for update in generation.step():
            index, client = self._owners.pop(update.ticket) if update.ending else self._owners[update.ticket]
            client.reply(generation.fault() if update.ending == "fault" else update._replace(ticket=index))
        self._metrics.steps.inc()
