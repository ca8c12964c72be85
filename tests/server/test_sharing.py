"""Clients share batches, and do each other no harm."""

import http.client
import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
import torch

import polyseme
from polyseme.generation.decoder import Decoder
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


def test_waiting_requests_make_one_batch_and_a_lone_one_goes_at_once(model_of, pool):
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
        assert metric(client, work) - 3 * (task == "classify") <= 2
        assert metric(client, "generating_prompts") == 0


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
