"""Responses, and what a client is told of each kind of error."""

import json
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from polyseme.errors import Error, NotFiniteError
from polyseme.results import as_record
from polyseme.server.limits import RefusalError

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


def as_json(content: object) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, becomes JSON's own escape for it."""
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"), default=as_record)
    return text.encode(errors="backslashreplace")


def json_reply(content: object, status: int = 200) -> Response:
    return Response(as_json(content), status, _HEADERS.get(status), "application/json")


def error_reply(error: Exception) -> Response:
    status, content = explained(error)
    return json_reply(content, status)


def explained(error: Exception) -> tuple[int, dict[str, Any]]:
    match error:
        case RefusalError():
            status, message = error.status, str(error)
        case Error():
            status, message = 500 if isinstance(error, NotFiniteError) else 422, str(error)
        case RequestValidationError():
            status, message = 422, _invalid(error)
        case HTTPException(status_code=400):  # FastAPI's word for a body that json.loads gave up on
            status, message = 422, "The body is not JSON in UTF-8, or is nested too deeply."
        case HTTPException():
            status, message = error.status_code, f"{error.detail}. /docs lists the routes."
        case _:
            status, message = 500, "The server failed. Its log says why."
    return status, {"error": {"message": message, "type": "server_error" if status >= 500 else "invalid_request_error"}}


def _invalid(error: RequestValidationError) -> str:
    """The first fault. pydantic's own report would send the whole body back."""
    if isinstance(error.body, bytes):
        return "Send the body as JSON, with the header Content-Type: application/json."
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return f"The body is not JSON: {first['ctx']['error']} at character {first['loc'][-1]}."
    # A union's members are part of the place: "str", "list[str]" and the like.
    parts = [
        str(part)[:40] for part in first["loc"][1:] if part not in ("str", "constrained-str") and "[" not in str(part)
    ]
    return f"{'.'.join(parts) or 'The body'}: {first['msg']}."
