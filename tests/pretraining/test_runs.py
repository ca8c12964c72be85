"""Whole runs: continuing, resuming, refusing, and what they leave behind."""

import json
import shutil
import subprocess
import sys
import time

import pytest
import torch
import transformers
from safetensors.torch import load_file

import polyseme
from polyseme.cli import main
from polyseme.training.fitting import Fitting
from tests.pretraining.corpora import SMALL, stories, write_corpus
from tests.support import tiny_model

FLAGS = [part for name, value in SMALL.items() for part in (f"--{name.replace('_', '-')}", str(value))]


def weights_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.safetensors")}


def test_the_same_command_goes_on_after_kill_9_to_the_same_bits(corpus, tmp_path, capsys):
    corpus = shutil.copy(corpus, tmp_path)
    command = ["pretrain", corpus, "--family", "electra", "--steps", "100", *FLAGS]
    resumed = [*command, "--out", str(tmp_path / "resumed")]
    soon = "from polyseme import cli; from polyseme.training import fitting; fitting._FIRST_SNAPSHOT = 0.3; cli.main()"
    process = subprocess.Popen([sys.executable, "-c", soon, *resumed], stderr=subprocess.DEVNULL)
    while not any((tmp_path / ".resumed.unfinished").glob("[!.]*.safetensors")):
        assert process.poll() is None
        time.sleep(0.02)
    process.kill()
    process.wait()

    def refusal(*extra):
        with pytest.raises(SystemExit):
            main([*resumed, *extra])
        return capsys.readouterr().err

    assert "--mask-rate was not given and is now 0.2" in refusal("--mask-rate", "0.2")
    original = (tmp_path / "stories.txt").read_bytes()
    (tmp_path / "stories.txt").write_bytes(original + b"\nFirst cat.\n")
    assert "stories.txt has changed" in refusal()
    (tmp_path / "stories.txt").write_bytes(original)
    main(resumed)
    assert "Resuming at step" in capsys.readouterr().err
    main([*command, "--out", str(tmp_path / "unbroken")])
    assert len(weights_of(tmp_path / "unbroken")) == 2
    assert weights_of(tmp_path / "resumed") == weights_of(tmp_path / "unbroken")
    assert not (tmp_path / ".resumed.unfinished").exists()


def test_a_timed_run_is_the_run_of_as_many_steps(corpus, tmp_path):
    timed = polyseme.pretrain(corpus, out=tmp_path / "timed", family="gpt2", minutes=0.03, **SMALL)
    polyseme.pretrain(corpus, out=tmp_path / "counted", family="gpt2", steps=timed.report.steps, **SMALL)
    assert weights_of(tmp_path / "timed") == weights_of(tmp_path / "counted")


def test_overwrite_gives_up_an_unfinished_run_and_says_why(corpus, tmp_path, monkeypatch, capsys):
    def stopped(fitting, **_):
        fitting._snapshot()
        raise KeyboardInterrupt

    with monkeypatch.context() as meanwhile, pytest.raises(KeyboardInterrupt):
        meanwhile.setattr(Fitting, "run", stopped)
        polyseme.pretrain(corpus, out=tmp_path / "new", family="gpt2", steps=5, **SMALL)
    polyseme.pretrain(corpus, out=tmp_path / "new", family="gpt2", steps=6, overwrite=True, **SMALL)
    assert "Starting afresh, since --steps was 5 and is now 6" in capsys.readouterr().err


def test_the_command_leaves_metrics_a_chart_and_events(corpus, tmp_path, capsys):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    out, events = tmp_path / "new", tmp_path / "events"
    main(
        [
            "pretrain",
            str(corpus),
            "--family",
            "gpt2",
            "--steps",
            "40",
            "--out",
            str(out),
            "--tensorboard",
            str(events),
            *FLAGS,
        ]
    )
    assert "baseline" in capsys.readouterr().out
    lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    checks = [(line["step"], pytest.approx(line["clm_loss"])) for line in lines if "clm_loss" in line]
    assert len(checks) == 4 and lines[-1]["tokens"] > 40 * 16 * 20
    assert [(each.step, each.value) for each in EventAccumulator(str(events)).Reload().Scalars("clm_loss")] == checks
    assert (out / "loss.html").read_text().count("<polyline") == 2
    main(["evaluate", str(out), str(corpus), "--json"])
    assert json.loads(capsys.readouterr().out)["clm_loss"] == pytest.approx(lines[-1]["clm_loss"], rel=0.1)
    assert polyseme.load(out).generate(["First cat"])[0].split()


def test_a_model_goes_on_with_its_heads_and_its_generator(corpus, tmp_path):
    first = polyseme.pretrain(corpus, out=tmp_path / "first", family="electra", objective="rtd+sop", steps=30, **SMALL)
    first.save(tmp_path / "copy")
    shutil.move(tmp_path / "first" / "generator", tmp_path / "helper")
    for name, options in {"copy": {}, "first": {"generator": tmp_path / "helper"}}.items():
        options |= {"model": tmp_path / name, "steps": 2, "precision": "fp32"}
        report = polyseme.pretrain(corpus, out=tmp_path / f"{name} again", **options).report
        assert report.objective == "rtd+sop" and report.previous == pytest.approx(first.report.scores, rel=1e-4)


@pytest.mark.parametrize(
    ("family", "kind"), [("bert", "AutoModel"), ("gpt2", "AutoModelForCausalLM"), ("t5", "AutoModelForSeq2SeqLM")]
)
def test_a_published_model_learns_a_domain(tmp_path, family, kind):
    tiny_model(tmp_path / "published", family, kind, noise=0.02)
    texts = [f"the film was {'very ' * (row % 5)}good {row}" for row in range(200)]
    report = polyseme.pretrain(texts, model=tmp_path / "published", out=tmp_path / "new", steps=30, batch_size=8).report
    assert report.optimizer == "adamw" and report.scores["loss"] < report.previous["loss"]


def test_a_tokenizer_is_reused_and_the_shape_is_as_asked(corpus, masked, tmp_path):
    options = {"family": "gpt-neo", "tokenizer": masked, "depth": 3, "width": 96, "heads": 3, "context": 24}
    model = polyseme.pretrain(corpus, out=tmp_path / "new", steps=2, dropout=0.2, **options)
    config = transformers.AutoConfig.from_pretrained(tmp_path / "new")
    assert (config.num_layers, config.hidden_size, config.num_heads, config.max_position_embeddings) == (3, 96, 3, 24)
    assert config.resid_dropout == 0.2
    assert model.description.tokenizer.size == polyseme.load(masked).description.tokenizer.size


@pytest.mark.parametrize("family", ["gpt1", "albert", "t5", "ctrl"])
def test_a_papers_recipe_uses_its_optimiser(corpus, tmp_path, family):
    report = polyseme.pretrain(corpus, out=tmp_path / "new", family=family, recipe="paper", steps=20, **SMALL).report
    wanted = {
        "gpt1": ("adamw", 2.5e-4),
        "albert": ("lamb", 0.00176),
        "t5": ("adafactor", 0.01),
        "ctrl": ("adagrad", 0.05),
    }
    assert (report.optimizer, report.lr) == wanted[family] and report.checks[-1]["loss"] < report.checks[0]["loss"]


def test_a_dry_run_weighs_any_size_and_writes_nothing(corpus, tmp_path):
    options = {"family": "gpt3", "size": "175b", "steps": 100, "batch_size": 8, "dry_run": True}
    alone, sharded = (
        polyseme.pretrain(corpus, **options, **more)
        for more in ({}, {"devices": 512, "shard": True, "recompute": True})
    )
    assert alone.parameters == pytest.approx(174e9, rel=0.01)
    assert alone.flops == pytest.approx(6 * alone.parameters * alone.tokens, rel=0.02)
    assert alone.bytes_per_device > 12 * alone.parameters > 20 * sharded.bytes_per_device
    assert alone.seconds > 0 and (alone.devices, sharded.devices) == (1, 512)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gpt2", "objective": "mlm"}, "gpt2 is a decoder, which cannot learn mlm"),
        ({"family": "bert", "objective": "denoise"}, "bert is an encoder, which cannot learn denoise"),
        ({"family": "bert", "objective": "mml"}, "no objective 'mml'"),
        ({"family": "bert", "objective": "nsp"}, r"mlm\+nsp"),
        ({"family": "bert", "objective": "mlm+nsp+sop"}, "both nsp and sop"),
        ({"family": "bert", "mask_shares": "80,10"}, "three parts"),
        ({"family": "gpt2", "mask_rate": 0.2}, "--mask-rate is for"),
        ({"family": "bart", "noise": "blur"}, "--noise must be"),
        ({"family": "marian"}, "learns from pairs"),
        ({"family": "xlm", "objective": "mlm+tlm"}, "No corpus holds pairs for tlm"),
        ({"family": "distilbert"}, "--teacher"),
        ({"family": "gpt3", "size": "175b"}, r"needs about [\d,.]+ GB"),
        ({"family": "bret"}, "Did you mean bert"),
        ({"family": "bert", "size": "huge"}, "tiny, base, large"),
        ({"family": "bert", "width": 100, "heads": 3}, "among 3 heads"),
        ({"family": "bert", "depth": 10**6}, "at most 1,000"),
        ({"family": "bert", "vocab_size": 5}, "--vocab-size 5"),
        ({}, "Pass --family"),
    ],
)
def test_what_cannot_work_is_refused_before_training(corpus, tmp_path, options, message):
    with pytest.raises(polyseme.Error, match=message):
        polyseme.pretrain(corpus, out=tmp_path / "new", **options)
    assert not any(tmp_path.iterdir())


def test_bad_corpora_and_partners_are_refused(corpus, aligned, masked, encoder, classifier, tmp_path):
    empty, short = write_corpus(tmp_path / "empty.txt", [" "]), write_corpus(tmp_path / "short.txt", stories(3))
    for data, options, message in [
        (empty, {"family": "bert"}, "no text in"),
        (f"{corpus},{short}", {"family": "marian"}, "lines"),
        (["one line"], {"family": "gpt2"}, "too little text"),
        (corpus, {"model": masked, "depth": 2}, "leave out --depth"),
        (corpus, {"model": masked, "context": 500}, "at most 40 tokens"),
        (corpus, {"family": "bert", "tensorboard": tmp_path / "new" / "events"}, "inside --out"),
        (corpus, {"teacher": masked, "context": 256}, "at most 40 tokens"),
        (corpus, {"teacher": classifier, "objective": "distill+mlm"}, "only its classes"),
        (corpus, {"family": "ctrl", "tokenizer": masked}, "no control codes"),
        (aligned, {"family": "m2m-100", "tokenizer": masked}, "no tokens to choose among en, ko"),
        (f"en={corpus},ko={corpus}", {"family": "marian", "context": 8}, "do not fit a context of 8"),
        (["a b", "c d"], {"family": "bert", "valid": ["눈이 오는 밤"]}, "cannot read"),
        (corpus, {"model": masked, "teacher": encoder}, "another vocabulary"),
        (["눈이 오는 밤", "학교에 간다"], {"model": encoder}, "cannot read"),
    ]:
        with pytest.raises(polyseme.Error, match=message):
            polyseme.pretrain(data, out=tmp_path / "new", **options)


def test_a_generator_lends_its_tokenizer_and_its_limit(corpus, masked, tmp_path):
    report = polyseme.pretrain(corpus, out=tmp_path / "new", family="electra", generator=masked, steps=1).report
    assert report.context == 40 and report.scores["mlm_loss"] < report.scores["mlm_baseline"]


def test_held_out_text_takes_the_control_code_of_its_corpus(corpus, tmp_path):
    options = {"family": "ctrl", "valid": write_corpus(tmp_path / "other.txt", stories(9, seed=1)), "steps": 1}
    model = polyseme.pretrain(f"Tales={corpus}", out=tmp_path / "new", **options, **SMALL)
    assert model.evaluate(f"Tales={options['valid']}")["loss"] == pytest.approx(model.report.scores["loss"], rel=0.02)
    with pytest.raises(polyseme.Error, match="Tales=PATH"):
        model.evaluate(corpus)


def test_evaluate_takes_text_for_the_objective_and_labels_for_a_task(corpus, masked, tmp_path):
    model, rows = polyseme.load(masked), [{"text": text, "label": row % 2} for row, text in enumerate(stories(20))]
    assert model.evaluate(stories(20)) == model.evaluate(rows, objective="mlm+nsp")
    with pytest.raises(polyseme.Error, match="--objective mlm"):
        model.evaluate(rows)
    tiny_model(tmp_path, "gpt2", "AutoModelForCausalLM")
    assert "perplexity" in polyseme.load(tmp_path).evaluate(corpus, max_length=20)


@pytest.mark.parametrize("shard", [False, True])
def test_torchrun_gives_the_weights_of_one_process(corpus, tmp_path, shard):
    command = ["pretrain", str(corpus), "--family", "electra", "--objective", "rtd+nsp", "--steps", "8", *FLAGS]
    command += ["--optimizer", "adamw", "--lr", "1e-3"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    several = [*launcher, "--nproc-per-node", "2", "-m", "polyseme", *command, "--out", tmp_path / "two", "--json"]
    done = subprocess.run([*several, *["--shard"] * shard], capture_output=True, timeout=200, text=True)
    assert done.returncode == 0, done.stderr
    main([*command, "--out", str(tmp_path / "one")])
    alone = polyseme.load(tmp_path / "one").report
    together = json.loads(done.stdout)
    assert [loss for _, loss in together["losses"]] == pytest.approx([loss for _, loss in alone.losses], rel=1e-4)
    assert together["scores"] == pytest.approx(alone.scores, rel=1e-4)
    ours, reference = (load_file(tmp_path / name / "generator" / "model.safetensors") for name in ("two", "one"))
    assert all(torch.allclose(ours[name], reference[name], atol=2e-3) for name in reference)
