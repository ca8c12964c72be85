"""Layers that leave the run from the bottom up."""

import pytest
import torch

import polyseme
from polyseme.tasks.classify import Classify
from polyseme.training.fitting import Check
from polyseme.training.trainer import Trainer
from polyseme.workflows import schedules
from tests.support import reviews, tiny_model

BLOCKS = "network.backbone.stack.blocks"
WATCHED = ["network.backbone.stack.embedding.positions", *(f"{BLOCKS}.{at}.feed_forward.down.weight" for at in (0, 1))]


@pytest.fixture
def history(monkeypatch):
    """The weights before the first step and after each."""
    states, advance = [], Trainer.advance

    def watched(trainer):
        def note():
            states.append({name: weight.detach().clone() for name, weight in trainer.weights.items()})

        if not states:
            note()
        loss = advance(trainer)
        note()
        return loss

    monkeypatch.setattr(Trainer, "advance", watched)
    monkeypatch.setattr(schedules, "LEAST_STEPS", 15)
    return states


def sixteen_steps(model, out, **options):
    options = {"valid": reviews(20, seed=1), "batch_size": 4, "epochs": 1, "lr": 1e-3} | options
    return polyseme.finetune(reviews(64), model=model, out=out, **options)


def moves(history, name):
    return torch.stack([state[name] for state in history[:17]]).diff(dim=0).abs().flatten(1).amax(1)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, [4, 10, 16]),
        ({"freeze": 1}, [0, 8, 16]),
        ({"freeze": 0}, [16] * 3),
        ({"recipe": "bert"}, [16] * 3),
        ({"from_scratch": True}, [16] * 3),
    ],
)
def test_each_layer_is_trained_for_its_share_of_the_run(encoder, tmp_path, history, options, steps):
    model = sixteen_steps(encoder, tmp_path / "out", **options)
    for name, count in zip(WATCHED, steps, strict=True):
        assert (moves(history, name) > 0).tolist() == [step < count for step in range(16)]
    assert all(weight.requires_grad for weight in model.module.parameters())


def test_a_layers_rate_falls_to_nothing_as_it_leaves(encoder, tmp_path, history):
    sixteen_steps(encoder, tmp_path / "out")
    lower, upper = (moves(history, name).tolist() for name in WATCHED[1:])
    assert lower[0] == pytest.approx(upper[0], rel=0.05)
    assert lower[9] < upper[9] / 2


def test_a_short_run_is_trained_whole(encoder, tmp_path, history, monkeypatch):
    monkeypatch.setattr(schedules, "LEAST_STEPS", 16)
    sixteen_steps(encoder, tmp_path / "out")
    assert moves(history, WATCHED[0]).all()


def test_a_decoder_is_trained_whole(tmp_path, history):
    tiny_model(tmp_path / "start", "gpt2", noise=0.02)
    sixteen_steps(tmp_path / "start", tmp_path / "out")
    assert moves(history, WATCHED[0])[1:].all()  # its head starts from zero


def test_an_earlier_best_state_comes_back_whole(encoder, tmp_path, history, monkeypatch):
    merits = iter([1.0, 0.0])
    monkeypatch.setattr(Classify, "check", lambda *_: Check(merit := next(merits), {"accuracy": merit, "mcc": 1.0}))
    model = sixteen_steps(encoder, tmp_path / "out")
    assert model.report.best_step == 11
    for name, weight in model.module.backbone.stack.named_parameters(prefix="network.backbone.stack"):
        assert torch.equal(weight, history[11][name])
