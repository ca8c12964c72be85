"""`Generation`: a batch that requests join and leave between steps."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Literal, NamedTuple, Protocol

import numpy as np
import torch

from polyseme.errors import NotFiniteError
from polyseme.generation.decoder import Decoder, Prompt
from polyseme.generation.rules import Rules
from polyseme.generation.search import BeamSearch, Search, SinglePath
from polyseme.generation.settings import Settings
from polyseme.generation.stops import StopFilter
from polyseme.packing import Floats

# By the model's choice, a stop string, one of two limits, or logits that are not finite.
Ending = Literal["end", "stop", "length", "context", "fault"]

_FAULT: tuple[str, Ending] = "", "fault"


class Detokenizer(Protocol):
    def push(self, token: int, /) -> str: ...
    def finish(self) -> str: ...


@dataclass(frozen=True)
class Request:
    prompt: Prompt  # shorter than the context
    settings: Settings
    detokenizer: Detokenizer
    repeat: int = 0  # requests with the same seed and prompt draw different samples if this differs

    def most_tokens(self, context: int) -> int:
        """In the cache, were it to reach its length limit. Beams share their prompt."""
        return self.prompt.tokens + self.settings.beams * Rules(self.settings, len(self.prompt.ids), context).most


class Update(NamedTuple):
    ticket: int
    text: str  # follows the request's earlier updates, and is never taken back
    ending: Ending | None  # set on its last update
    tokens: int  # written so far


@dataclass(frozen=True)
class Budget:
    """What may run at once. A request that passes it by itself runs alone."""

    sequences: int
    tokens: int  # in the cache, were each request to reach its length limit
    intake: int  # prompt tokens read in one step


class Generation:
    """Requests start in the order they were added, each with its own settings. For one thread at a time."""

    def __init__(self, decoder: Decoder, name: str, context: int, budget: Budget) -> None:
        self._decoder, self._name, self._context, self._budget = decoder, name, context, budget
        self._tickets = count()
        self._waiting: dict[int, _Job] = {}
        self._running: dict[int, _Job] = {}

    def __len__(self) -> int:
        """The requests that have neither ended nor been dropped."""
        return len(self._waiting) + len(self._running)

    @property
    def room(self) -> float:
        """The share of the budget that no request has claimed."""
        jobs, budget = [*self._running.values(), *self._waiting.values()], self._budget
        sequences, tokens = sum(job.sequences for job in jobs), sum(job.tokens for job in jobs)
        return 1 - max(sequences / budget.sequences, tokens / budget.tokens)

    def fault(self) -> NotFiniteError:
        """What an ending of that name stands for."""
        return NotFiniteError(f"{self._name} gives numbers that are not finite. Its weights may be damaged.")

    def add(self, request: Request) -> int:
        """The ticket that names the request from now on. Tickets count up from 0."""
        ticket = next(self._tickets)
        self._waiting[ticket] = _Job(request, self._context)
        return ticket

    def drop(self, ticket: int) -> None:
        """Forgets a request, whether it waits, runs or has ended."""
        self._waiting.pop(ticket, None)
        self._running.pop(ticket, None)

    @torch.no_grad()
    def step(self) -> list[Update]:
        """One token for every running request. Reports those with new text or an ending. An error drops them all."""
        if not self:
            return []
        joining = self._admit()
        running, self._running = self._running, {}
        parents = [job.first_row + parent for job in running.values() for parent in job.search.parents]
        tokens = [token for job in running.values() for token in job.search.tokens]
        prompts = [job.prompt for job in joining.values()]
        logits = self._decoder.step(np.array(parents, np.int64), np.array(tokens, np.int64), prompts).numpy()
        likeliest = logits.argmax(axis=1).tolist()  # a NaN wins. A lone minus infinity is a ban, as some models store
        are_finite = [math.isfinite(logits[row, token]) for row, token in enumerate(likeliest)]
        updates, row = [], 0
        for ticket, job in (running | joining).items():
            job.first_row, row = row, row + (len(job.search.parents) or 1)
            rows = slice(job.first_row, row)
            text, ending = job.advance(logits[rows], likeliest[rows.start]) if all(are_finite[rows]) else _FAULT
            if not ending:
                self._running[ticket] = job
            if text or ending:
                updates.append(Update(ticket, text, ending, job.written))
        return updates

    def run(self, requests: Iterable[Request]) -> Iterator[Update]:
        """Steps until all have ended, taking only as many as might start, so that memory stays level."""
        requests = iter(requests)
        while True:
            for request in islice(requests, max(self._budget.sequences - len(self), 0)):
                self.add(request)
            if not self:
                return
            for update in self.step():
                if update.ending == "fault":
                    raise self.fault()
                yield update

    def _admit(self) -> dict[int, "_Job"]:
        if not self._waiting:
            return {}
        budget, joining, intake = self._budget, dict[int, _Job](), 0
        sequences = sum(job.sequences for job in self._running.values())
        tokens = sum(job.tokens for job in self._running.values())
        for ticket, job in self._waiting.items():
            sequences, tokens, intake = sequences + job.sequences, tokens + job.tokens, intake + job.intake
            is_crowded = sequences > budget.sequences or tokens > budget.tokens
            if (is_crowded and (joining or self._running)) or (intake > budget.intake and joining):
                break
            joining[ticket] = job
        for ticket in joining:
            del self._waiting[ticket]
        return joining


class _Job:
    """A request's progress."""

    def __init__(self, request: Request, context: int) -> None:
        prompt, settings = request.prompt, request.settings
        rules = Rules(settings, len(prompt.ids), context)
        self.prompt = prompt
        self.search: Search = (
            BeamSearch(prompt.ids, rules) if settings.beams > 1 else SinglePath(prompt.ids, rules, _random(request))
        )
        self.first_row = 0  # among the last step's logits
        self.sequences = settings.beams
        self.intake, self.tokens, self.written = prompt.tokens, request.most_tokens(context), 0
        self._detokenizer, self._stops = request.detokenizer, StopFilter(settings.stops)

    def advance(self, logits: Floats, likeliest: int) -> tuple[str, Ending | None]:
        search = self.search
        tokens = search.advance(logits, likeliest)
        self.written += len(tokens)
        text = "".join(map(self._detokenizer.push, tokens))
        is_last = not search.parents
        text = self._stops.push(text + self._detokenizer.finish() if is_last else text, is_last)
        if self._stops.has_stopped:
            return text, "stop"
        if search.is_cut:
            return text, "context" if search.rules.is_cramped else "length"
        return text, "end" if is_last else None


def fingerprint(prompt: Prompt) -> int:
    """The same on every machine and in every run."""
    ids = prompt.ids if prompt.source is None else prompt.source
    return int.from_bytes(hashlib.blake2b(ids.astype("<i8").tobytes(), digest_size=8).digest())


def _random(request: Request) -> np.random.Generator:
    """A stream that follows from the request alone, not from its place in a batch."""
    sampling = request.settings.sampling
    if sampling is None or sampling.seed is None:
        return np.random.default_rng()
    return np.random.default_rng([fingerprint(request.prompt), request.repeat, sampling.seed])
