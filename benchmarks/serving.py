"""python -m benchmarks.serving: `polyseme serve` under load, beside offline batches and a wrapper around `pipeline`."""

import argparse
import asyncio
import json
import socket
import statistics
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial

from benchmarks import machine
from benchmarks.checkpoints import SENTIMENT
from benchmarks.data import sentences
from benchmarks.race import kept_process

CLIENTS = 32
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
WRAPPERS = "threads", "lock"  # FastAPI's pool calls the pipeline from many threads at once, or from one at a time


def wrapper(model, kind, port):
    """As a transformers user would write it."""
    import fastapi
    import transformers
    import uvicorn

    classify, app = transformers.pipeline("text-classification", model), fastapi.FastAPI()
    turn = threading.Lock() if kind == "lock" else nullcontext()

    @app.post("/predict")
    def predict(body: dict):
        with turn:
            return {"results": classify(body["inputs"])}

    uvicorn.run(app, port=int(port), log_level="warning")


@contextmanager
def started(command):
    """`command` takes its port last."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, *command, str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionRefusedError):
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()


def served(port, clients, texts):
    """Each client sends one text, waits, and sends the next. Bare sockets leave the cores to the server."""
    labels, left = [None] * len(texts), enumerate(texts)

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for row, text in left:
            body = json.dumps({"inputs": [text]}).encode()
            writer.write(HEAD % len(body) + body)
            length = (await reader.readuntil(b"\r\n\r\n")).lower().split(b"content-length:")[1].split()[0]
            labels[row] = json.loads(await reader.readexactly(int(length)))["results"][0]["label"]
        writer.close()

    async def everyone():
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(everyone())
    return labels


_loaded = {}


def _offline(model, precision, size, texts):
    import polyseme

    if not _loaded:
        _loaded["model"] = polyseme.load(model, precision=precision)
    parts = (texts[start : start + size] for start in range(0, len(texts), size))
    return [each.label for part in parts for each in _loaded["model"].predict(part)]


def contest(title, contenders, texts, rounds):
    rates, labels = {name: [] for name in contenders}, {}
    for _ in range(rounds + 1):  # the first warms up
        for name, run in contenders.items():
            time.sleep(0.3)
            began, labels[name] = time.perf_counter(), run(texts)
            rates[name].append(len(texts) / (time.perf_counter() - began))
    rates = {name: statistics.median(own[1:]) for name, own in rates.items()}
    print(title)
    for name, rate in rates.items():
        same = statistics.mean(a == b for a, b in zip(labels[name], labels["offline"], strict=True))
        print(
            f"  {name:18}{rate:8.1f} texts/s{1000 / rate:8.1f} ms each; serve is {rates['serve'] / rate:.2f}x;",
            f"the same label for {same:.1%}",
            flush=True,
        )


def main(given):
    machine.share_threads()
    print(machine.description(), given.model, given.precision)
    commands = {"serve": ["-m", "polyseme", "serve", given.model, "--precision", given.precision, "--port"]}
    commands |= {
        f"pipeline, {kind}": ["-m", __spec__.name, "--model", given.model, "--wrapper", kind] for kind in WRAPPERS
    }
    with ExitStack() as stack:
        ports = {name: stack.enter_context(started(command)) for name, command in commands.items()}
        for clients, count in (CLIENTS, given.texts), (1, given.texts // 5):
            call = partial(_offline, given.model, given.precision, count if clients > 1 else 1)
            contenders = {"offline": lambda texts, call=call: kept_process("offline").submit(call, texts).result()}
            contenders |= {name: partial(served, port, clients) for name, port in ports.items()}
            contest(f"{clients} at once", contenders, sentences(given.data, count), given.rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SENTIMENT, help="a classifier")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--data", choices=["sst2", "nsmc"], default="sst2")
    parser.add_argument("--texts", type=int, default=480)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--wrapper", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    wrapper(given.model, *given.wrapper) if given.wrapper else main(given)
