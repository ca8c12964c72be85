"""`polyseme serve`."""

from typing import Annotated

from cyclopts import Parameter

import polyseme
from polyseme.cli.arguments import (
    Abstain,
    Decoding,
    Hardware,
    Length,
    ModelName,
    Revision,
    Source,
    Steering,
    ZeroShot,
    given,
)
from polyseme.options.serving import LimitOptions, ListenOptions


def serve(
    model: ModelName,
    /,
    *,
    listen: Annotated[ListenOptions | None, Parameter(name="*", group="Listening")] = None,
    limits: Annotated[LimitOptions | None, Parameter(name="*", group="Limits")] = None,
    length: Length = None,
    abstain: Abstain = None,
    zero_shot: ZeroShot = None,
    decoding: Decoding = None,
    source: Source = None,
    steering: Steering = None,
    revision: Revision = None,
    hardware: Hardware = None,
) -> None:
    """Put a model behind HTTP: /predict, OpenAI's routes, and a page to try it on."""
    options = given(listen, limits, length, abstain, zero_shot, decoding, source, steering)
    polyseme.load(model, **given(revision, hardware)).serve(**options)
