from dataclasses import replace

import numpy as np
import pytest

from polyseme.errors import ModelError
from tests.generation.standin import ROOMY, StandIn, generation, logits_of, outputs, reference, request


def flat(prompt, ids):
    return np.zeros(12)


def test_a_waiting_request_takes_the_place_of_one_that_ends():
    decoder = StandIn(flat)
    outputs(decoder, [request([1], max_new_tokens=most) for most in (4, 1, 2, 1)], replace(ROOMY, sequences=2))
    assert [(going_on, len(joining)) for going_on, joining in decoder.steps] == [(0, 2), (1, 1), (2, 0), (1, 1)]


@pytest.mark.parametrize(
    ("limit", "joining"),
    [
        ({"sequences": 5}, [2, 0, 1, 0]),
        ({"tokens": 2 * (3 + 2 * 2)}, [2, 0, 1, 0]),
        ({"intake": 6}, [2, 1, 0]),
        ({"sequences": 1}, [1, 0] * 3),
        ({"tokens": 1, "intake": 1}, [1, 0] * 3),
    ],
)
def test_requests_start_within_the_budget_or_alone(limit, joining):
    decoder = StandIn(flat)
    outputs(decoder, [request([1, 2, 3], beams=2, max_new_tokens=2) for _ in range(3)], replace(ROOMY, **limit))
    assert [len(prompts) for _, prompts in decoder.steps] == joining


def test_requests_are_taken_only_as_room_appears():
    requests = iter([request([1], max_new_tokens=1) for _ in range(100)])
    next(generation(flat, replace(ROOMY, sequences=4)).run(requests))
    assert len(list(requests)) == 96


def test_adding_and_dropping_between_steps_leaves_the_others_as_they_were():
    logits = logits_of(reference("gpt2"))
    requests = [request([3 + beams, 1], beams=beams, max_new_tokens=8, no_repeat_ngram=2) for beams in (3, 2, 1, 4)]
    batch, texts = generation(logits), [""] * 4
    first, _ = batch.add(requests[0]), batch.add(requests[1])
    updates = batch.step() + batch.step()
    batch.drop(first)
    batch.add(requests[2])
    batch.drop(batch.add(requests[3]))
    while batch:
        updates += batch.step()
    for ticket, text, *_ in updates:
        texts[ticket] += text
    assert texts[1:] == [*outputs(logits, requests[1:2]), *outputs(logits, requests[2:3]), ""]
    assert [update.ticket for update in updates if update.ending] == [1, 2]
    assert batch.step() == []


def test_a_sample_follows_from_its_seed_prompt_and_repeat():
    def sampled(ids, seed, repeat=0):
        return request(ids, repeat=repeat, temperature=1, seed=seed, max_new_tokens=20)

    mates = [sampled([1], 6), sampled([2], 5), sampled([1], 5, repeat=1), sampled([1], None), sampled([1], None)]
    texts = outputs(flat, [*mates, sampled([1], 5)])
    assert len(set(texts)) == len(texts)
    assert outputs(flat, [sampled([1], 5)]) == texts[-1:]


@pytest.mark.parametrize("logits", [[0, np.nan, 1], [0, np.inf, 1], [-np.inf] * 3])
def test_logits_that_are_not_finite_end_only_their_own_request(logits):
    batch = generation(lambda prompt, ids: logits if ids == [1, 2] else [0, 0, 1])
    batch.add(request([0], vocabulary=3))
    batch.add(request([1], vocabulary=3))
    batch.step()
    assert [update.ending for update in batch.step()] == [None, "fault"]
    assert len(batch) == 1
    with pytest.raises(ModelError, match="tiny gives numbers that are not finite"):
        list(batch.run([request([1], vocabulary=3)]))
