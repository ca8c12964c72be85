"""What a server counts, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = [scale * 10.0**power for power in range(-3, 3) for scale in (1, 2.5, 5)]


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()  # a process may serve more than once
        ProcessCollector(registry=own)
        self.requests = Counter("polyseme_requests", "Requests that have ended.", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "polyseme_request_seconds", "From arrival to the last byte.", ["route"], buckets=_SECONDS, registry=own
        )
        self.queue = Gauge("polyseme_queue_requests", "Requests under way.", registry=own)
        self.tokens = Counter("polyseme_input_tokens", "Tokens in the requests that were accepted.", registry=own)
        self.batch_texts = Histogram(
            "polyseme_batch_texts", "Texts in a batch.", buckets=[2**power for power in range(10)], registry=own
        )
        self.generating = Gauge("polyseme_generating_prompts", "Prompts being written after.", registry=own)
        self.steps = Counter("polyseme_generation_steps", "Steps: each adds a token to those prompts.", registry=own)
