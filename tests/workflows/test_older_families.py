"""Static vectors and recurrent models, from pre-training to every task."""

import random

import numpy as np
import pytest
import torch
from torch.nn import functional

import polyseme
from polyseme.catalog import FAMILIES
from polyseme.checkpoint.vectors import Vectors, write_vectors_model
from polyseme.training.depths import depths
from polyseme.training.schedule import Schedule
from polyseme.training.trainer import Trainer
from tests.pretraining.corpora import STAGES, TOPICS, stories, write_corpus
from tests.support import assert_close
from tests.workflows.interrupting import ctrl_c_at

PLAIN = {"precision": "fp32", "threads": 1}
SMALL = PLAIN | {"width": 32, "context": 40, "batch_size": 16}
WORDS = [word for topic in TOPICS for word in topic]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus") / "stories.txt", stories(400))


@pytest.fixture(scope="module")
def trained(corpus, tmp_path_factory):
    """Each family's folder, made when it is first asked for."""
    root = tmp_path_factory.mktemp("trained")

    def folder(family):
        if not (out := root / family).exists() and family == "glove":
            table = np.random.default_rng(0).normal(size=(len(WORDS), 48)).astype(np.float32)
            write_vectors_model(out, FAMILIES[family], Vectors(WORDS, table))
        elif not out.exists():
            polyseme.pretrain(corpus, out=out, family=family, steps=100, lr=0.007, **SMALL)
        return out

    return folder


@pytest.fixture
def finetune(trained, tmp_path):
    def run(family, rows, **options):
        return polyseme.finetune(rows, **{"model": trained(family), "out": tmp_path / "out"} | PLAIN | options)

    return run


def topics(count, seed=0):
    chance = random.Random(seed)
    return [{"text": " ".join(chance.choices(TOPICS[at % 4], k=5)), "label": "abcd"[at % 4]} for at in range(count)]


def tagged(count, seed=0):
    chance, rows = random.Random(seed), []
    for _ in range(count):
        words = chance.choices(WORDS, k=5)
        words.insert(at := chance.randrange(6), "".join(chance.choices("bdgklaeio", k=5)).capitalize())
        rows.append({"tokens": words, "tags": ["B-PER" if place == at else "O" for place in range(6)]})
    return rows


@pytest.mark.parametrize(("family", "objective"), [("lstm", "clm"), ("awd-lstm", "clm"), ("elmo", "bilm")])
def test_pretraining_beats_the_unigrams_and_evaluate_agrees(trained, corpus, family, objective):
    model = polyseme.load(trained(family), **PLAIN)
    scores, again = model.report.scores, model.evaluate(corpus)
    assert scores[f"{objective}_loss"] < 0.8 * scores[f"{objective}_baseline"]
    assert again["loss"] == pytest.approx(scores["loss"], rel=0.1)
    assert "transformers has no class" in (trained(family) / "README.md").read_text()


def test_the_bilm_loss_is_each_direction_predicting_the_next_word_on_its_way(trained, tmp_path):
    model, text = polyseme.load(trained("elmo"), **PLAIN), "First cat zebra 바다 ."
    ids, top = torch.tensor(model.batch([text]).inputs["ids"]), torch.tensor(model.hidden_states([text])[0][-1])
    rightward, leftward = map(model.module.head.output, top.chunk(2, dim=1))
    expected = functional.cross_entropy(torch.cat([rightward[:-1], leftward[1:]]), torch.cat([ids[1:], ids[:-1]]))
    assert_close(model.module(model.batch([text])), torch.stack([rightward, leftward], dim=1))
    assert model.description.tokenizer.token_of(ids[3]) == "<UNK>"
    scores = model.evaluate(write_corpus(tmp_path / "one.txt", [text]))
    assert scores["bilm_loss"] == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("family", ["lstm", "elmo", "glove"])
def test_a_result_depends_on_its_own_text_alone(trained, family):
    model, texts = polyseme.load(trained(family), **PLAIN), ["cat unseen", "", "바다 " * 5000, "other zebra, ship."]
    together = model.embed(texts)
    for text, vector in zip(texts, together, strict=True):
        assert np.allclose(model.embed([text])[0], vector, atol=1e-5)


def test_an_lstm_generates_what_it_scores_highest(trained):
    model = polyseme.load(trained("lstm"), **PLAIN)
    [text] = model.generate(["First ship sail"], max_new_tokens=6)
    assert set(text.replace(".", "").split()) <= {*TOPICS[1], *STAGES} and "Second" in text
    usual, odd = model.logprob(["First ship sail wave port.", "port First. cat ship coin"])
    assert usual > odd + 3
    assert len(model.generate(["First cat"], beams=3, max_new_tokens=5)[0].split()) >= 3


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("glove", {}),
        ("elmo", {"lstm": 16}),
        ("elmo", {"features": "none"}),
        ("awd-lstm", {}),
        ("awd-lstm", {"from_scratch": True}),
        ("lstm", {"recipe": "gpt", "lr": 1e-2, "epochs": 20}),
        ("lstm", {"transfer_layers": 0, "recompute": True}),
    ],
    ids=str,
)
def test_a_classifier_learns_and_comes_back_from_its_folder(finetune, tmp_path, family, options):
    model, new = finetune(family, topics(48), **options), topics(40, seed=1)
    assert model.evaluate(new)["accuracy"] > 0.9
    for ours, saved in zip(model.predict(new), polyseme.load(tmp_path / "out", **PLAIN).predict(new), strict=True):
        assert ours.scores == pytest.approx(saved.scores, abs=1e-5)


@pytest.mark.parametrize("family", ["glove", "elmo", "awd-lstm"])
@pytest.mark.parametrize("task", ["regress", "embed", "answer", "choose"])
def test_the_other_tasks_train(finetune, tmp_path, family, task):
    def row(at):
        first, second = WORDS[at % 16], WORDS[at * 5 % 16]
        answers = {"text": [first], "answer_start": [4]}
        return {
            "regress": {"sentence1": f"{first} {at}", "sentence2": second, "score": at / 7.3},
            "embed": {"sentence1": f"{first} {at}", "sentence2": second, "score": at / 7.3},
            "answer": {"question": f"which {at}", "context": f"the {first} and unseen", "answers": answers},
            "choose": {"context": f"{first} {at}", "choices": [first, "unseen"], "label": 0},
        }[task]

    rows = list(map(row, range(30)))
    model = finetune(
        family, rows, task=task, epochs=1, **({"lstm": 16} if family == "elmo" and task != "embed" else {})
    )
    assert polyseme.load(tmp_path / "out", **PLAIN).evaluate(rows) == model.evaluate(rows)


@pytest.mark.parametrize(
    ("family", "options"),
    [("elmo", {}), ("elmo", {"join": "input", "features": "mix"}), ("elmo", {"join": "output"}), ("glove", {})],
    ids=str,
)
def test_taglm_finds_unseen_names_and_leaves_the_language_model_alone(finetune, trained, tmp_path, family, options):
    finetune(family, tagged(80), recipe="taglm", lstm=16, epochs=8, lr=0.01, **options)
    model, start = (polyseme.load(folder, **PLAIN) for folder in (tmp_path / "out", trained(family)))
    assert [span.text for span in model.predict(["cat Zorbo milk 바다 ship"])[0].spans] == ["Zorbo"]
    assert model.evaluate(tagged(30, seed=1))["f1"] > 0.9
    assert np.array_equal(model.embed(["cat Zorbo"]), start.embed(["cat Zorbo"]))


def test_a_tagger_keeps_the_vectors_of_words_that_it_never_met_and_can_go_on(finetune, trained, tmp_path):
    rows = [{"tokens": ["cat", name], "tags": ["O", "B-PER"]} for name in ("Ann", "Bob", "Eve", "Joe") * 5]
    model = finetune("elmo", rows, vectors=trained("glove"), lstm=16, epochs=1, join="none")
    row = model.module.features.tagger.words.tokens[model.batch(["Ship"]).inputs["ids"][1]]
    vector = torch.tensor(polyseme.load(trained("glove")).embed(["ship"])[0])
    assert functional.cosine_similarity(row, vector, dim=0).item() == pytest.approx(1)
    for join in ("none", "input"):
        again = finetune("elmo", tagged(20), model=tmp_path / "out", out=tmp_path / join, epochs=1, lr=1e-9, join=join)
        assert_close(again.module.features.tagger.words.tokens, model.module.features.tagger.words.tokens)


def test_a_stopped_tagger_does_not_go_on_with_vectors_that_have_changed(finetune, tmp_path):
    def tagger(out):
        return finetune("elmo", tagged(20), out=tmp_path / out, vectors=tmp_path / "vectors", lstm=8, epochs=2).module

    tables = np.random.default_rng(0).normal(size=(2, len(WORDS), 48)).astype(np.float32)
    write_vectors_model(tmp_path / "vectors", FAMILIES["glove"], Vectors(WORDS, tables[0]))
    with ctrl_c_at(2):
        tagger("stopped")
    write_vectors_model(tmp_path / "vectors", FAMILIES["glove"], Vectors(WORDS, tables[1]))
    torch.testing.assert_close(tagger("stopped").state_dict(), tagger("unbroken").state_dict(), rtol=0, atol=0)


def test_a_tagger_that_goes_back_to_raw_text_lists_the_corpus_words(finetune, corpus, tmp_path):
    finetune("elmo", tagged(20), lstm=8, epochs=1, max_length=6)
    model = polyseme.pretrain(corpus, model=tmp_path / "out", out=tmp_path / "lm", steps=1, vocab_size=12, **PLAIN)
    assert model.description.tokenizer.size == 12 and "." in model.description.tokenizer.words().values()
    assert len(model.hidden_states(["cat " * 9])[0][0]) == 11


def test_a_language_head_that_is_the_token_table_comes_back_for_lm_epochs(finetune, tmp_path, capsys):
    finetune("awd-lstm", topics(20), epochs=1, lm_epochs=0)
    finetune("awd-lstm", topics(20), model=tmp_path / "out", out=tmp_path / "again", epochs=1, lm_epochs=1)
    assert "Training the language model" in capsys.readouterr().err


@pytest.mark.parametrize(("family", "width"), [("lstm", 64), ("gpt2", 32)])
def test_vectors_start_a_new_models_table(trained, corpus, tmp_path, family, width):
    options = SMALL | {"width": width, "steps": 1, "lr": 1e-9, "vectors": trained("glove")}
    model = polyseme.pretrain(corpus, out=tmp_path / "out", family=family, **options)
    ids = np.concatenate(model.description.tokenizer.pieces([f" {word}" for word in WORDS]))
    ours = functional.normalize(model.module.backbone.tokens[ids, -48:])
    theirs = functional.normalize(torch.tensor(polyseme.load(trained("glove")).embed(WORDS)))
    assert_close(ours @ ours.T, theirs @ theirs.T, 1e-3)


def test_the_slanted_triangle_is_the_papers():
    schedule = Schedule(1000, 1, 0.01, 0, decay="slanted")
    shares = [step / 100 if step < 100 else 1 - (step - 100) / 900 for step in range(1000)]
    assert list(map(schedule.rate, range(1000))) == pytest.approx([0.01 * (1 + 31 * each) / 32 for each in shares])


def test_depths_count_from_the_head_through_both_stacks():
    names = ["head.output.weight", "backbone.decoder.norm.weight", "backbone.decoder.blocks.0.a"]
    names += ["backbone.stack.blocks.10.a", "backbone.stack.blocks.9.a", "backbone.tokens"]
    assert list(depths(f"network.{name}" for name in names).values()) == [0, 1, 1, 2, 3, 4]


@pytest.mark.parametrize("family", ["awd-lstm", "bert"])
def test_ulmfit_thaws_from_the_top_and_each_layer_starts_at_its_own_rate(
    finetune, trained, encoder, monkeypatch, family
):
    advance, first_moves = Trainer.advance, {}

    def watched(trainer):
        before, rate = {name: each.clone() for name, each in trainer.weights.items()}, trainer.schedule.rate
        step, loss = trainer.step, advance(trainer)
        for name, depth in depths(before).items():
            if move := (trainer.weights[name] - before[name]).abs().max().item():
                first_moves.setdefault(depth, (step, move / rate(step)))
        return loss

    monkeypatch.setattr(Trainer, "advance", watched)
    options = {"recipe": "ulmfit", "lm_epochs": 0, "epochs": 6, "batch_size": 8, "head_rate": 1, "lr": 0.002}
    finetune("awd-lstm", topics(40), valid=topics(8, 1), **options | ({"model": encoder} if family == "bert" else {}))
    assert [first_moves[depth][0] for depth in range(4)] == [0, 5, 10, 15]
    assert [first_moves[depth][1] for depth in (1, 2, 3)] == pytest.approx([2.6**-1, 2.6**-2, 2.6**-3], rel=0.05)


def test_with_no_head_thawing_starts_at_the_last_layer(finetune):
    rows = [{"sentence1": f"{word} {at}", "sentence2": word} for at, word in enumerate(WORDS * 2)]
    assert finetune("lstm", rows, task="embed", unfreeze=True, epochs=3).report.best_step


def test_steps_are_timed_with_every_layer_learning(finetune, monkeypatch):
    advance, frozen = Trainer.advance, []

    def watched(trainer):
        loss = advance(trainer)
        if not trainer.schedule.lr:
            frozen.append(sum(not weight.requires_grad for weight in trainer.weights.values()))
        return loss

    monkeypatch.setattr(Trainer, "advance", watched)
    finetune("awd-lstm", topics(40), lm_epochs=0, epochs=4, minutes=0.1)
    assert frozen and not any(frozen)


@pytest.mark.parametrize("stop", [2, 12], ids=["in the language model", "in the classifier"])
def test_ulmfit_resumes_to_the_same_weights(finetune, tmp_path, capsys, stop):
    options = {"lm_epochs": 4, "epochs": 3, "valid": topics(8, 1)}
    whole = finetune("awd-lstm", topics(40), out=tmp_path / "whole", **options)
    before, after = capsys.readouterr().err.split("went from ")[1].split(".\n")[0].split(" to ")
    assert float(after.replace(",", "")) < float(before.replace(",", ""))

    with ctrl_c_at(stop):
        finetune("awd-lstm", topics(40), **options)
    resumed = finetune("awd-lstm", topics(40), **options)
    assert f"Resuming at step {stop + 1}" in capsys.readouterr().err
    assert all(map(torch.equal, whole.module.parameters(), resumed.module.parameters()))


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("lstm", {"recipe": "taglm"}, "reads whole words"),
        ("elmo", {"features": "none", "vectors": "x"}, "--vectors is for TagLM"),
        ("elmo", {"lm_epochs": 1}, "left-to-right"),
        ("glove", {"vectors": "x"}, "its own word vectors"),
    ],
)
def test_fine_tuning_mistakes(finetune, family, options, message):
    with pytest.raises(polyseme.Error, match=message):
        finetune(family, tagged(20), **options)


def test_other_mistakes(trained, corpus, encoder, tmp_path):
    mistakes = {
        "cannot go on": {"model": trained("glove")},
        "has no word table": {"family": "elmo", "vectors": trained("glove")},
        "takes word2vec": {"family": "lstm", "vectors": trained("elmo")},
        "Pass it as --vectors": {"family": "lstm", "tokenizer": trained("glove")},
        "no attention": {"family": "lstm", "heads": 2},
        "cannot learn clm": {"family": "elmo", "objective": "clm"},
        "--window is for": {"family": "lstm", "window": 2},
    }
    for message, options in mistakes.items():
        with pytest.raises(polyseme.Error, match=message):
            polyseme.pretrain(corpus, out=tmp_path / "out", **options)
    with pytest.raises(polyseme.Error, match="both ways"):
        polyseme.load(trained("elmo")).generate(["a"])
    with pytest.raises(polyseme.Error, match="--objective bilm"):
        polyseme.load(trained("elmo")).predict(["a"])
    with pytest.raises(polyseme.Error, match="no state to carry"):
        polyseme.load(encoder).embed(["a"], carry_state=True)
