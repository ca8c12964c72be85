"""A real server on a free port of this machine, with its model on a thread of the test's process."""

import queue
import threading
import time
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from polyseme.options.serving import ServeOptions
from polyseme.server.run import Server


@contextmanager
def serving(model, **options):
    """Gives a client, whose `server` is the server."""
    made = queue.SimpleQueue()

    def serve():
        try:
            server = Server(model._running({"port": 0, **options}, ServeOptions))
        except Exception as error:
            made.put(error)
            return
        with server:
            made.put(server)
            server.run()

    (thread := threading.Thread(target=serve, daemon=True)).start()
    if isinstance(server := made.get(), Exception):
        raise server
    try:
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False, verify=False) as client:
            client.server = server
            yield client
    finally:
        server.http.should_exit = True
        thread.join(60)
        assert not thread.is_alive()


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == f"polyseme_{name}"]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Turnstile:
    """Holds the model's thread before each pass of the network, until the test lets it through."""

    def __init__(self, model):
        self._backbone, self._passes, self.is_reached = (
            model._network.backbone,
            threading.Semaphore(0),
            threading.Event(),
        )

    def __enter__(self):
        self._hook = self._backbone.register_forward_pre_hook(self._wait)
        return self

    def __exit__(self, *_):
        self._hook.remove()
        self.admit()

    def admit(self, passes=1):
        self._passes.release(passes)

    def _wait(self, *_):
        self.is_reached.set()
        assert self._passes.acquire(timeout=60)
