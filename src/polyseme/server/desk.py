"""What the routes share: they hand work in here, and wait for it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Request

from polyseme.generation.batching import Update
from polyseme.server.engine import Engine
from polyseme.server.jobs import Job, WriteJob
from polyseme.server.metrics import Metrics
from polyseme.server.schemas import Identity
from polyseme.server.service import Service

_SMALL_BODY = 4096  # bytes, which are tokenized in a few milliseconds


@dataclass(frozen=True)
class Desk:
    service: Service
    engine: Engine
    metrics: Metrics
    identity: Identity

    async def accept[Kind: Job](self, request: Request, make_job: Callable[[], Kind]) -> Kind:
        job = make_job() if len(await request.body()) <= _SMALL_BODY else await asyncio.to_thread(make_job)
        self.metrics.tokens.inc(job.tokens)
        self.engine.submit(job, request.state.client)
        return job


async def results(request: Request) -> list[Any]:
    found: list[Any] = await request.state.client.next_reply()
    return found


async def updates(request: Request, job: WriteJob) -> AsyncIterator[Update]:
    unfinished = len(job.requests)
    while unfinished:
        yield (update := await request.state.client.next_reply())
        unfinished -= update.ending is not None


async def outputs(request: Request, job: WriteJob) -> list[Update]:
    """Each prompt's last update, with all of its text."""
    texts, last = [""] * len(job.requests), dict[int, Update]()
    async for update in updates(request, job):
        texts[update.ticket] += update.text
        last[update.ticket] = update
    return [last[index]._replace(text=text) for index, text in enumerate(texts)]
