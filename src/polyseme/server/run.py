"""Starting and stopping a server."""

import ipaddress
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import uvicorn

from polyseme.errors import ModelError, OptionError
from polyseme.options.checking import only
from polyseme.options.serving import LimitOptions, ListenOptions, ServedOptions
from polyseme.reports.terminal import muted, say
from polyseme.server.app import application
from polyseme.server.desk import Desk
from polyseme.server.engine import Engine
from polyseme.server.gate import Access
from polyseme.server.identity import identify
from polyseme.server.limits import Limits
from polyseme.server.metrics import Metrics
from polyseme.server.service import Service
from polyseme.tasks.call import Call

KEY_VARIABLE = "POLYSEME_API_KEY"
_HOST, _PORT, _LAST_PORT = "127.0.0.1", 8000, 65535
_SECONDS_TO_FINISH = 300  # after SIGTERM


def serve(call: Call) -> None:
    with Server(call) as server, _stopped_by_signals(server.http):
        say(f"Serving {server.name} at {server.url}. Ctrl-C stops it.")
        server.run()


class Server:
    """The thread that makes it runs the model, so that there is one team of compute threads, not two."""

    def __init__(self, call: Call) -> None:
        options: ListenOptions = only(call.options, ListenOptions)
        self.name = options.get("name") or _public_name(call.name)
        self._socket, access = _listening(options)
        host, port = self._socket.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        try:
            desk = _desk(call, self.name)
        except BaseException:
            self._socket.close()
            raise
        self._engine = desk.engine
        config = uvicorn.Config(
            application(desk, access), lifespan="off", ws="none", log_level="warning", access_log=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )  # fmt: skip
        self.http = uvicorn.Server(config)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def run(self) -> None:
        """Until `http` is told to exit, and has answered what it had accepted."""

        def speak() -> None:
            try:
                self.http.run([self._socket])
            finally:
                self._engine.stop()

        (speaker := threading.Thread(target=speak, name="http", daemon=True)).start()
        try:
            with muted(True):  # notes go to the client that they are about
                self._engine.run()
        except BaseException:
            logging.getLogger("uvicorn.error").disabled = True  # it would trace each request that is dropped
            self.http.should_exit = self.http.force_exit = True
            raise
        finally:
            speaker.join()


def _desk(call: Call, name: str) -> Desk:
    description = call.description
    if isinstance(refusal := description.pooling, ModelError):  # clients will read it
        description = replace(description, pooling=ModelError(str(refusal).replace(str(description.folder), name)))
    base = Call(description, call.network, call.kernels, only(call.options, ServedOptions))
    base.name = name
    service, metrics = Service(base, Limits(**only(call.options, LimitOptions))), Metrics()
    engine = Engine(call.network.backbone, call.kernels.inference_tokens, service.new_generation, metrics)
    return Desk(service, engine, metrics, identify(base, service.limits))


def _public_name(name: str) -> str:
    """Where a model lies on this machine is no client's business."""
    return Path(name).resolve().name if Path(name).exists() else name


def _listening(options: ListenOptions) -> tuple[socket.socket, Access]:
    host, port = options.get("host", _HOST), options.get("port", _PORT)
    key = options.get("api_key", os.environ.get(KEY_VARIABLE))
    if key is not None and not (key and all("!" <= letter <= "~" for letter in key)):
        raise OptionError(f"--api-key or {KEY_VARIABLE} must be ASCII letters, digits or signs, and not empty.")
    if port > _LAST_PORT:  # the resolver would wrap it round
        raise OptionError(f"--port must be at most {_LAST_PORT}, not {port}.")
    is_guarded = key is not None or options.get("allow_anyone")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not is_guarded and not ipaddress.ip_address(address[0]).is_loopback:
            raise OptionError(
                f"Other machines could reach {host}. Set {KEY_VARIABLE} or --api-key, or pass --allow-anyone."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise OptionError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it; without, 40 ms a reply
    return listener, Access(key, None if is_guarded else frozenset({"localhost", host.lower(), str(address[0])}))


@contextmanager
def _stopped_by_signals(http: uvicorn.Server) -> Iterator[None]:
    """A second Ctrl-C stops it at once. Only the main thread can hear signals."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def stop(number: int, _: object) -> None:
        if http.should_exit and number == signal.SIGINT:
            raise KeyboardInterrupt
        http.should_exit = True

    earlier = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
