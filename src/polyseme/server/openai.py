"""OpenAI's routes for models, embeddings and completions."""

import base64
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.sse import EventSourceResponse
from pydantic import BeforeValidator, FailFast, Field

from polyseme.errors import Error, OptionError
from polyseme.generation.batching import Update
from polyseme.packing import Floats
from polyseme.server.desk import Desk, outputs, results, updates
from polyseme.server.jobs import WriteJob
from polyseme.server.limits import RefusalError
from polyseme.server.replies import as_json, explained, json_reply
from polyseme.server.schemas import Body, Stops
from polyseme.tasks import states

_FINISH_REASONS = {None: None, "end": "stop", "stop": "stop", "length": "length", "context": "length"}
# Those that we lack, which clients send anyway: the value at which each does nothing.
_IDLE = {"best_of": 1, "frequency_penalty": 0, "presence_penalty": 0, "logit_bias": {}, "logprobs": None, "suffix": ""}


def _listed(given: object) -> object:
    if isinstance(given, list) and given and isinstance(given[0], int | list):
        raise ValueError("send texts, since token ids would be another model's")
    return [given] if isinstance(given, str) else given


type OneOrMore = Annotated[
    list[str], FailFast(), Field(min_length=1), BeforeValidator(_listed, json_schema_input_type=str | list[str])
]


class _Request(Body):
    model: str | None = Field(None, description="Ignored: a server has one model, which the reply names.")
    user: str | None = Field(None, description="Ignored.")


class EmbeddingRequest(_Request):
    input: OneOrMore
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = Field(None, description="If given, the model's own width.")


class StreamOptions(Body):
    include_usage: bool | None = None
    include_obfuscation: bool | None = Field(None, description="Ignored.")


class CompletionRequest(_Request):
    prompt: OneOrMore
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: Stops | None = None
    n: Annotated[int, Field(ge=1)] | None = None
    echo: bool | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    best_of: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    logit_bias: Annotated[dict[str, float], FailFast()] | None = None
    logprobs: int | None = None
    suffix: str | None = None

    def options(self) -> dict[str, Any]:
        for name, idle in _IDLE.items():
            if getattr(self, name) not in (None, idle):
                raise OptionError(f"Polyseme does not implement {name}. Leave it out.")
        return {"max_new_tokens": self.max_tokens, **self.model_dump(include={"temperature", "top_p", "seed", "stop"})}


def routes(desk: Desk) -> APIRouter:
    router, name = APIRouter(prefix="/v1", tags=["OpenAI"]), desk.identity.model
    entry = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "polyseme"}

    @router.get("/models")
    async def models() -> Response:
        return json_reply({"object": "list", "data": [entry]})

    @router.get("/models/{wanted:path}")
    async def model(wanted: str) -> Response:
        if wanted != name:
            raise RefusalError(404, f"This server has one model, {name}.")
        return json_reply(entry)

    @router.post("/embeddings")
    async def embeddings(body: EmbeddingRequest, request: Request) -> Response:
        if body.dimensions and body.dimensions != (width := states.width(desk.service.base)):
            raise OptionError(f"The vectors of {name} have {width} dimensions, and cannot be shortened.")
        job = await desk.accept(request, partial(desk.service.embedding, body.input))
        spell = _in_base64 if body.encoding_format == "base64" else _as_list
        vectors = enumerate(await results(request))
        data = [{"object": "embedding", "index": index, "embedding": spell(vector)} for index, vector in vectors]
        usage = {"prompt_tokens": job.tokens, "total_tokens": job.tokens}
        return json_reply({"object": "list", "model": name, "data": data, "usage": usage, "warnings": job.warnings})

    @router.post("/completions")
    async def completions(body: CompletionRequest, request: Request) -> Response:
        copies = body.n or 1
        make_job = partial(desk.service.completing, body.prompt, copies, body.options(), bool(body.stream))
        job = await desk.accept(request, make_job)
        echoes = [text if body.echo else "" for (text,) in job.texts]
        shared = {"id": f"cmpl-{secrets.token_hex(12)}", "object": "text_completion", "created": int(time.time())}
        shared |= {"model": name, "system_fingerprint": desk.identity.fingerprint, "warnings": job.warnings}

        def completion(written: Iterable[Update], **more: object) -> dict[str, Any]:
            choices = []
            for index, text, ending, _ in written:
                text, echoes[index] = echoes[index] + text, ""
                choices.append(
                    {"index": index, "text": text, "finish_reason": _FINISH_REASONS[ending], "logprobs": None}
                )
            return shared | {"choices": choices, **more}

        if body.stream:
            counts = bool(body.stream_options and body.stream_options.include_usage)
            events = _events(updates(request, job), completion, partial(_usage, job, copies) if counts else None)
            return EventSourceResponse(events, headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})
        written = await outputs(request, job)
        return json_reply(completion(written, usage=_usage(job, copies, written)))

    return router


async def _events(
    written: AsyncIterator[Update], completion: Callable[..., object], usage: Callable[[list[Update]], object] | None
) -> AsyncIterator[bytes]:
    ended = []
    try:
        async for update in written:
            ended += [update] if update.ending else []
            yield _event(completion([update]))
    except Exception as error:  # the status has been sent
        yield _event(explained(error)[1])
        if isinstance(error, Error):
            return
        raise
    if usage:
        yield _event(completion([], usage=usage(ended)))
    yield b"data: [DONE]\n\n"


def _event(content: object) -> bytes:
    return b"data: " + as_json(content) + b"\n\n"


def _usage(job: WriteJob, copies: int, ended: list[Update]) -> dict[str, int]:
    read, written = job.tokens // copies, sum(update.tokens for update in ended)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _in_base64(vector: Floats) -> str:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode()


def _as_list(vector: Floats) -> Any:
    return vector.tolist()
