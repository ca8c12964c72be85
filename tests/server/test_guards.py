"""Who is served, and what is refused."""

import json
import shutil
import socket

import pytest

import polyseme
from polyseme.server import gate
from tests.server.serving import metric, serving
from tests.server.test_routes import client_of

JSON = {"Content-Type": "application/json"}


def refusal(reply):
    return reply.status_code, reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        *[({"host": host}, "--allow-anyone") for host in ("0.0.0.0", "::", "0")],
        ({"host": "0.0.0.0", "api_key": ""}, "not empty"),
        ({"api_key": "열쇠"}, "ASCII"),
        ({"port": 70000}, "at most 65535"),
        ({"queue": 0}, "from 1"),
        ({"beams": 2}, "--beams has no meaning"),
        ({"classes": "a,b"}, "entailment"),
    ],
)
def test_it_does_not_start_with(model_of, options, told):
    with pytest.raises(polyseme.Error, match=told):
        model_of("classify").serve(**{"port": 0, **options})


def test_a_port_that_is_taken(model_of, classifying):
    assert classifying.base_url.host == "127.0.0.1"
    with pytest.raises(polyseme.Error, match="Choose another --host or --port"):
        model_of("classify").serve(port=classifying.base_url.port)


@pytest.mark.parametrize("source", ["option", "variable"])
def test_a_key_guards_all_that_tells_of_the_model(model_of, monkeypatch, source):
    monkeypatch.setenv("POLYSEME_API_KEY", "secret" if source == "variable" else "other")
    with serving(model_of("classify"), **({"api_key": "secret"} if source == "option" else {})) as client:
        for wrong in b"", b"Bearer secre", b"Basic secret", b"Bearer other", "Bearer 열쇠".encode():
            headers = {"Authorization": wrong}
            for route in "/predict", "/v1/embeddings", "/v1/completions", "/predict/", "//predict":
                assert (
                    client.post(client.server.url + route, json={"inputs": ["a"]}, headers=headers).status_code == 401
                )
            assert [client.get(route, headers=headers).status_code for route in ("/metrics", "/v1/models", "/")] == [
                401,
                401,
                200,
            ]
            assert client.get("/health", headers=headers).json() == {"status": "ok"}
        assert len(client_of(client, "secret").embeddings.create(model="any", input="a").data) == 1
        assert client.get("/health", headers={"Authorization": "Bearer secret", "Host": "a.example"}).json()["labels"]


def test_without_a_key_it_answers_only_to_local_names(model_of, classifying):
    assert classifying.get("/health", headers={"Host": "localhost:80"}).status_code == 200
    for host in "a.example", "localhost.example", "a.example/@localhost", "[", "":
        assert classifying.get("/health", headers={"Host": host}).status_code == 403
    with serving(model_of("classify"), allow_anyone=True) as client:
        assert client.get("/health", headers={"Host": "a.example"}).json()["labels"]


@pytest.mark.parametrize("task", ["classify", "tag", "answer", "choose"])
def test_a_path_in_a_request_is_only_text(model_of, tmp_path, task):
    (path := tmp_path / "rows.csv").write_text("text\nsecret\n")
    with serving(model_of(task)) as client:
        for body in {"inputs": [str(path)]}, {"inputs": [[str(path)] * 3]}:
            assert "secret" not in client.post("/predict", json=body).text
        for body in (
            {"inputs": str(path)},
            *({"inputs": ["a"], "options": {name: str(path)}} for name in ("examples", "model")),
        ):
            assert client.post("/predict", json=body).status_code == 422


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (b"", "The body: Field required"),
        (b'{"inputs": ["a"', "not JSON"),
        ('{"inputs": ["한글"]}'.encode("cp949"), "UTF-8"),
        (b"[" * 1_000_000, "nested too deeply"),
        (b'{"inputs": [' + b"[" * 200 + b"]" * 200 + b"]}", "inputs.0"),
        (b'{"inputs": ["a", 7]}', "inputs.1: Input should be a valid string"),
        (b'{"inputs": [[' + b"7," * 1_000_000 + b"7]]}", "inputs.0"),
        (json.dumps(dict.fromkeys(range(100_000))).encode(), "more than 100 fields"),
        (b'{"input": ["a"]}', "inputs: Field required"),
        (b'{"inputs": ["a"], "\\ud800": 1}', ""),
        (b'{"inputs": ["a", ["b", "c"]]}', "only texts"),
        (b'{"inputs": [{"text": "a"}, "b"]}', "cannot be read"),
        (b'{"inputs": ["a"], "options": {"min_score": NaN}}', "from 0 to 1"),
        (b'{"inputs": ["a"], "options": {"seed": 1}}', "no meaning"),
        (json.dumps({"inputs": [{f"c{at}": "a"} for at in range(2000)]}).encode(), "100 different fields"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body_gets_a_short_reason(classifying, body, told):
    status, message = refusal(classifying.post("/predict", content=body, headers=JSON))
    assert status == 422 and told in message and len(message) < 300


@pytest.mark.parametrize("route", ["/predict%0A", "/predict/", "/elsewhere"])
def test_no_spelling_of_a_route_escapes_the_limit_on_bodies(model_of, route):
    with serving(model_of("classify"), request_bytes=100) as client:
        assert client.post(route, json={"inputs": ["a" * 200]}).status_code == 413


def test_a_form_from_another_site_is_not_read(classifying):
    reply = classifying.post("/predict", content=b'{"inputs": ["a"]}', headers={"Content-Type": "text/plain"})
    assert refusal(reply) == (422, "Send the body as JSON, with the header Content-Type: application/json.")


def test_no_reply_tells_where_the_model_lies(classifier, tmp_path):
    shutil.copytree(classifier, folder := tmp_path / "dense")
    (folder / "modules.json").write_text(
        json.dumps([{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}])
    )
    with serving(polyseme.load(folder)) as client:
        status, message = refusal(client.post("/v1/embeddings", json={"input": "a"}))
    assert status == 422 and "Dense" in message and str(tmp_path) not in message


def test_half_an_emoji_is_read_as_in_python(classifying, writing):
    assert classifying.post("/predict", content=rb'{"inputs": ["a \ud83d"]}', headers=JSON).status_code == 200
    body = rb'{"prompt": "a \ud83d", "echo": true, "max_tokens": 1}'
    assert (
        writing.post("/v1/completions", content=body, headers=JSON).json()["choices"][0]["text"].startswith("a \ud83d")
    )


@pytest.mark.parametrize(
    ("task", "fits", "passes", "unit"),
    [
        ("classify", {"inputs": ["a"] * 4}, {"inputs": ["a"] * 5}, "texts"),
        ("classify", {"inputs": ["a " * 98]}, {"inputs": ["a " * 99]}, "tokens"),
        ("classify", {"inputs": [" " * 1600]}, {"inputs": [" " * 1700]}, "tokens"),
        ("classify", {"inputs": ["a"]}, {"inputs": [" " * 2000]}, "bytes"),
        ("choose", {"inputs": [["a " * 30, "a", "b"]]}, {"inputs": [["a " * 30, *"abcd"]]}, "tokens"),
        ("fill-mask", {"inputs": ["[MASK]" + " a" * 40]}, {"inputs": ["[MASK] " * 3 + "a " * 40]}, "tokens"),
        ("fill-mask", {"inputs": ["[MASK] a a"]}, {"inputs": ["[MASK] a a"], "options": {"top_k": 0}}, "tokens"),
        ("entail", {"inputs": ["a " * 60]}, {"inputs": ["a " * 60], "options": {"classes": ["a", "b"]}}, "tokens"),
        ("lm", {"prompt": "a", "n": 4, "max_tokens": 20}, {"prompt": "a", "n": 4, "max_tokens": 30}, "tokens"),
        (
            "written",
            {"inputs": ["a"], "options": {"max_new_tokens": 9}},
            {"inputs": ["a"], "options": {"max_new_tokens": 99}},
            "tokens",
        ),
        ("lm", {"prompt": "a"}, {"prompt": "a", "n": 10**12}, "texts"),
    ],
)
def test_limits_count_the_work_that_is_asked_for(model_of, task, fits, passes, unit):
    route = "/v1/completions" if task == "lm" else "/predict"
    with serving(model_of(task), request_texts=4, request_tokens=100, request_bytes=2000) as client:
        status, message = refusal(client.post(route, json=passes))
        assert status == 413 and f"--request-{unit}" in message
        assert metric(client, "input_tokens_total") == 0
        assert client.post(route, json=fits).status_code == 200


@pytest.mark.parametrize(
    ("framing", "status"),
    [
        (b"Content-Length: 9999999999\r\n\r\n", b"413"),
        (b"Transfer-Encoding: chunked\r\n\r\nFFFF\r\n" + b" " * 3000, b"413"),
        (b"Content-Length: 100\r\n\r\n{", b"408"),
    ],
    ids=["declared", "chunked", "stalled"],
)
def test_a_body_that_never_ends_is_not_waited_for(model_of, monkeypatch, framing, status):
    monkeypatch.setattr(gate, "PATIENCE", 0.2 if status == b"408" else 600)
    with serving(model_of("classify"), request_bytes=2000) as client:
        with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as raw:
            raw.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\n" + framing)
            assert raw.recv(4096).split()[1] == status
        assert metric(client, "queue_requests") == 0
