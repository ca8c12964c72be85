"""From texts to texts, with a tokenizer of bytes and a network that recites."""

import codecs
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from polyseme.errors import DataError, OptionError
from polyseme.options import StreamOptions
from polyseme.options.checking import checked
from polyseme.spec import TransformerSpec
from polyseme.tasks import generate as task
from polyseme.tasks.call import Call
from tests.generation.standin import StandIn

START, END, KOREAN, CONTROL = range(256, 260)
RECITAL = [*"안녕, world. Bye".encode(), END]


@dataclass(frozen=True)
class Bytes:
    before: tuple[int, ...] = ()
    specials: tuple[tuple[str, int], ...] = (("bos", START), ("eos", END))
    controls: tuple[str, ...] = ()
    control_words: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    needs_target_language: bool = False
    target_language_token: int | None = None
    source_language_id: int | None = None
    target_language_id: int | None = None

    def unreadable_share(self, texts):
        return 0

    def pieces(self, texts):
        return [np.array(list(text.encode()), np.int64) for text in texts]

    def frame(self):
        return np.array(self.before, np.int64), np.array([END])

    def special(self, kind):
        return dict(self.specials).get(kind)

    def opened(self):
        return self

    def in_language(self, source, target):
        return replace(self, target_language_token=KOREAN) if target else self

    def with_control(self, code):
        return replace(self, before=(CONTROL,))

    def stream(self, prompt_ids=(), waits=False):
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        return SimpleNamespace(push=lambda id: decode(bytes([id] * (id < 256))), finish=lambda: decode(b"", True))


class Reciter:
    def __init__(self, monkeypatch):
        self.decoder = StandIn(self.logits)
        monkeypatch.setattr(task, "Decoder", lambda network, kernels: self.decoder)
        self.given()

    def given(self, tokenizer=None, stored=None, config=None, limit=64, seq2seq=False):
        attentions = [SimpleNamespace(heads=1, head_width=8)]
        stack = SimpleNamespace(token_limit=limit, layers=1, attentions=attentions, causal=True)
        backbone = TransformerSpec(260, stack, stack if seq2seq else None, START)
        parts = {"tokenizer": tokenizer or Bytes(), "spec": SimpleNamespace(backbone=backbone)}
        parts |= {"settings": {}, "max_length": None, "task": None}
        description = SimpleNamespace(name="tiny", generation=stored, config=config or {}, **parts)
        self.parts = description, SimpleNamespace(head_kind="language"), SimpleNamespace(inference_tokens=1000)
        return self

    def logits(self, prompt, ids):
        return np.eye(260)[RECITAL[(len(ids) - len(prompt.ids)) % len(RECITAL)]] * 10

    def generate(self, texts, **options):
        return task.generate(Call(*self.parts, options), [(text,) for text in texts])

    def stream(self, text, **options):
        return task.stream(Call(*self.parts, checked(options, StreamOptions)), text)

    @property
    def prompts(self):
        return [prompt for _, prompts in self.decoder.steps for prompt in prompts]


@pytest.fixture
def model(monkeypatch):
    return Reciter(monkeypatch)


def test_outputs_keep_input_order_and_a_full_context_is_reported(model, capsys):
    assert model.generate(["a", "b" * 58, "c"], max_new_tokens=30) == ["안녕, world. Bye", "안녕", "안녕, world. Bye"]
    assert capsys.readouterr().err == "The context of 64 tokens filled up and ended 1 of 3 outputs.\n"
    assert model.generate([]) == []


def test_the_length_limit_is_reported(model, capsys):
    assert model.generate(["a", "b"], max_new_tokens=7) == ["안녕,"] * 2
    assert "length limit ended 2 of 2 outputs" in capsys.readouterr().err
    assert "".join(model.stream("a", max_new_tokens=7)) == "안녕,"
    assert "length limit ended the output" in capsys.readouterr().err


@pytest.mark.parametrize("beams", [1, 3])
def test_a_stream_joins_to_what_generate_gives(model, beams):
    options = {"beams": beams, "stop": [", x", "d. B"]}
    pieces = list(model.stream("a", **options))
    assert ["".join(pieces)] == model.generate(["a"], **options) == ["안녕, worl"]
    assert pieces[0] == "안" and all(pieces)


def test_a_stream_works_only_when_asked_and_leaves_gradients_on(model):
    pieces = model.stream("a")
    assert next(pieces) == "안"
    assert len(model.decoder.steps) == 3 and torch.is_grad_enabled()


def test_a_stream_raises_at_the_call(model):
    with pytest.raises(OptionError, match="--top-p"):
        model.stream("a", top_p=2)
    with pytest.raises(DataError, match="The prompt has 64 tokens"):
        model.stream("a" * 64)


@pytest.mark.parametrize(
    ("given", "length", "message"),
    [
        ({}, 70, "Prompt 301 has 70 tokens, but the context of tiny holds 64"),
        ({"seq2seq": True}, 64, "Prompt 301 has 65 tokens, but tiny reads at most 64"),
        ({"seq2seq": True, "limit": None}, 9000, "Prompt 301 has 9,001 tokens, but tiny reads at most 8,192"),
        ({"tokenizer": Bytes(specials=())}, 0, "Prompt 301 is empty"),
    ],
)
def test_a_prompt_that_cannot_be_used_is_found_before_any_work(model, given, length, message):
    with pytest.raises(DataError, match=message):
        model.given(**given).generate(["a" * 63] * 300 + ["a" * length])
    assert not model.decoder.steps


def test_only_a_source_gets_closing_tokens(model):
    model.generate(["a", ""])
    model.given(Bytes(before=(START,), source_language_id=0, target_language_id=1)).generate(["a"])
    model.given(Bytes(before=(START,)), seq2seq=True).generate(["a"])
    model.given(stored={"decoder_start_token_id": 0}, seq2seq=True).generate([""])
    assert [prompt.ids.tolist() for prompt in model.prompts] == [[97], [START], [START, 97], [START], [0]]
    assert [prompt.source.tolist() for prompt in model.prompts[3:]] == [[START, 97, END], [END]]
    assert [prompt.languages for prompt in model.prompts[:3]] == [None, None, (0, 1)]


def test_settings_come_from_the_config_only_without_a_file_of_their_own(model):
    assert model.given(config={"max_length": 4}).generate(["a"]) == ["안"]
    assert model.given(config={"max_length": 4}, stored={"max_length": 7}).generate(["a"]) == ["안녕"]


def test_samples_differ_between_repeats_but_ignore_batch_mates(model):
    options = {"temperature": 5, "max_new_tokens": 20}
    first, other, second = model.generate(["a", "b", "a"], seed=0, **options)
    assert len({first, other, second}) == 3
    assert model.generate(["c", "b", "a", "a"], seed=0, batch_size=1, **options)[1:] == [other, first, second]
    assert "".join(model.stream("b", seed=0, **options)) == other
    assert model.generate(["a"], **options) != model.generate(["a"], **options)


def test_a_missing_control_code_gets_a_note(model, capsys):
    model.given(Bytes(controls=("Books", "Links"), control_words=("Books", "Links"))).generate(
        ["Books Once", "Bookshops", ""]
    )
    assert "2 of 3 prompts began with none. Pass --control with one of Books, Links." in capsys.readouterr().err
    model.generate(["a"], control="Books")
    assert model.prompts[-1].ids.tolist() == [CONTROL, 97]
    assert not capsys.readouterr().err


def test_a_target_language_is_needed_and_is_forced_first(model):
    translator = Bytes(needs_target_language=True, languages=("en", "ko"))
    with pytest.raises(OptionError, match="--target-language with one of en, ko"):
        model.given(translator, seq2seq=True).generate(["a"])
    model.given(translator, {"forced_bos_token_id": START}, seq2seq=True)
    for options, first in [({}, START), ({"target_language": "ko"}, KOREAN)]:
        model.generate(["a"], max_new_tokens=2, **options)
        assert model.decoder.sequences[0][1] == [START, first]
