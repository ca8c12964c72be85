"""One row of the table, in Python or through the command line."""

import statistics
import tempfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from benchmarks import checkpoints, commands, limit, machine, ours, store
from benchmarks.fidelity import judge
from benchmarks.peers import transformers, tuning
from benchmarks.race import kept_process, race
from benchmarks.standings import LIMIT, OURS, Contender
from polyseme.checkpoint.description import Description

PEER_ROWS = 4000  # past this many, there is one round, and the peer's time is extrapolated
_PAUSE = 0.05  # only torch's threads spin here, and not for long


@dataclass
class Line:
    seconds: float
    peer_seconds: float
    share_of_limit: float | None = None
    int8_seconds: float | None = None
    int8_fidelity: str = ""
    peer_fidelity: str = ""


def reference(job):
    """Polyseme's own fp32, since transformers makes spans and answers by other rules."""
    lane = kept_process(Contender(OURS, "fp32"))
    return store.remembered("our-fp32", job.key, lambda: lane.submit(ours.output, job, "fp32").result())


def in_python(job, rounds):
    default, *_ = precisions = machine.precisions()
    own, int8, peer = Contender(OURS, default), Contender(OURS, "int8"), Contender("transformers", default)
    most, sample = Contender(LIMIT, default), _sample(job)
    set_ups = {own: partial(ours.entry, job, default), peer: partial(transformers.entry, sample, default)}
    if sample is job and "int8" in precisions:
        set_ups[int8] = partial(ours.entry, job, "int8")
    if job.verb not in ("generate", "zero-shot") and not Description.read(job.model).spec.backbone.decoder:
        set_ups[most] = partial(limit.entry, job, default)
    outcomes = race(set_ups, rounds if sample is job else 1, reuse=True, pause=_PAUSE)
    line = Line(outcomes[own].seconds, job.tokens / outcomes[peer].tokens_per_second)
    if most in outcomes:
        line.share_of_limit = outcomes[own].tokens_per_second / outcomes[most].tokens_per_second
    if sample is job:
        line.peer_fidelity = judge(job.verb, expected := reference(job), outcomes[peer].output).text
    if int8 in outcomes:
        line.int8_seconds = outcomes[int8].seconds
        if not checkpoints.is_random(job.model):
            line.int8_fidelity = str(judge(job.verb, expected, outcomes[int8].output))
    return line


def as_command(job, rounds):
    default, sample = machine.precisions()[0], _sample(job)
    with tempfile.TemporaryDirectory() as name:
        whole, part = _file(Path(name) / "whole.csv", job), _file(Path(name) / "part.csv", sample)
        out = Path(name) / ("out.npy" if job.verb == "embed" else "out.csv")
        flags = [] if job.verb == "evaluate" else ["--out", out]
        if job.verb == "generate":
            flags += ["--min-new-tokens", job.new_tokens, "--max-new-tokens", job.new_tokens]
        size = kept_process(Contender("transformers", default)).submit(_best_size, sample, default).result()

        def both():
            own = commands.polyseme(job.verb, job.model, whole, *flags).seconds
            peer = commands.python("-m", "benchmarks.width.script", job.verb, job.model, part, out, default, size)
            out.unlink(missing_ok=True)
            return own, peer.seconds + float(peer.printed) * (job.tokens / sample.tokens - 1)

        times = [both() for _ in range(rounds if sample is job else 1)]
    return Line(*map(statistics.median, zip(*times, strict=True)))


def _sample(job):
    count = len(job.texts)
    return job.part(range(0, count, count // PEER_ROWS)) if count > PEER_ROWS else job


def _file(path, job):
    rows = [{"text": text} | ({"label": job.labels[text]} if job.labels else {}) for text in job.texts]
    return commands.write_csv(path, rows)


def _best_size(job, precision):
    return tuning.best("transformers", job, {precision: cache(partial(transformers.caller, job, precision))})[1]
