"""Very long words and very many labels, through tokenizers and models."""

import json
import random
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polyseme
from polyseme.data import inputs
from polyseme.errors import DataError, OptionError
from polyseme.networks.crf import Moves, viterbi
from polyseme.tasks import sequence
from polyseme.tasks.tag_schemes import TagScheme
from polyseme.text.splitters import WORD_END, _merged
from polyseme.text.tokenizer import Tokenizer
from polyseme.text.words import find_words
from tests.faults.caps import capped  # noqa: F401
from tests.support import reviews, tiny_model
from tests.tasks.word_models import elmo
from tests.text.stand_ins import model_type, write_bare

MILLION, LABELS = 10**6, 10_000
WORD = "".join(random.Random(0).choices("thefilmwasgood", k=MILLION))
MARKS = "a" + "\u0301\u0316" * (MILLION // 2)  # out of their canonical order


@pytest.mark.parametrize("kind", ["byte-bpe", "t5", "ctrl"])
def test_a_long_word_is_spelled_to_its_end(tmp_path, kind):
    write_bare(tmp_path, kind)
    (tmp_path / "config.json").write_text(json.dumps(config := {"model_type": model_type(kind)}))
    tokenizer, word = Tokenizer.load(tmp_path, limit=512, segments=0, config=config), WORD[:100_000]
    (tokens,) = tokenizer.locate([word])
    assert "".join(word[start:end] for start, end in zip(tokens.starts, tokens.ends, strict=True)) == word


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab", min_size=1, max_size=12), st.randoms(use_true_random=True))
def test_merges_follow_their_ranks_in_any_order(word, chance):
    known = ["a", "b", "aa", "ab", "ba", "aab", f"a{WORD_END}", f"ba{WORD_END}"]
    pairs = chance.sample([(first, second) for first in known for second in known], 30)
    expected = [*word[:-1], word[-1] + WORD_END]
    while best := next((pair for pair in pairs if pair in pairwise(expected)), None):
        spelled = "".join(f"({piece})" for piece in expected).replace("({})({})".format(*best), f"({''.join(best)})")
        expected = spelled[1:-1].split(")(")
    assert _merged(word, {pair: rank for rank, pair in enumerate(pairs)}) == expected


def test_a_run_of_underscores_is_a_word_each():
    assert len(find_words("_" * 100_000, ["hyphens", "apostrophes", "clitics"])) == 100_000


def test_a_tagger_points_past_a_long_run_of_marks_or_letters_or_spaces(tmp_path):
    tiny_model(tmp_path, kind="AutoModelForTokenClassification", id2label={0: "NOUN", 1: "VERB"})
    texts = [f"{run} film" for run in (MARKS[:200_001], WORD, " " * MILLION)]
    for text, tags in zip(texts, polyseme.load(tmp_path).predict(texts), strict=True):
        assert (tags.spans[-1].start, tags.spans[-1].text) == (len(text) - 4, "film")


def test_a_model_of_letters_reads_a_long_words_beginning(tmp_path):
    vectors = elmo(tmp_path, ["film"]).embed([WORD, WORD[:100], MARKS, MARKS[:100]])
    assert np.allclose(vectors[0], vectors[1], atol=1e-5)
    assert np.isfinite(vectors).all()


def test_a_string_of_50_megabytes(classifier):
    model = polyseme.load(classifier)
    for method in (model.predict, model.embed, model.hidden_states):
        with pytest.raises(DataError, match="50,000,000 characters, and the limit is 10,000,000"):
            method(["good " * 10 * MILLION])


def rows_for(task):
    if task == "tag":
        pairs = [(f"B-c{row % LABELS}", f"B-c{(row + 1) % LABELS}") for row in range(0, LABELS + 40, 2)]
        return [{"tokens": ["a", str(row)], "tags": list(tags)} for row, tags in enumerate(pairs)]
    label = (lambda row: f"c{row}") if task == "classify" else (lambda row: [f"c{row}", f"c{(row + 1) % LABELS}"])
    return [{"text": f"a {row}", "label": label(row % LABELS)} for row in range(LABELS + 2000)]


@pytest.mark.parametrize("task", ["classify", "multilabel", "tag"])
def test_10000_labels(encoder, tmp_path, task):
    rows, report = rows_for(task), tmp_path / "report.html"
    options = {"valid": rows[:20], "model": encoder, "task": task, "epochs": 0.01, "batch_size": 64, "minutes": 60}
    model = polyseme.finetune(rows, out=tmp_path / "model", **options)
    assert len(model.labels) == (2 * LABELS + 1 if task == "tag" else LABELS)
    assert not model.report.baseline
    assert model.evaluate(rows[:50], report)["rows"] == 50
    assert report.stat().st_size < 2 * MILLION
    if task != "tag":
        assert list(model.predict(["a 7"])[0].scores) == model.labels


def test_a_crf_has_a_limit(encoder, tmp_path):
    with pytest.raises(OptionError, match=r"tags\. A CRF.*1,000"):
        polyseme.finetune(rows_for("tag")[:600], valid=rows_for("tag")[:9], model=encoder, out=tmp_path / "a", crf=True)


def test_rows_in_parts_give_the_same_results(classifier, tmp_path, monkeypatch):
    parquet, arrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    parquet.write_table(arrow.Table.from_pylist(reviews(30)), data := tmp_path / "data.parquet")
    model = polyseme.load(classifier)
    scores, labels = model.evaluate(data), [each.label for each in model.predict(data)]
    monkeypatch.setattr(sequence, "_MOST_LOGITS", 14)
    monkeypatch.setattr(inputs, "_PART_SCORES", 14)
    assert model.evaluate(data) == scores
    model.predict(data, out := tmp_path / "out.parquet")
    written = parquet.read_table(out).to_pydict()
    assert (written["text"], written["prediction"]) == ([row["text"] for row in reviews(30)], labels)


@pytest.mark.parametrize(("letters", "strict"), [("BI", False), ("BI", True), ("BIES", True), ("BILU", True)])
def test_decoding_without_a_matrix_is_decoding_with_one(letters, strict):
    scheme = TagScheme(["O", *(f"{letter}-{kind}" for kind in "xyz" for letter in letters)], strict=strict)

    def is_allowed(before, after):
        goes_on = before[0] in "BI" and after[0] in "IEL" and before[2:] == after[2:]
        return goes_on or not ((strict and after[0] in "IEL") or (len(letters) == 4 and before[0] in "BI"))

    matrix = np.where([[is_allowed(before, after) for after in scheme.labels] for before in scheme.labels], 0, -np.inf)
    scores, lengths = np.random.default_rng(0).normal(size=(210, len(matrix))).astype(np.float32), np.arange(21)
    dense = Moves(scheme.moves.opening, matrix, scheme.moves.closing)
    assert viterbi(scores, lengths, scheme.moves).tolist() == viterbi(scores, lengths, dense).tolist()
