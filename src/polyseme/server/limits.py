"""How much a server takes on, and its answer to anything more."""

from dataclasses import dataclass

from polyseme.errors import Error


class RefusalError(Error):
    """A request that is turned away, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 4 << 20
    request_texts: int = 2048  # this and the next are OpenAI's for embeddings, which its clients keep to
    request_tokens: int = 300_000
    queue: int = 256

    def require(self, unit: str, count: int) -> None:
        if count > (most := getattr(self, f"request_{unit}")):
            raise RefusalError(
                413,
                f"The request comes to more than {most:,} {unit}. Split it, or raise the server's --request-{unit}.",
            )
