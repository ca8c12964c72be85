"""Two processes over gloo. They are slow to start, so one launch runs every case and the tests read what it left."""

import json
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import polyseme
from polyseme.checkpoint.description import Description
from polyseme.errors import DataError, OptionError
from polyseme.generation.decoder import Prompt
from polyseme.kernels.cpu.tuned import CpuKernels
from polyseme.layers.run import Run
from polyseme.networks.starting import new_network
from polyseme.objectives.next_token import Lesson, NextToken
from polyseme.training import snapshots
from polyseme.training.fitting import Check, Fitting
from polyseme.training.pacing import step_seconds
from polyseme.training.ranks import ALONE, joined
from polyseme.training.schedule import Schedule
from polyseme.training.snapshots import Snapshots, snapshots_for
from polyseme.training.trainer import Trainer
from tests.support import reviews, run_python, tiny_model

SCHEDULE = Schedule(steps=4, batch_size=5, lr=2e-3, seed=3, eps=1e-5)
SPLIT = {"batch_tokens": 25}
CASES = {  # family, changes to the schedule, scale
    "adamw": ("gpt2", {}, {}),
    "muon, accumulated": ("gpt2", {"optimizer": "muon"}, SPLIT),
    "a rank with no batch": ("gpt2", {"batch_size": 1}, SPLIT),
    "shared blocks, recomputed": ("albert", {"optimizer": "lamb"}, SPLIT | {"recompute": True}),
    "two stacks": ("t5", {"optimizer": "adafactor"}, {}),
    "a teacher": ("taught", {"optimizer": "adagrad"}, {"recompute": True}),
}
FINETUNING = {"epochs": 3, "lr": 2e-3, "precision": "fp32", "device": "cpu"}


class Taught(NextToken):
    """A frozen network, a table that two modules hold, a weight that few batches use, one that none do, a figure."""

    def __init__(self, network, lessons, teacher):
        super().__init__(network, lessons)
        self.teacher, self.tied = teacher.requires_grad_(False), network.backbone.tokens
        self.rare, self.unused = torch.nn.Linear(3, 1), torch.nn.Linear(3, 3)
        for weight in (*self.rare.parameters(), *self.unused.parameters()):
            torch.nn.init.ones_(weight)

    def forward(self, batch, run):
        with torch.no_grad():
            taught = self.teacher.states(batch, Run(run.kernels))
        loss = super().forward(batch, run)["token"] + (self.tied[:2] @ taught.float().T).square().sum()
        if 0 in batch.layout.identities:
            loss = loss + self.rare(torch.ones(3)).square().sum()
        return {"token": loss, "sequences": torch.tensor(len(batch.layout))}


def objective_of(folder, family):
    """Eleven texts of 2 to 40 tokens."""
    start = Description.read(folder / family.replace("taught", "gpt2"))
    network, chance = new_network(start, replace(start, head=None), seed=0), np.random.default_rng(0)
    texts = [chance.integers(5, 90, length) for length in [40, 2, 3, 30, 2, 9, 17, 4, 40, 5, 6]]
    lessons = [[Lesson(Prompt(ids[:1], ids[::2] if family == "t5" else None), ids[1:])] for ids in texts]
    if family == "taught":
        return Taught(network, lessons, new_network(start, replace(start, head=None), seed=0))
    return NextToken(network, lessons)


def held_out(trainer):
    return trainer.totals(trainer.objective.batches(np.arange(11), 60))  # three batches


def trained(folder, case, ranks=ALONE):
    family, changes, scale = CASES[case]
    objective = objective_of(folder, family)
    with Trainer(objective, replace(SCHEDULE, **changes), CpuKernels(), ranks, scale if ranks.count > 1 else {}) as it:
        before = held_out(it)
        losses = [(it.advance(), it.tokens) for _ in range(SCHEDULE.steps)]
        after = held_out(it)
    [batch] = objective.batches(np.arange(11), 1000)
    figures = {"losses": losses, "totals": [*before.values(), *after.values(), objective(batch, Run())["token"].item()]}
    weights = {name: weight.clone() for name, weight in objective.state_dict().items()}
    return weights | {name: torch.tensor(values, dtype=torch.float64) for name, values in figures.items()}


def fitting_of(folder, name, ranks, dtype=torch.float32, stop=None):
    """Resumed, if there is a snapshot. At `stop`, the last rank alone is told to end."""
    schedule = replace(SCHEDULE, steps=6, checks=3, optimizer="muon")
    trainer = Trainer(objective_of(folder, "gpt2"), schedule, CpuKernels(dtype), ranks, SPLIT)

    def check():
        if trainer.step == stop and ranks.index == ranks.count - 1:
            signal.raise_signal(signal.SIGTERM)
        return Check(-held_out(trainer)["token"], {"loss": 0.0})

    kept = Snapshots(folder / f"{name}.safetensors", ranks)
    return Fitting(trainer, check, kept, kept.notes() or {})


def resume_bit_for_bit(folder, ranks, dtype):
    name = f"{'sharded' if ranks.shard else 'whole'}-{dtype.itemsize}"
    (unbroken := fitting_of(folder, "never written", ranks, dtype)).snapshots.write = lambda *_: None
    unbroken.run()
    with pytest.raises(SystemExit):
        fitting_of(folder, name, ranks, dtype, stop=4).run()

    later, write = fitting_of(folder, name, ranks, dtype), snapshots.write_tensors
    later.course.step += 1

    def full_on_the_last_to_write(*arguments, **options):
        if ranks.index == ranks.shard:
            raise polyseme.errors.OutputError("The disk is full.")
        write(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshots, "write_tensors", full_on_the_last_to_write)
        assert later._snapshot() == np.inf  # on both ranks, and it leaves half a snapshot

    resumed = fitting_of(folder, name, ranks, dtype)
    resumed.snapshots.write = lambda *_: None
    assert resumed.trainer.step == 4
    assert resumed.run() == unbroken.course
    torch.testing.assert_close(resumed.trainer.state(), unbroken.trainer.state(), rtol=0, atol=0)


def time_steps(folder, ranks):
    objective = objective_of(folder, "gpt2")
    before = {name: weight.clone() for name, weight in objective.state_dict().items()}
    for _ in range(2):  # the same modules can be spread again
        with Trainer(objective, SCHEDULE, CpuKernels(), ranks) as trainer:
            assert len(set(ranks.gathered(step_seconds(trainer, at_most=60 * ranks.index)))) == 1
    torch.testing.assert_close(objective.state_dict(), before, rtol=0, atol=0)


def be_a_rank(index, folder):
    folder = Path(folder)
    os.environ.update(RANK=str(index), LOCAL_RANK=str(index), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    sys.stderr = (folder / f"{index}.said").open("w", buffering=1)
    options = {"device": "cpu", "threads": 1}

    for shard in (False, True):
        with joined(options | {"shard": shard}) as ranks:
            assert (ranks.index, ranks.count, ranks.agreed([index]), ranks.sum([index, 2])) == (index, 2, [0], [1, 4])
            for case in CASES:
                save_file(trained(folder, case, ranks), folder / f"{case}-{shard}-{index}")
            for dtype in (torch.float32, torch.bfloat16):
                resume_bit_for_bit(folder, ranks, dtype)
            time_steps(folder, ranks)
            if shard:
                (folder / f"resharded-{index}").write_text(json.dumps(ends(fitting_of(folder, "whole-4", ranks))))
            with pytest.raises(polyseme.Error, match="storage that every machine shares"):
                Snapshots(folder / ("whole-4.safetensors" if index else "elsewhere"), ranks).notes()

    with pytest.raises(DataError, match="Row 7"), joined(options) as ranks, snapshots_for(folder / "no", "", ranks):
        if index:
            raise DataError("Row 7 is empty.")
        ranks.wait()
    assert not torch.distributed.is_initialized()

    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=index, world_size=2)
    options |= FINETUNING | SPLIT | {"model": folder / "bert", "recompute": True}
    polyseme.finetune(reviews(60), out=folder / "tuned", **options)
    assert (folder / "tuned/model.safetensors").exists()
    time.sleep(0.3 * index)
    steps = polyseme.finetune(
        reviews(60), out=folder / "timed", **options | {"epochs": 50, "minutes": 0.01}
    ).report.steps
    (folder / f"steps-{index}").write_text(str(steps))
    torch.distributed.destroy_process_group()


def ends(fitting):
    fitting.snapshots.write = lambda *_: None
    return [fitting.trainer.step, fitting.run().best_merit]


def launch(folder):
    """As torchrun does, with a store that outlives the ranks."""
    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True)
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(store.port), TORCHELASTIC_USE_AGENT_STORE="True")
    torch.multiprocessing.spawn(be_a_rank, (folder,), nprocs=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    kinds = {"gpt2": "ForCausalLM", "albert": "ForMaskedLM", "t5": "ForSeq2SeqLM", "bert": ""}
    for family, kind in kinds.items():
        tiny_model(folder / family, family, f"AutoModel{kind}", noise=0.02, vocab_size=131)  # shards of unequal size
    code = "import sys; from tests.training.test_ranks import launch; launch(sys.argv[1])"
    run_python(code, folder, OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo")
    return folder


@pytest.mark.parametrize("shard", [False, True], ids=["ddp", "fsdp"])
@pytest.mark.parametrize("case", CASES)
def test_two_processes_equal_one(folder, case, shard):
    """Even with dropout, since a mask follows its sequence."""
    alone, (first, second) = trained(folder, case), (load_file(folder / f"{case}-{shard}-{index}") for index in "01")
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first.pop("losses"), alone.pop("losses"), rtol=0, atol=1e-4)
    torch.testing.assert_close(first.pop("totals"), alone.pop("totals"), rtol=1e-5, atol=0)
    torch.testing.assert_close(first, alone, rtol=0, atol=1e-4)


def test_a_whole_snapshot_resumes_alone_or_in_shards(folder):
    step, merit = ends(fitting_of(folder, "whole-4", ALONE))
    assert step == 4
    assert json.loads((folder / "resharded-1").read_text()) == [4, pytest.approx(merit, rel=1e-5)]


def test_a_sharded_snapshot_needs_as_many_processes(folder):
    with pytest.raises(OptionError, match="--shard and 2 processes"):
        fitting_of(folder, "sharded-4", ALONE)


def test_finetune_in_two_processes_equals_one_and_speaks_once(folder, tmp_path):
    alone = polyseme.finetune(reviews(60), out=tmp_path / "out", model=folder / "bert", **FINETUNING).report
    both = polyseme.load(folder / "tuned").report
    np.testing.assert_allclose(both.losses, alone.losses, atol=1e-4)
    assert (folder / "steps-0").read_text() == (folder / "steps-1").read_text()
    assert "Training in fp32" in (folder / "0.said").read_text() and not (folder / "1.said").read_text()
    assert not list(folder.glob(".*"))


def test_finetune_refuses_to_shard(tmp_path):
    with pytest.raises(OptionError, match="--shard"):
        polyseme.finetune(reviews(20), out=tmp_path / "out", shard=True)
