import itertools
import time

import pytest
import torch
import transformers

import polyseme
from polyseme.catalog import defaults
from polyseme.data.examples import read_examples
from polyseme.errors import OutputError
from polyseme.kernels import hardware
from polyseme.kernels.plain import Kernels
from polyseme.tasks.classify import Classify
from polyseme.training import fitting
from polyseme.training.snapshots import Snapshots
from polyseme.training.trainer import Trainer
from polyseme.workflows import schedules
from polyseme.workflows.starting_point import default_model
from tests.support import BAD, FILLER, GOOD, reviews, tiny_model
from tests.workflows.interrupting import ctrl_c_at


@pytest.fixture
def finetune(encoder, tmp_path):
    return lambda *data, **options: polyseme.finetune(*data, **{"model": encoder, "out": tmp_path / "out"} | options)


def pairs(count):
    return [
        {"premise": "the film", "hypothesis": f"{row['text']} {index}", "label": row["label"]}
        for index, row in enumerate(reviews(count))
    ]


@pytest.mark.parametrize("rows", [reviews(60), pairs(60)], ids=["single", "pairs"])
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "xlm-roberta"])
def test_the_saved_folder_gives_the_same_answers_here_and_in_transformers(finetune, tmp_path, family, rows):
    tiny_model(tmp_path / "start", family, "AutoModelForMaskedLM")
    predictions = finetune(rows, model=tmp_path / "start", epochs=2, precision="fp32").predict(rows)
    assert polyseme.load(tmp_path / "out", precision="fp32").predict(rows) == predictions
    _, found = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "out", output_loading_info=True
    )
    assert not any(found.values())
    pipeline = transformers.pipeline("text-classification", str(tmp_path / "out"))
    theirs = pipeline([dict(zip(("text", "text_pair"), each.input, strict=False)) for each in predictions])
    assert theirs == [{"label": each.label, "score": pytest.approx(each.score, abs=1e-5)} for each in predictions]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "start"]


@pytest.mark.parametrize("seed", range(5))
def test_forty_rows_do_not_collapse(finetune, seed):
    model = finetune(reviews(40), seed=seed)
    assert {each.label for each in model.predict(reviews(40))} == {"negative", "positive"}
    assert model.evaluate(reviews(40))["accuracy"] > 0.8
    assert not model.report.warnings


def test_a_model_that_stays_collapsed_is_restarted_and_reported(finetune, capsys):
    rows = [{"text": f"film {index}", "label": "rare" if index < 3 else "usual"} for index in range(200)]
    report = finetune(rows, max_length=3).report  # cut before the only word that differs
    assert "starts again" in capsys.readouterr().err
    assert "same class" in report.warnings[0]


def test_a_rate_that_blows_up_saves_nothing(finetune, tmp_path):
    with pytest.raises(polyseme.Error, match="lower --lr"):
        finetune(reviews(40), lr=1e30)
    assert not (tmp_path / "out").exists()


def test_the_seed_decides_everything(finetune, tmp_path):
    def weights(seed):
        finetune(reviews(40), seed=seed, epochs=2, device="cpu", overwrite=True)
        return (tmp_path / "out/model.safetensors").read_bytes()

    assert weights(1) == weights(1) != weights(2)


def test_untidy_labels(finetune, capsys):
    rows = [{"text": f"{word} {filler}", "label": "10"} for word, filler in itertools.product(GOOD, FILLER)]
    rows += [{"text": f"{word} {filler}", "label": "Refund"} for word, filler in itertools.product(BAD, FILLER)]
    rows += [{"text": "plot", "label": "refund "}, {"text": "film", "label": ""}, {"text": "it", "label": "2"}]
    assert finetune(rows, epochs=1).labels == ["2", "10", "Refund"]
    assert "Skipped 1 row" in capsys.readouterr().err


def test_a_word_past_the_models_limit_is_learned(finetune, capsys):
    rows = [{"text": "the plot " * 40 + row["text"], "label": row["label"]} for row in reviews(100)]
    assert finetune(rows, lr=5e-3, epochs=25).evaluate(rows)["accuracy"] > 0.9
    assert "80 texts pass 64 tokens" in capsys.readouterr().err


def test_the_model_remembers_its_columns_and_its_cut(finetune, tmp_path):
    rows = [{"remark": "it was a film", "내용물": row["text"], "판정": row["label"]} for row in reviews(40)]
    finetune(rows, text="내용물", label="판정", max_length=4, epochs=1)
    first, second = polyseme.load(tmp_path / "out").predict(
        [{"text": "x", "내용물": f"the film {word}"} for word in "ab"]
    )
    assert first.input == ("the film a",)
    assert first.scores == pytest.approx(second.scores)


def test_several_sources_and_a_validation_set(finetune):
    report = finetune(reviews(30), reviews(20, seed=1), valid=reviews(12, seed=2), epochs=1, batch_size=10).report
    assert (report.training_rows, report.validation_rows, report.steps) == (50, 12, 5)
    with pytest.raises(polyseme.Error, match="labels that the model lacks"):
        finetune(reviews(30), valid=reviews(12, labels=("0", "1")), overwrite=True)


@pytest.mark.parametrize(("minutes", "least", "most"), [(2, 90, 120), (60, 300, 300)])
def test_minutes_size_the_schedule(finetune, monkeypatch, minutes, least, most):
    """On a clock where a step takes a second and nothing else takes time. The usual schedule has 100 steps."""
    now, advance = [0.0], Trainer.advance
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(Trainer, "advance", lambda trainer: now.append(now.pop() + 1) or advance(trainer))
    report = finetune(reviews(100), minutes=minutes).report
    assert least <= report.steps <= most
    assert report.seconds <= 60 * minutes


def test_too_few_minutes_are_pointed_out(finetune):
    assert "Allow more" in finetune(reviews(100), minutes=1e-6).report.warnings[0]


@pytest.mark.parametrize(
    ("options", "stop"), [({"minutes": 60}, 20), ({"max_length": 3}, 120)], ids=["timed", "second"]
)
def test_a_timed_run_and_a_second_attempt_resume_their_own_plan(finetune, monkeypatch, capsys, options, stop):
    rows = [{"text": f"film {index}", "label": "rare" if index < 3 else "usual"} for index in range(100)]
    with ctrl_c_at(stop):
        finetune(rows, **options)
    capsys.readouterr()
    monkeypatch.setattr(schedules, "affordable_steps", None)  # the schedule is sized once
    assert finetune(rows, **options).report.steps == 300
    said = capsys.readouterr().err
    assert f"Resuming at step {stop + 1} of 300" in said and "starts again" not in said


def test_the_best_checks_outputs_serve_for_the_final_scores(finetune, monkeypatch):
    runs, logits = [], Classify.logits
    monkeypatch.setattr(Classify, "logits", lambda *given: runs.append(1) or logits(*given))
    rows, valid = reviews(200), reviews(60, seed=1, labels=("positive", "negative"))[:15] + reviews(45, seed=2)
    kept = finetune(rows, valid=valid, lr=5e-3, epochs=10)
    assert len(runs) == len(kept.report.checks)
    monkeypatch.setattr(Classify, "returned_to", lambda *_: None)
    again = finetune(rows, valid=valid, lr=5e-3, epochs=10, overwrite=True)
    assert (kept.report.scores, kept.predict(valid)) == (again.report.scores, again.predict(valid))


def test_a_snapshot_that_does_not_fit_does_not_stop_the_run(finetune, monkeypatch, capsys):
    def full(*_):
        raise OutputError("The disk is full.")

    monkeypatch.setattr(fitting, "_FIRST_SNAPSHOT", -1)
    monkeypatch.setattr(Snapshots, "write", full)
    assert finetune(reviews(40)).report.steps == 100
    assert capsys.readouterr().err.count("The disk is full.") == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_kernels_that_accelerators_use_learn_too(finetune, monkeypatch, dtype):
    monkeypatch.setattr(hardware, "_cpu_kernels", lambda *_: Kernels("cpu", dtype))
    assert finetune(reviews(200), device="cpu", lr=5e-3, epochs=10).evaluate(reviews(50, seed=1))["accuracy"] > 0.9


def test_a_file_with_no_header_is_read_as_in_training(finetune, tmp_path):
    path = tmp_path / "rows.tsv"
    lines = (
        f"{row['label']}\t{row['text']}\t{'it was the film ' * 4}{index}\n" for index, row in enumerate(reviews(200))
    )
    path.write_text("".join(lines), encoding="utf-8")
    finetune(path, text=2, label=1, lr=5e-3, epochs=10)
    model = polyseme.load(tmp_path / "out")
    assert model.evaluate(path)["accuracy"] > 0.9
    assert [each.input for each in model.predict(path)] == [(row["text"],) for row in reviews(200)]


def test_the_default_model_follows_the_script():
    def default(*texts):
        return default_model(read_examples([[{"text": text, "label": "a"} for text in texts]], {}))

    assert default("A naïve café", "fine") == defaults.ENGLISH
    assert default("이 영화 최고", "OST is good") == defaults.MULTILINGUAL


def test_a_tokenizer_that_cannot_read_the_data_is_refused(finetune):
    with pytest.raises(polyseme.Error, match=f"cannot read .* --model {defaults.MULTILINGUAL}"):
        finetune([{"text": f"정말 재미있게 봤어요 {index}", "label": str(index % 2)} for index in range(20)])


def test_labels_stay_text_in_the_model_card(finetune, tmp_path):
    finetune(reviews(20, labels=("<script>x</script>", "![a](b)\x1b")), epochs=1)
    card = (tmp_path / "out/README.md").read_text("utf-8")
    assert "script" in card and not any(markup in card for markup in ("<script", "![", "\x1b"))
