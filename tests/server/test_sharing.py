"""Clients share batches, and do each other no harm."""

import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import openai
import pytest
import torch

import polyseme
from polyseme.generation.decoder import Decoder
from polyseme.server import gate
from tests.server.serving import Turnstile, metric, serving, wait_until
from tests.server.test_routes import assert_same, client_of
from tests.support import reviews


@pytest.fixture
def pool():
    with ThreadPoolExecutor(32) as threads:
        yield threads


def together(client, model, pool, requests, first):
    """The replies to requests that all arrive while the model is busy with `first`."""
    with Turnstile(model) as turnstile:
        sent = [pool.submit(client.post, first[0], json=first[1])]
        assert turnstile.is_reached.wait(60)
        for route, body in requests:
            accepted = metric(client, "input_tokens_total")
            sent.append(pool.submit(client.post, route, json=body))
            wait_until(lambda: sent[-1].done() or metric(client, "input_tokens_total") > accepted)  # noqa: B023
    return [each.result() for each in sent[1:]]


def test_waiting_requests_make_one_batch(model_of, pool):
    model, texts = model_of("classify"), [row["text"] for row in reviews(20)]
    with serving(model) as client:
        requests = [("/predict", {"inputs": [text]}) for text in texts]
        replies = together(client, model, pool, requests, first=requests[0])
        assert (metric(client, "batch_texts_count"), metric(client, "batch_texts_sum")) == (2, 21)
    assert_same([reply.json()["results"][0] for reply in replies], model.predict(texts))


def test_requests_of_different_kinds_keep_their_own_results(model_of, pool):
    model, asked = model_of("entail"), [{}, {"classes": ["a", "b"]}, {"classes": ["b", "film"]}, {"min_score": 1}] * 2
    with serving(model) as client:
        requests = [("/predict", {"inputs": [f"a {at}"], "options": options}) for at, options in enumerate(asked)]
        *replies, embedded = together(client, model, pool, [*requests, ("/v1/embeddings", {"input": "a"})], requests[0])
    for at, (reply, options) in enumerate(zip(replies, asked, strict=True)):
        assert_same(reply.json()["results"], model.predict([f"a {at}"], **options))
    assert_same(embedded.json()["data"][0]["embedding"], model.embed(["a"])[0].tolist())


def damaged_from(model, position):
    model = polyseme.load(model.description.folder, precision="fp32")
    [table] = [weight for name, weight in model.module.named_parameters() if "position" in name]
    with torch.no_grad():
        table[position:] = torch.nan
    return model


def test_a_request_that_fails_in_the_network_fails_alone(model_of, pool):
    model, texts = damaged_from(model_of("classify"), 20), ["good", "bad film", "a " * 30, "it was fine", "poor"]
    with serving(model) as client:
        requests = [("/predict", {"inputs": [text]}) for text in texts]
        replies = together(client, model, pool, requests, requests[0])
    assert [reply.status_code for reply in replies] == [200, 200, 500, 200, 200]
    assert "not finite" in replies.pop(2).text
    assert_same([reply.json()["results"][0] for reply in replies], model.predict(texts[:2] + texts[3:]))


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_generation_that_fails_does_so_alone(model_of, pool):
    model, prompts = damaged_from(model_of("lm"), 20), ["a", "a" + " a" * 17, "the film"]
    with serving(model) as client:
        requests = [("/v1/completions", {"prompt": prompt, "max_tokens": 10}) for prompt in prompts]
        first, failed, last = together(client, model, pool, requests, requests[0])
        assert metric(client, "generation_steps_total") == 11
        with pytest.raises(openai.APIError, match="not finite"):
            list(client_of(client).completions.create(model="any", prompt="a", max_tokens=40, stream=True))
    assert failed.status_code == 500
    assert [each.json()["choices"][0]["text"] for each in (first, last)] == model.generate(
        prompts[::2], max_new_tokens=10
    )


def test_the_server_outlives_a_step_that_breaks(model_of, writing, monkeypatch):
    body = {"prompt": "the", "max_tokens": 4}
    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "step", lambda *_: {}["a detail for the log"])
        reply = writing.post("/v1/completions", json=body, headers={"Connection": "close"})
    assert (reply.status_code, "detail" in reply.text) == (500, False)
    assert [writing.post("/v1/completions", json=body).json()["choices"][0]["text"]] == model_of("lm").generate(
        ["the"], max_new_tokens=4
    )


def test_a_small_request_overtakes_a_large_one(model_of, pool):
    model, texts = model_of("classify"), [row["text"] * 3 for row in reviews(2000)]
    with serving(model) as client:
        with Turnstile(model) as turnstile:
            large = pool.submit(client.post, "/predict", json={"inputs": texts})
            assert turnstile.is_reached.wait(60)
            accepted = metric(client, "input_tokens_total")
            small = pool.submit(client.post, "/predict", json={"inputs": ["good"]})
            wait_until(lambda: metric(client, "input_tokens_total") > accepted)
            turnstile.admit(3)
            assert small.result().status_code == 200 and not large.done()
        assert_same(large.result().json()["results"], model.predict(texts))


def test_one_long_text_lets_others_through(model_of, pool):
    model, text, options = model_of("entail"), "a " * 40, {"classes": list(map(str, range(400)))}
    expected = model.predict(["good"])
    with serving(model) as client, Turnstile(model) as turnstile:
        long = pool.submit(client.post, "/predict", json={"inputs": [text], "options": options})
        assert turnstile.is_reached.wait(60)
        accepted = metric(client, "input_tokens_total")
        small = pool.submit(client.post, "/predict", json={"inputs": ["good"]})
        wait_until(lambda: metric(client, "input_tokens_total") > accepted)
        turnstile.admit(2)
        assert_same(small.result().json()["results"], expected)
        assert not long.done()
        turnstile.admit(1000)
        assert_same(long.result().json()["results"], model.predict([text], **options))


def test_a_short_generation_overtakes_many(model_of, pool):
    with serving(model := model_of("lm")) as client, Turnstile(model) as turnstile:
        many = pool.submit(client.post, "/v1/completions", json={"prompt": "the", "n": 200, "max_tokens": 9})
        assert turnstile.is_reached.wait(60)
        accepted = metric(client, "input_tokens_total")
        short = pool.submit(client.post, "/v1/completions", json={"prompt": "a", "max_tokens": 1})
        wait_until(lambda: metric(client, "input_tokens_total") > accepted)
        turnstile.admit(2)
        assert short.result().status_code == 200 and not many.done()


def test_seeded_samples_do_not_depend_on_batch_mates(model_of, pool):
    model, options = model_of("written"), {"temperature": 2, "seed": 1, "max_new_tokens": 9}
    with serving(model) as client:
        request = "/predict", {"inputs": ["a 3"], "options": options}
        replies = together(client, model, pool, [request] * 3, request)
        assert metric(client, "batch_texts_count") == 4
    assert_same([reply.json()["results"][0] for reply in replies], model.predict(["a 3"], **options) * 3)


def test_a_client_that_stops_reading_loses_its_place(model_of, monkeypatch):
    monkeypatch.setattr(gate, "PATIENCE", 0.3)
    with serving(model_of("lm"), name="a long name " * 1000) as client, socket.socket() as idle:
        idle.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        idle.connect((client.base_url.host, client.base_url.port))
        body = b'{"prompt": "the", "n": 100, "stream": true}'
        idle.sendall(b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n")
        idle.sendall(b"Content-Length: %d\r\n\r\n" % len(body) + body)
        wait_until(lambda: metric(client, "requests_total", route="/v1/completions"))
        assert metric(client, "queue_requests") == 0


def test_a_full_queue_is_answered_at_once(model_of, pool):
    model, body = model_of("classify"), {"inputs": ["good"]}
    with serving(model, queue=2) as client:
        with Turnstile(model):
            sent = [pool.submit(client.post, "/predict", json=body) for _ in range(2)]
            wait_until(lambda: metric(client, "queue_requests") == 2)
            refused = client.post("/predict", json=body)
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
            assert client.get("/health").status_code == 200
        assert [each.result().status_code for each in sent] == [200, 200]
        assert client.post("/predict", json=body).status_code == 200


@pytest.mark.parametrize(
    ("task", "route", "body", "work"),
    [
        ("lm", "/v1/completions", {"prompt": "the", "max_tokens": 50}, "generation_steps_total"),
        ("lm", "/v1/completions", {"prompt": "the", "n": 300, "stream": True}, "generation_steps_total"),
        ("lm", "/predict", {"inputs": ["the"]}, "generation_steps_total"),
        ("classify", "/predict", {"inputs": ["a " * 60] * 2000}, "batch_texts_count"),
        ("entail", "/predict", {"inputs": ["a " * 100_000]}, "batch_texts_count"),
    ],
)
def test_a_client_that_leaves_stops_its_work(model_of, task, route, body, work):
    with serving(model := model_of(task)) as client:
        with Turnstile(model) as turnstile:
            leaver = http.client.HTTPConnection(client.base_url.host, client.base_url.port)
            leaver.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
            assert turnstile.is_reached.wait(60)
            leaver.close()
            wait_until(lambda: metric(client, "queue_requests") == 0)
        for _ in range(3):  # each is a turn that the first could have had too
            client.post("/v1/embeddings", json={"input": "a"})
        assert metric(client, work) - 3 * (task != "lm") <= (0 if task == "entail" else 2)
        assert metric(client, "generating_prompts") == 0


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="Windows cannot signal a thread")
def test_a_second_interrupt_does_not_wait(model_of, pool, capfd):
    model, handler = model_of("classify"), signal.getsignal(signal.SIGINT)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def ask():
        wait_until(lambda: signal.getsignal(signal.SIGINT) is not handler)
        with Turnstile(model) as turnstile:
            sent = pool.submit(httpx.post, f"http://127.0.0.1:{port}/predict", json={"inputs": ["a"]}, trust_env=False)
            assert turnstile.is_reached.wait(60)
            for _ in range(2):
                assert not wait([sent], 0.5).done
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            wait([sent])

    asking = pool.submit(ask)
    with pytest.raises(KeyboardInterrupt):
        model.serve(port=port)
    asking.result()
    assert signal.getsignal(signal.SIGINT) is handler and "Traceback" not in capfd.readouterr().err


def test_the_command_finishes_what_it_accepted_after_sigterm(model_of, pool):
    model, prompts = model_of("lm"), [f"the {at}" for at in range(600)]
    command = [
        sys.executable,
        "-m",
        "polyseme",
        "serve",
        model.description.folder,
        "--port",
        "0",
        "--precision",
        "fp32",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            client = httpx.Client(base_url=url, timeout=120, trust_env=False)
            sent = pool.submit(client.post, "/v1/completions", json={"prompt": prompts, "max_tokens": 50})
            wait_until(lambda: metric(client, "generating_prompts"))
            server.send_signal(signal.SIGTERM)
            assert not sent.done()
            assert [each["finish_reason"] is not None for each in sent.result().json()["choices"]] == [True] * 600
            assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()
