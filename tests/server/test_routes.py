"""Each route gives what the Python call does."""

import json
import shutil

import numpy as np
import openai
import pytest
from transformers import AutoTokenizer

import polyseme
from polyseme.results import as_record
from tests.server.serving import metric, serving
from tests.support import FILLER, assert_close, reviews

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of /v1/completions

TEXTS = ["a good film", "", "😀 영화 나쁘다 <script>", "the plot was " * 40]
PAIRS = [["good", "a film 😀 좋다"], ["was it", "the plot was " * 40]]
PROMPTS = ["the film", "눈이 온다", "a"]
INPUTS = {
    **dict.fromkeys(["classify", "multilabel", "regress", "tag"], TEXTS),
    **dict.fromkeys(["answer", "embed"], PAIRS),
    **dict.fromkeys(["lm", "seq2seq"], PROMPTS),
    "choose": [["the film", "good", "bad"], ["영화", "a", "b", "좋다"]],
    "fill-mask": ["a [MASK] film", "[MASK] 영화 [MASK]"],
}


def assert_same(served, expected):
    expected = json.loads(
        json.dumps(expected, default=as_record), parse_float=lambda text: pytest.approx(float(text), abs=1e-4)
    )
    assert served == expected


def client_of(http, key="none"):
    return openai.OpenAI(base_url=f"{http.server.url}/v1", api_key=key, max_retries=0)


@pytest.mark.parametrize("task", INPUTS)
def test_predict_serves_every_task(model_of, task):
    model = model_of(task)
    options = {"max_new_tokens": 9} if task in ("lm", "seq2seq") else {}
    with serving(model, **options) as client:
        reply, health = client.post("/predict", json={"inputs": INPUTS[task]}).json(), client.get("/health").json()
        assert client.post("/predict", json={"inputs": []}).json()["results"] == []
    assert_same(reply["results"], model.predict(INPUTS[task], **options))
    assert (health["task"], health["model"], reply["model"]) == (task, *[model.description.folder.name] * 2)
    assert ("/v1/completions" in health["routes"]) == bool(options)


@pytest.mark.parametrize(
    ("task", "inputs", "options"),
    [
        ("answer", [{"context": "a good film", "question": "was it"}], {}),
        ("choose", [{"context": "the film", "choices": ["good", "bad"]}], {}),
        ("classify", [{"id": "7", "text": "bad"}], {"min_score": 1}),
        ("classify", [{"text": "good"}, {}, {"text": ""}, {"text": "bad"}], {}),
        ("tag", [["the", "good", "film"]], {}),
        ("entail", ["a film"], {"classes": ["good", "bad", "영화"], "hypothesis": "it was {}"}),
        ("fill-mask", ["a [MASK]"], {"top_k": 2}),
        ("bart", ["a <mask> film"], {}),
        ("lm", ["the", "the"], {"temperature": 2, "seed": 1, "max_new_tokens": 5, "stop": ["e"]}),
    ],
)
def test_inputs_may_be_named_and_a_request_may_have_options(model_of, task, inputs, options):
    with serving(model_of(task)) as client:
        reply = client.post("/predict", json={"inputs": inputs, "options": options}).json()
    assert_same(reply["results"], model_of(task).predict(inputs, **options))
    assert len(reply["results"]) == len(inputs)


@pytest.mark.parametrize("columns", [["text", "more"], ["text", "more", "most"]])
def test_a_model_that_was_trained_on_several_columns(encoder, tmp_path, columns):
    rows = [row | {"more": "film", "most": "plot"} for row in reviews(20)]
    model = polyseme.finetune(
        rows, model=encoder, out=tmp_path / "m", text=columns, label="label", epochs=1, precision="fp32"
    )
    with serving(model) as client:
        assert len(client.get("/health").json()["fields"]) == (2 if len(columns) == 2 else 1)
        assert_same(client.post("/predict", json={"inputs": rows[:2]}).json()["results"], model.predict(rows[:2]))


@pytest.mark.parametrize(
    ("task", "defaults", "text"),
    [
        ("bart", {"max_new_tokens": 5}, "a <mask>"),
        ("fill-mask", {"max_length": 20}, "a [MASK]"),
        ("entail", {"hypothesis": "it was {}"}, "a"),
    ],
)
def test_a_default_for_other_requests_is_passed_over(model_of, task, defaults, text):
    with serving(model_of(task), **defaults) as client:
        assert_same(client.post("/predict", json={"inputs": [text]}).json()["results"], model_of(task).predict([text]))


def test_a_name_changes_no_answer(model_of, tmp_path):
    model = polyseme.load(shutil.copytree(model_of("answer").description.folder, tmp_path / "squad2"), precision="fp32")
    pairs = [[word, other] for word in FILLER for other in FILLER]
    with serving(model, name="qa") as client:
        results = client.post("/predict", json={"inputs": pairs}).json()["results"]
    assert_same(results, model.predict(pairs))
    assert any(not each["text"] for each in results)


def test_what_a_command_would_note_goes_to_the_client(model_of, capsys):
    with serving(model_of("classify"), max_length=8) as client:
        warnings = client.post("/predict", json={"inputs": ["a " * 7, "a " * 6, "Привет, как у тебя дела"]}).json()[
            "warnings"
        ]
    assert warnings[0].startswith("Cut 1 of 3 texts to 8") and "cannot read" in warnings[1]
    assert not capsys.readouterr().err


def test_health_tells_two_models_of_one_name_apart(model_of):
    prints = []
    for task in "classify", None, "classify":
        with serving(model_of(task), name="same") as client:
            prints.append((health := client.get("/health").json())["fingerprint"])
            assert (
                str(model_of(task).description.folder.parent)
                not in client.post("/predict", json={"inputs": ["a"]}).text
            )
        assert (health["model"], "/predict" in health["routes"]) == ("same", bool(task))
    assert prints[0] == prints[2] != prints[1]


@pytest.mark.parametrize("how", [{}, {"encoding_format": "float"}, {"dimensions": 32}])
def test_the_openai_client_embeds(model_of, classifying, classifier, how):
    reply = client_of(classifying).embeddings.create(model="any", input=TEXTS, **how)
    assert_close(np.array([each.embedding for each in reply.data]), model_of("classify").embed(TEXTS))
    assert reply.usage.prompt_tokens == sum(map(len, AutoTokenizer.from_pretrained(classifier)(TEXTS).input_ids))
    assert (reply.model, [each.index for each in reply.data]) == ("감성 분석", [0, 1, 2, 3])


def test_the_openai_client_lists_the_model(classifying):
    models = client_of(classifying).models
    assert [each.id for each in models.list()] == [models.retrieve("감성 분석").id] == ["감성 분석"]
    with pytest.raises(openai.NotFoundError):
        models.retrieve("another")


def test_the_openai_client_completes(model_of, writing):
    model, create = model_of("lm"), client_of(writing).completions.create
    expected = model.generate(PROMPTS, max_new_tokens=12)
    reply = create(
        model="any", prompt=PROMPTS, max_tokens=12, temperature=0, top_p=1, logit_bias={}, frequency_penalty=0
    )
    openai.types.Completion.model_validate(reply.to_dict())
    assert [(each.index, each.text, each.finish_reason) for each in reply.choices] == [
        (*each, "length") for each in enumerate(expected)
    ]
    read = sum(map(len, AutoTokenizer.from_pretrained(model.description.folder)(PROMPTS).input_ids))
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (read, 36, read + 36)

    *chunks, last = create(
        model="any", prompt=PROMPTS, max_tokens=12, echo=True, stream=True, stream_options={"include_usage": True}
    )
    choices = [chunk.choices[0] for chunk in chunks]
    streamed = ["".join(each.text for each in choices if each.index == index) for index in range(3)]
    assert streamed == [prompt + text for prompt, text in zip(PROMPTS, expected, strict=True)]
    assert len(chunks) > 6 and last.usage == reply.usage
    assert [each.finish_reason for each in choices if each.finish_reason] == ["length"] * 3


def test_samples_stops_and_seeds(model_of, writing):
    create, options = client_of(writing).completions.create, {"temperature": 1.5, "seed": 3}
    texts = [each.text for each in create(model="any", prompt="the", n=3, max_tokens=8, **options).choices]
    assert texts == model_of("lm").generate(["the"] * 3, max_new_tokens=8, **options) and len(set(texts)) == 3
    [stopped] = create(model="any", prompt="the", max_tokens=8, stop=(stop := texts[0][3:5]), **options).choices
    assert (stopped.text, stopped.finish_reason) == (texts[0].partition(stop)[0], "stop")


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        ({"logprobs": 0}, "does not implement logprobs"),
        ({"presence_penalty": 1}, "does not implement presence_penalty"),
        ({"prompt": [1, 2]}, "token ids"),
        ({"prompt": "the film " * 100, "stream": True}, "context"),
        ({"temperature": -1}, "from 0 to 1000"),
    ],
)
def test_the_openai_client_is_told_what_cannot_be_done(writing, asked, told):
    with pytest.raises(openai.UnprocessableEntityError, match=told):
        client_of(writing).completions.create(**{"model": "any", "prompt": "a", **asked})


def test_a_route_that_is_not_the_models_says_so(classifying):
    with pytest.raises(openai.UnprocessableEntityError, match="cannot generate text"):
        client_of(classifying).completions.create(model="any", prompt="a")
    with pytest.raises(openai.UnprocessableEntityError, match="32 dimensions"):
        client_of(classifying).embeddings.create(model="any", input="a", dimensions=8)


def test_metrics_count_requests_by_known_routes_only(model_of):
    with serving(model_of("classify")) as client:
        for inputs in ["good film", "bad"], [7]:
            client.post("/predict", json={"inputs": inputs})
        assert client.get("/a-name-of-the-clients").status_code == 404
        for route, status in ("/predict", "200"), ("/predict", "422"), ("other", "404"):
            assert metric(client, "requests_total", route=route, status=status) == 1
        assert metric(client, "request_seconds_count", route="/predict") == metric(client, "batch_texts_sum") == 2
        assert (metric(client, "input_tokens_total"), metric(client, "queue_requests")) == (7, 0)


def test_openapi_describes_the_routes(classifying):
    paths = classifying.get("/openapi.json").json()["paths"]
    assert paths.keys() >= {"/predict", "/health", "/metrics", "/v1/embeddings", "/v1/completions", "/v1/models"}
    assert paths["/predict"]["post"]["responses"].keys() == {"200", "401", "413", "422", "429"}
    assert "openapi.json" in classifying.get("/docs").text
