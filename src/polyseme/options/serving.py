"""The options of `serve`."""

from typing import TypedDict

from polyseme.options import AbstainOptions, DecodingOptions, LanguageOptions, LengthOptions, ZeroShotOptions


class ListenOptions(TypedDict, total=False):
    port: int
    """By default, 8000. 0 takes any free one."""
    host: str
    """The address to listen on. By default 127.0.0.1, which only this machine reaches. Others need a key."""
    api_key: str
    """Clients must send it as a bearer token. POLYSEME_API_KEY gives it too, and stays out of the process list."""
    allow_anyone: bool
    """Serve other machines without a key."""
    name: str
    """What clients see the model called. By default, its hub name or its folder's last part."""


class LimitOptions(TypedDict, total=False):
    request_bytes: int
    """The largest body. By default, 4 MiB."""
    request_texts: int
    """The most texts in a request. By default, 2,048."""
    request_tokens: int
    """The most tokens that a request reads and may write. By default, 300,000."""
    queue: int
    """The most requests under way at once. By default, 256."""


class ServedOptions(LengthOptions, AbstainOptions, ZeroShotOptions, DecodingOptions, LanguageOptions):
    """Defaults for every request."""


class ServeOptions(ListenOptions, LimitOptions, ServedOptions):
    pass
