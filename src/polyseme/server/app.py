"""The FastAPI application, with Polyseme's own routes."""

from collections import Counter
from functools import partial
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client.exposition import choose_encoder
from pydantic import field_validator
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

from polyseme.errors import Error
from polyseme.server import openai
from polyseme.server.desk import Desk, outputs, results
from polyseme.server.gate import Access, Gate
from polyseme.server.jobs import ReadJob
from polyseme.server.replies import error_reply, json_reply
from polyseme.server.schemas import ErrorReply, Identity, PredictReply, PredictRequest
from polyseme.tasks.seq2seq import Seq2Seq

_PAGE = {
    "/": ("page.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_REFUSALS = {
    401: "The API key is missing or wrong.",
    413: "Too many bytes, texts or tokens.",
    422: "The request is malformed, or the model cannot answer it.",
    429: "The queue is full.",
}


def application(desk: Desk, access: Access) -> ASGIApp:
    refusals: dict[Any, Any] = {code: {"model": ErrorReply, "description": text} for code, text in _REFUSALS.items()}
    app = FastAPI(title="Polyseme", version=desk.identity.version, redoc_url=None, responses=refusals)
    app.include_router(_routes(desk, access))
    app.include_router(openai.routes(desk))
    for path, (name, media_type) in _PAGE.items():
        content = files("polyseme.server").joinpath("page", name).read_bytes()
        app.routes.append(Route(path, Response(content, headers=_PAGE_HEADERS, media_type=media_type), methods=["GET"]))
    for kind in Error, RequestValidationError, HTTPException, Exception:
        app.add_exception_handler(kind, _refuse)
    return Gate(app, access, desk.service.limits, desk.metrics)


def _routes(desk: Desk, access: Access) -> APIRouter:
    router = APIRouter(tags=["Polyseme"])

    class Inputs(PredictRequest):
        @field_validator("inputs", mode="before")
        @classmethod
        def _counted(cls, inputs: object) -> object:
            """Before they are validated, which takes longer."""
            desk.service.limits.require("texts", len(inputs) if isinstance(inputs, list) else 0)
            return inputs

    @router.post("/predict", response_model=PredictReply)
    async def predict(body: Inputs, request: Request) -> Response:
        """A result for each input, of the kind that the model's task gives."""
        options = body.options.model_dump(exclude_unset=True) if body.options else {}
        job = await desk.accept(request, partial(desk.service.predicting, body.inputs, options))
        if isinstance(job, ReadJob):
            found, notes = await results(request), []
        else:
            written = await outputs(request, job)
            found = list(map(Seq2Seq.result, (each.text for each in written), job.texts))
            notes = job.limit_notes(Counter(each.ending for each in written if each.ending))
        return json_reply({"model": desk.identity.model, "results": found, "warnings": job.warnings + notes})

    @router.get("/health", response_model=Identity)
    async def health(request: Request) -> Response:
        """Which model this is. Without the API key, if there is one, only the status."""
        return json_reply(desk.identity.model_dump(include=None if access.knows(request) else {"status"}))

    @router.get("/metrics", response_class=Response)
    async def metrics(request: Request) -> Response:
        """For Prometheus."""
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(desk.metrics.registry), headers={"Content-Type": content_type})

    return router


async def _refuse(request: Request, error: Exception) -> Response:
    return error_reply(error)
