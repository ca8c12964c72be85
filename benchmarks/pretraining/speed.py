"""Tokens per second at equal settings, and the time to an equal held-out loss."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import polyseme
from benchmarks.data import shared
from benchmarks.pretraining import peer
from benchmarks.race import Entry, apart, race, timed

FAMILIES = {"clm": "gpt2", "mlm": "bert"}
BATCH, ROUND = 16, 25  # sequences; steps
RATES = 5e-4, 1.5e-3, 4.5e-3
SHARES = 1 / 2, 1 / 3, 1 / 4, 1 / 6, 1 / 8  # of the peer's time


def corpus():
    *training, held_out = sorted(shared("enwiki").iterdir())
    return training, held_out


def options_of(objective, shape):
    return {"family": FAMILIES[objective], "objective": objective, "context": peer.CONTEXT, "dropout": 0.0, **shape}


def throughput(objective, shape, device):
    with tempfile.TemporaryDirectory() as name:
        like, options = Path(name) / "like", options_of(objective, shape)
        polyseme.pretrain(*corpus()[0], out=like, steps=1, **options)
        contenders = {
            "polyseme": partial(_our_steps, like, device),
            "transformers": partial(_their_steps, like, objective, device),
        }
        ours, theirs = (each.tokens_per_second for each in race(contenders, rounds=5).values())
    print(f"{objective} {shape}: {ours:,.0f} tokens/s against {theirs:,.0f}: {ours / theirs:.2f}x", flush=True)


def time_to_loss(objective, shape, seconds):
    """The peer's best loss in that time is the mark. Ours are whole calls, each with its own schedule."""
    with tempfile.TemporaryDirectory() as name:
        like, options = Path(name) / "like", options_of(objective, shape)
        polyseme.pretrain(*corpus()[0], out=like, steps=1, **options)
        losses = {lr: apart(_their_run, like, objective, lr, seconds) for lr in RATES}
        print(f"{objective} {shape}: transformers in {seconds} s, by rate: {losses}", flush=True)
        for share in SHARES:
            taken, loss = apart(_our_run, like, Path(name) / f"{share:.2f}", options, seconds * share)
            print(f"  polyseme: {loss:.3f} in {taken:.1f} s, {seconds / taken:.2f}x sooner", flush=True)
            if loss > min(losses.values()):
                print("  That last one falls short of the mark.")
                break


def _our_steps(like, device):
    from polyseme.data.corpora import read_corpus
    from polyseme.kernels.hardware import choose_kernels
    from polyseme.pretraining import assembly
    from polyseme.pretraining.curriculum import Curriculum, streams_of
    from polyseme.training.schedule import Schedule
    from polyseme.training.trainer import Trainer
    from polyseme.workflows.pretrain.design import Design
    from polyseme.workflows.pretrain.drafting import drafted

    design, sources = Design.of({"model": like}), read_corpus(corpus()[0], {})
    objective = assembly.build(blueprint := drafted(design, sources, like))
    streams = streams_of(design.uses(sources), design.aim, blueprint.learner.target, design.context)
    objective.curriculum = Curriculum(streams, 1.0, seed=0)
    assembly.fill(objective, blueprint, 0, objective.curriculum.unigram)
    trainer = Trainer(objective, Schedule(1000, BATCH, 1e-3, 0), choose_kernels(training=True, device=device))

    def run():
        return np.mean([trainer.advance() for _ in range(ROUND)])

    run()
    return Entry(run, round(ROUND * BATCH * objective.curriculum.mean_size))


def _their_steps(like, objective, device):
    _, step = peer.start(like, objective, corpus()[0], BATCH, 1e-3, device)
    step()
    return Entry(lambda: float(sum(step() for _ in range(ROUND))) / ROUND, ROUND * BATCH * peer.CONTEXT)


def _their_run(like, objective, lr, seconds):
    began = time.perf_counter()
    model, step = peer.start(like, objective, corpus()[0], BATCH, lr)
    while (done := (time.perf_counter() - began) / seconds) < 1:
        step(min(done / 0.1, (1 - done) / 0.9))
    return round(peer.held_out_loss(model, like, objective, corpus()[1]), 3)


def _our_run(like, out, options, seconds):
    pretrain = partial(polyseme.pretrain, *corpus()[0], out=out, tokenizer=like, minutes=seconds / 60, **options)
    taken, _ = timed(pretrain)
    model = peer.KINDS[options["objective"]].from_pretrained(out)
    return taken, peer.held_out_loss(model, like, options["objective"], corpus()[1])
