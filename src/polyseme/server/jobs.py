"""A request's work, as it passes from the HTTP thread to the model's and back."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from polyseme.data.examples import Text
from polyseme.generation.batching import Ending, Request


class Client:
    """The way back to one request's handler. Made on the HTTP thread."""

    def __init__(self) -> None:
        self.has_left = False
        self._loop, self._replies = asyncio.get_running_loop(), asyncio.Queue[Any]()

    def reply(self, item: object) -> None:
        """From any thread. An exception is raised in the handler."""
        if not self.has_left:
            self._loop.call_soon_threadsafe(self._replies.put_nowait, item)

    async def next_reply(self) -> Any:
        if isinstance(item := await self._replies.get(), Exception):
            raise item
        return item


@dataclass
class Job:
    texts: Sequence[Text]
    tokens: int  # that it reads
    warnings: list[str]


@dataclass
class ReadJob(Job):
    """A result for each text. The one reply is the list of them."""

    kind: object  # where two jobs have the same, either's `run` serves both
    run: Callable[[Sequence[Text]], Sequence[Any]]
    sizes: Sequence[int]  # each text's work, in tokens
    results: list[Any] = field(default_factory=list)  # so far


@dataclass
class WriteJob(Job):
    """New text after each prompt. The replies are updates, whose ticket is the index of the prompt."""

    requests: Sequence[Request]
    limit_notes: Callable[[Counter[Ending]], list[str]]
