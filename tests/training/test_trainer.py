import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd.graph import saved_tensors_hooks

from polyseme.checkpoint.description import Description
from polyseme.kernels.cpu.fused import FusedKernels
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.kernels.noise import Noise
from polyseme.layers.run import Run
from polyseme.networks.starting import new_network
from polyseme.objectives.sequences import SequenceObjective, one_class
from polyseme.reports.terminal import duration
from polyseme.training.fitting import Check, Fitting
from polyseme.training.optimizers import OPTIMIZERS
from polyseme.training.pacing import step_seconds
from polyseme.training.schedule import Schedule
from polyseme.training.snapshots import Snapshots
from polyseme.training.trainer import Trainer
from polyseme.training.vocabulary import Narrowing
from tests.support import reviews, tiny_model

SCHEDULE = Schedule(steps=10, batch_size=5, lr=1e-3, seed=3)


def objective_on(encoder, rows=12):
    """Texts from a few tokens to several windows long."""
    start = Description.read(encoder)
    texts = [(row["text"] * (1 + 20 * (index % 5 == 0)),) for index, row in enumerate(reviews(rows))]
    network = new_network(start, start.for_task("classify", "sequence", ["a", "b"]), seed=0)
    return SequenceObjective(network, start.tokenizer.encode(texts), np.arange(rows) % 2, one_class)


def trained(objective, schedule=SCHEDULE, kernels=None, **settings):
    trainer = Trainer(objective, schedule, kernels or CpuKernels(), **settings)
    return torch.tensor([trainer.advance() for _ in range(schedule.steps)])


def assert_same_weights(ours, expected):
    """A key's bias gets only rounding noise for a gradient, which Adam magnifies; it changes no output."""
    for name, weight in expected.items():
        if not name.endswith("key.bias"):
            torch.testing.assert_close(ours[name], weight, rtol=0, atol=2e-5)


def test_steps_equal_torchs_adamw_with_clipping(encoder):
    ours, theirs, schedule = objective_on(encoder), objective_on(encoder), replace(SCHEDULE, lr=4e-3)
    trained(ours, schedule)
    groups = [
        {"params": [weight], "name": name, "weight_decay": 0.01 * (name.endswith(".weight") and weight.ndim == 2)}
        for name, weight in theirs.named_parameters()
    ]
    optimizer, norms = torch.optim.AdamW(groups), []
    for step in range(schedule.steps):
        for group in optimizer.param_groups:
            group["lr"] = schedule.rate(step) * theirs.rate_factor(group["name"])
        [batch] = theirs.batches(schedule.examples(step, theirs.examples), 10**6)
        (theirs(batch, Run(noise=Noise(schedule.seed, step)))["task"] / schedule.batch_size).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0))
        optimizer.step()
        optimizer.zero_grad()
    assert min(norms) < 1 < max(norms)
    assert_same_weights(ours.state_dict(), theirs.state_dict())


def test_a_step_in_many_batches_equals_a_step_in_one(encoder):
    whole, pieces = objective_on(encoder), objective_on(encoder)
    torch.testing.assert_close(trained(pieces, scale={"batch_tokens": 10}), trained(whole))
    assert_same_weights(pieces.state_dict(), whole.state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", ["bert", "albert", "deberta-v2", "modernbert"])
def test_recomputing_keeps_less_and_changes_nothing(tmp_path, family, dtype):
    tiny_model(tmp_path, family)
    outcomes, kept = [], {}
    for recompute in (False, True):
        objective, sizes = objective_on(tmp_path), kept.setdefault(recompute, [])
        with (
            Trainer(objective, SCHEDULE, CpuKernels(dtype), scale={"recompute": recompute}) as trainer,
            saved_tensors_hooks(lambda x, sizes=sizes: sizes.append(x.numel()) or x, lambda x: x),
        ):
            outcomes.append(([trainer.advance(), trainer.advance()], trainer.state()))
        assert not any("forward" in vars(module) for module in objective.modules())
    torch.testing.assert_close(*outcomes, rtol=0, atol=0)
    assert sum(kept[True]) < sum(kept[False]) / 2


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_timed_steps_leave_no_trace(encoder, optimizer):
    schedule = replace(SCHEDULE, steps=3, optimizer=optimizer)
    fresh, timed = (Trainer(objective_on(encoder), schedule, CpuKernels(torch.bfloat16)) for _ in range(2))
    assert step_seconds(timed, at_most=60, most_steps=2) > 0
    assert (timed.step, timed.schedule) == (0, schedule)
    torch.testing.assert_close(timed.state(), fresh.state(), rtol=0, atol=0)
    for _ in range(schedule.steps):
        fresh.kernels.forget()  # the other keeps its bf16 copies up to date instead
        assert timed.advance() == fresh.advance()


def test_an_endless_objective_gets_the_draws(encoder):
    trainer = Trainer(objective := objective_on(encoder), SCHEDULE, CpuKernels())
    objective.endless = True
    assert trainer.examples(7).tolist() == [35, 36, 37, 38, 39]


def test_muon_takes_the_matrices_of_blocks_alone(encoder):
    objective = objective_on(encoder)
    hidden = [name for name, weight in objective.named_parameters() if objective.is_hidden_matrix(name, weight)]
    assert {name.split(".")[-2] for name in hidden} == {"query", "key", "value", "output", "up", "down"}
    assert len(hidden) == 12


@pytest.mark.parametrize("budget", [10, 10**4])
def test_bf16_follows_fp32_and_keeps_fp32_weights(encoder, budget):
    exact, rough, kernels = objective_on(encoder), objective_on(encoder), FusedKernels(torch.bfloat16)
    kernels.training_tokens = budget
    torch.testing.assert_close(trained(rough, kernels=kernels), trained(exact), rtol=0, atol=5e-3)
    assert {(weight.dtype, weight.grad_dtype) for weight in rough.parameters()} == {(torch.float32, torch.float32)}


def test_training_only_the_rows_in_use_changes_nothing(encoder):
    whole, part = objective_on(encoder), objective_on(encoder)
    trained(whole)
    with Narrowing(part.network, part.token_ids()):
        assert len(part.network.backbone.tokens) < len(whole.network.backbone.tokens) / 2
        trained(part)
    assert_same_weights(part.state_dict(), whole.state_dict())


def fitting_for(encoder, path, merits, kernels=None, optimizer="adamw"):
    """Checks come after steps 6, 8 and 10."""
    trainer = Trainer(objective_on(encoder), replace(SCHEDULE, checks=3, optimizer=optimizer), kernels or CpuKernels())
    return Fitting(trainer, lambda: Check(merits(trainer.step), {}), Snapshots(path), Snapshots(path).notes() or {})


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("stop", "best", "optimizer"), [(8, 6, "adamw"), *((4, 10, each) for each in OPTIMIZERS)])
def test_ctrl_c_and_resuming_equal_an_unbroken_run(encoder, tmp_path, stop, best, optimizer, dtype):
    """An epoch is 2.4 steps."""

    def fitting(name):
        return fitting_for(encoder, tmp_path / name, lambda step: -abs(step - best), CpuKernels(dtype), optimizer)

    unbroken, first = fitting("a"), fitting("b")
    assert unbroken.run().best_step == best
    advance = first.trainer.advance

    def interrupted_midway():
        if first.trainer.step == stop - 1:
            signal.raise_signal(signal.SIGINT)
        return advance()

    first.trainer.advance = interrupted_midway
    with pytest.raises(KeyboardInterrupt):
        first.run()
    second = fitting("b")
    assert second.trainer.step == stop
    assert second.run() == unbroken.course
    torch.testing.assert_close(second.trainer.state(), unbroken.trainer.state(), rtol=0, atol=0)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_best_state(encoder, tmp_path):
    kept = {}

    def merit(step):
        if step == 6:
            kept.update({name: weight.clone() for name, weight in fitting.trainer.weights.items()})
        if step == 8:
            fitting.trainer.objective.weights[:] = np.inf
        return -abs(step - 6)

    fitting = fitting_for(encoder, tmp_path / "run", merit)
    course = fitting.run()
    assert (course.diverged, course.step, course.best_step) == (True, 8, 6)
    torch.testing.assert_close(fitting.trainer.weights, kept, rtol=0, atol=0)


def test_a_paced_run_records_tokens_and_time_with_each_check(encoder, tmp_path):
    trainer, watched = Trainer(objective_on(encoder), replace(SCHEDULE, steps=12, checks=2), CpuKernels()), []
    fitting = Fitting(
        trainer, lambda: Check(0, {"loss": 4.21}), Snapshots(tmp_path / "run"), {},
        watch=lambda course: watched.append(course.step), paced=True,
    )  # fmt: skip
    first, last = fitting.run().checks
    assert watched == [8, 12]
    assert last["tokens"] == 5 * trainer.objective.texts.lengths.sum()  # five epochs
    assert 0 < first["seconds"] < last["seconds"]
    assert "held-out loss 4.210" in fitting._status() and "tokens/s" in fitting._status()


def test_long_durations():
    assert [*map(duration, [59, 61, 3725, 90_000, 200_000])] == [
        *("59 s", "1 min 01 s", "1 h 02 min", "1 day 1 h", "2 days 7 h")
    ]


@pytest.mark.parametrize(
    ("decay", "tail"),
    [
        ("linear", [3 / 4, 1 / 2, 1 / 4]),
        ("cosine", [0.8536, 0.5, 0.1464]),
        ("inverse-sqrt", [(5 / 6) ** 0.5, (5 / 7) ** 0.5, (5 / 8) ** 0.5]),
        ("constant", [1, 1, 1]),
    ],
)
def test_the_rate_rises_holds_and_decays(decay, tail):
    schedule = Schedule(8, 1, lr=1.0, seed=0, warm_up=0.25, hold=0.375, decay=decay)
    assert [*map(schedule.rate, range(8))] == pytest.approx([0.5, 1, 1, 1, 1, *tail], abs=1e-4)


@settings(derandomize=True, deadline=None)
@given(count=st.integers(1, 40), batch_size=st.integers(1, 40), steps=st.integers(1, 300), checks=st.integers(1, 5))
def test_any_schedule(count, batch_size, steps, checks):
    schedule = Schedule(steps, batch_size, lr=1.0, seed=1, checks=checks)
    epochs = np.concatenate([schedule.examples(step, count) for step in range(count)]).reshape(batch_size, count)
    assert (np.sort(epochs) == np.arange(count)).all()
    rates = [schedule.rate(step) for step in range(steps)]
    assert min(rates) > 0 and max(rates) == 1
    checked = [done for done in range(1, steps + 1) if schedule.is_check(done)]
    assert checked[-1] == steps and len(checked) == min(checks, steps)
