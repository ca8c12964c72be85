import json
import math
import pickle

import numpy as np
import pytest
import torch

import polyseme
from polyseme.generation.decoder import ROWS_AT_ONCE
from polyseme.results import Logprob
from tests.tasks.language_models import twins

LONG = "A cat sat on the mat; the dog ran in the park! We think that the other one was fine. 영화 정말 좋다 " * 4
LONG = LONG.strip()
TEXTS = ["the film was good", "한국어 공부는 좋다", "it is"]


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    return twins(tmp_path_factory.mktemp("causal"), "gpt2")


def assert_scores(ours, expected):
    """`expected` holds a sum and a count for each text."""
    assert ours == pytest.approx([total for total, _ in expected], rel=1e-4)
    assert [each.tokens for each in ours] == [count for _, count in expected]


@torch.no_grad()
def loss(reference, ids, labels, shifts=True, **inputs):
    count = sum(label != -100 for label in labels[shifts:])
    return -reference(torch.tensor([ids]), labels=torch.tensor([labels]), **inputs).loss.item() * count, count


def summed(parts):
    return tuple(map(sum, zip(*parts, strict=True)))


def strided(reference, ids, stride, opening=()):
    """Windows that fill the context of 64, each with the labels of the tokens that are new in it."""
    parts, reached, room = [], 0, 64 - len(opening)
    for begin in range(0, len(ids), stride):
        window = ids[begin : begin + room]
        if reached < len(ids):
            labels = [-100] * (len(opening) + reached - begin) + window[reached - begin :]
            parts.append(loss(reference, [*opening, *window], labels))
        reached = begin + room
    return summed(parts)


@pytest.mark.parametrize("family", ["gpt2", "openai-gpt", "ctrl", "gptj"])
def test_a_causal_model_sums_its_loss(tmp_path, family):
    model, reference, tokenizer = twins(tmp_path, family)
    start = [tokenizer.bos_token_id] if tokenizer.bos_token else []
    sequences = [start + tokenizer(text).input_ids for text in [*TEXTS, LONG]]
    assert len(sequences[-1]) > 96
    assert_scores(model.logprob([*TEXTS, LONG]), [strided(reference, ids, 32) for ids in sequences])
    assert_scores(model.logprob([LONG], stride=7), [strided(reference, sequences[-1], 7)])
    assert model.logprob([LONG], stride=64)[0].tokens == len(sequences[-1]) - 1


def test_a_control_code_opens_every_window(tmp_path):
    model, reference, tokenizer = twins(tmp_path, "ctrl")
    code = tokenizer.convert_tokens_to_ids(["Books"])
    expected = [strided(reference, tokenizer(text).input_ids, 32, code) for text in (TEXTS[0], LONG)]
    assert_scores(model.logprob([TEXTS[0], LONG], control="Books"), expected)


def test_the_widest_stride_still_gives_each_token_the_one_before(causal):
    ids = [causal.tokenizer.bos_token_id, *causal.tokenizer(LONG).input_ids]
    scores = [causal.reference(torch.tensor([ids[:63]])).logits[0]]
    scores += [causal.reference(torch.tensor([ids[at : at + 64]])).logits[0] for at in range(63, len(ids), 64)]
    expected = torch.cat(scores).log_softmax(1)[range(len(ids) - 1), ids[1:]].sum().item()
    assert causal.model.logprob([LONG], stride=64) == pytest.approx([expected], rel=1e-4)
    with pytest.raises(polyseme.Error, match="--stride must be at most 64"):
        causal.model.logprob(["it"], stride=65)


@pytest.mark.parametrize("first", ["the film", LONG])
def test_a_pair_scores_the_second_after_the_first(causal, first):
    both, alone = causal.model.logprob([f"{first} was good", first])
    for data in ([(first, " was good")], [(f"{first} ", "was good")], [{"text_a": first, "text_b": "was good"}]):
        [after] = causal.model.logprob(data)
        assert (after, after.tokens) == (pytest.approx(both - alone, rel=1e-4), both.tokens - alone.tokens)


def test_each_side_of_a_pair_has_its_language(tmp_path):
    model, reference, tokenizer = twins(tmp_path, "xlm", causal=True)
    first, second = tokenizer("the film").input_ids[:-1], tokenizer("was good").input_ids[1:-1]
    languages = torch.tensor([[2] * len(first) + [0] * len(second)])
    scores = reference(torch.tensor([first + second]), langs=languages).logits[0].log_softmax(1)
    expected = scores[range(len(first) - 1, languages.shape[1] - 1), second].sum().item(), len(second)
    assert_scores(model.logprob([("the film", "was good")], source_language="ro", target_language="en"), [expected])


@pytest.mark.parametrize(("family", "language"), [("bert", {}), ("roberta", {}), ("xlm", {"source_language": "ro"})])
def test_a_masked_model_masks_each_token_in_turn(tmp_path, family, language):
    model, reference, tokenizer = twins(tmp_path, family)
    texts, expected = [*TEXTS, LONG[:220]], []
    for text in texts:
        opening, *ids, closing = tokenizer(text).input_ids
        parts = []
        for place, token in enumerate(ids):
            start = max(0, min(place - 31, len(ids) - 62))
            window = [opening, *ids[start : start + 62], closing]
            window[place - start + 1] = tokenizer.mask_token_id
            labels = [token if each == tokenizer.mask_token_id else -100 for each in window]
            inputs = {"langs": torch.full((1, len(window)), 2)} if language else {}
            parts.append(loss(reference, window, labels, shifts=False, **inputs))
        expected.append(summed(parts))
    assert expected[-1][1] > 70
    assert_scores(model.logprob(texts, **language), expected)


def test_a_mask_in_the_text_is_text(tmp_path):
    assert twins(tmp_path, "bert").model.logprob(["[MASK]"])[0].tokens == 6


@pytest.mark.parametrize("family", ["t5", "bart", "marian", "m2m_100"])
def test_an_encoder_decoder_scores_the_target(tmp_path, family):
    model, reference, tokenizer = twins(tmp_path, family)
    pairs, expected, options = [*zip(TEXTS, TEXTS[::-1], strict=True), ("it", "")], [], {}
    if family == "m2m_100":
        tokenizer.src_lang, tokenizer.tgt_lang = "fr", "ko"
        options = {"source_language": "fr", "target_language": "ko"}
    for source, target in pairs:
        labels = tokenizer(text_target=target).input_ids
        read = {"decoder_input_ids": torch.tensor([[reference.config.decoder_start_token_id, *labels[:-1]]])}
        labels[: bool(options)] = [-100] * bool(options)
        expected.append(loss(reference, tokenizer(source).input_ids, labels, shifts=False, **read))
    assert_scores(model.logprob(pairs, **options), expected)


def test_a_long_target_slides_and_a_long_source_is_refused(tmp_path):
    model, reference, tokenizer = twins(tmp_path, "bart")
    source, target, parts = tokenizer("it").input_ids, tokenizer(LONG).input_ids, []
    for begin in range(0, len(target) - 31, 32):
        window, given = target[begin : begin + 63], 31 if begin else 0
        read = torch.tensor([[reference.config.decoder_start_token_id, *window[:-1]]])
        parts.append(loss(reference, source, [-100] * given + window[given:], shifts=False, decoder_input_ids=read))
    assert summed(parts)[1] == len(target)
    assert_scores(model.logprob([("it", LONG)]), [summed(parts)])
    with pytest.raises(polyseme.Error, match=f"source in input 2 has {len(target)} tokens, .* at most 64"):
        model.logprob([("it", "it"), (LONG, "it")])
    with pytest.raises(polyseme.Error, match="needs pairs"):
        model.logprob(["it"])


def test_a_result_ignores_its_batch_mates_and_logits_come_in_chunks(causal, monkeypatch):
    alone = [causal.model.logprob([text])[0] for text in ("it is", LONG)]
    sizes, logits = [], causal.model.kernels.logits
    monkeypatch.setattr(causal.model.kernels, "logits", lambda x, *rest: sizes.append(len(x)) or logits(x, *rest))
    together = causal.model.logprob(["", *["it is", LONG] * 20, ""])
    assert together == pytest.approx([0, *alone * 20, 0], rel=1e-5)
    assert max(sizes) == ROWS_AT_ONCE and sum(sizes) == sum(each.tokens for each in together)


def test_a_whole_file_is_one_document(causal, tmp_path):
    document = "text\n  the film, it is\n\n\tgood, 좋다"
    (path := tmp_path / "story.txt").write_text(document + "\n", "cp949")
    [whole], [typed] = causal.model.logprob(path, whole=True, encoding="cp949"), causal.model.logprob([document])
    assert (whole, whole.input) == (typed, (document,))
    assert causal.model.logprob(document.split("\n"), whole=True) == [typed]


def test_a_result_is_a_float(causal):
    result, empty = causal.model.logprob(["the film", ""])
    assert result.perplexity == pytest.approx(math.exp(-result / result.tokens)) and result.input == ("the film",)
    assert (empty, empty.tokens, empty.perplexity) == (0, 0, None)
    assert np.array([result]).dtype == np.float64 and json.loads(json.dumps(result)) == result
    copy = pickle.loads(pickle.dumps(result))
    assert (copy, vars(copy)) == (result, vars(result))
    assert math.isfinite(Logprob(-1e6, 1).perplexity)


def test_models_that_give_no_score(encoder, tmp_path):
    with pytest.raises(polyseme.Error, match="cannot score text: it was saved without a language-model head"):
        polyseme.load(encoder).logprob(["good"])
    model = twins(tmp_path, "gpt2").model
    model.module.backbone.tokens.data[:] = torch.nan
    with pytest.raises(polyseme.Error, match="not finite"):
        model.logprob(["it"])
