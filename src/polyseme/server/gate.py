"""What every request passes before it reaches a route: who may ask, how much, and whether they are still there."""

import asyncio
import re
import secrets
import time
from dataclasses import dataclass

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from polyseme.server.jobs import Client
from polyseme.server.limits import Limits, RefusalError
from polyseme.server.metrics import Metrics
from polyseme.server.replies import error_reply

_OPEN_ROUTES = "/", "/page.js", "/page.css", "/docs", "/openapi.json", "/health"  # they tell nothing of the model
_COUNTED_ROUTES = {*_OPEN_ROUTES, "/predict", "/v1/embeddings", "/v1/completions", "/v1/models", "/metrics"}
_PORT = re.compile(r":\d+$")
_CLIENT_LEFT = 499  # nginx's status for that
PATIENCE = 30  # seconds, for a body to arrive and for each part of a reply to be taken


@dataclass(frozen=True)
class Access:
    key: str | None = None
    hosts: frozenset[str] | None = None  # the names that it may be reached by; None is any

    def knows(self, request: Request) -> bool:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        return self.key is None or (
            scheme.lower() == "bearer" and secrets.compare_digest(key.encode(), self.key.encode())
        )

    def require(self, request: Request) -> None:
        # A web page can point a name of its own at 127.0.0.1, and a proxy can open it to the world.
        if self.hosts and _PORT.sub("", request.headers.get("host", "")).strip("[]").lower() not in self.hosts:
            raise RefusalError(403, "This server answers only to localhost. Start it with --api-key or --allow-anyone.")
        if request.scope["path"] not in _OPEN_ROUTES and not self.knows(request):
            raise RefusalError(401, "The API key is missing or wrong. Send it as Authorization: Bearer KEY.")


class Gate:
    def __init__(self, app: ASGIApp, access: Access, limits: Limits, metrics: Metrics) -> None:
        self._app, self._access, self._limits, self._metrics = app, access, limits, metrics
        self._under_way = 0
        metrics.queue.set_function(lambda: self._under_way)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, began, status = Request(scope, receive), time.perf_counter(), _CLIENT_LEFT

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            try:
                async with asyncio.timeout(PATIENCE):
                    await send(message)
            except TimeoutError:  # it has stopped reading, and must not keep its place
                raise ClientDisconnect from None

        try:
            self._access.require(request)
            if scope["method"] not in ("GET", "HEAD"):  # by path, one that the router takes for ours could slip by
                await self._queued(request, noting)
            else:
                await self._app(scope, receive, noting)
        except RefusalError as refusal:
            await error_reply(refusal)(scope, receive, noting)
        except ClientDisconnect:
            pass
        finally:
            route = scope["path"] if scope["path"] in _COUNTED_ROUTES else "other"
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - began)

    async def _queued(self, request: Request, send: Send) -> None:
        """A place is taken before the body is read, so the queue's length bounds the memory too."""
        self._limits.require("bytes", int(request.headers.get("content-length", 0)))
        if self._under_way >= self._limits.queue:
            raise RefusalError(429, f"The server has {self._under_way:,} requests under way. Try again in a moment.")
        self._under_way += 1
        request.state.client = client = Client()
        try:
            await self._while_connected(request, await self._body(request), send)
        finally:
            client.has_left = True
            self._under_way -= 1

    async def _body(self, request: Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(PATIENCE):
                async for part in request.stream():
                    body += part
                    self._limits.require("bytes", len(body))
        except TimeoutError:
            raise RefusalError(408, f"The body took more than {PATIENCE} seconds to arrive.") from None
        return bytes(body)

    async def _while_connected(self, request: Request, body: bytes, send: Send) -> None:
        messages = asyncio.Queue[Message]()
        messages.put_nowait({"type": "http.request", "body": body})
        answering = asyncio.ensure_future(self._app(request.scope, messages.get, send))
        leaving = asyncio.ensure_future(request.receive())  # after the body, only a disconnection can come
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()
