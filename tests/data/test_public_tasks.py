import pytest

from polyseme.data.examples import read_examples
from polyseme.data.learnable import require_learnable
from polyseme.data.splitting import hold_out


def read(shared, names, remembered=None, **options):
    return read_examples([",".join(str(shared / "data" / name) for name in names.split(","))], options, remembered)


def spelled(examples, at):
    text, target = examples.texts[at], examples.labels[at]
    if examples.task == "tag":
        return [(text[0][start:end], label) for start, end, label in target.spans[:2]]
    return [text[1][start:end] for start, end, _ in target[:1]] if examples.task == "answer" else target


@pytest.mark.parametrize(
    ("name", "task", "rows", "at", "target"),
    [
        ("klue-nli/klue-nli-v1.1_dev.json", "classify", 3000, 0, "contradiction"),
        ("goemotions/dev.tsv", "multilabel", 5426, 1, ("4", "27")),
        ("unsmile/unsmile_valid_v1.0.tsv", "multilabel", 3737, 0, ("남성",)),
        ("stsb/sts-train.csv", "regress", 5749, 1, 3.8),
        ("stsb/sts-dev.csv", "regress", 1500, 1, 4.75),
        ("stsb/sts-test.csv", "regress", 1379, 1, 3.6),
        ("korsts/sts-dev.tsv", "regress", 1500, 1, 4.75),
        ("klue-sts/klue-sts-v1.1_dev.json", "regress", 519, 0, 4.9),
        ("wnut17/wnut17train.conll", "tag", 3394, 0, [("Empire State Building", "location"), ("ESB", "location")]),
        ("wikigold/wikigold.conll.txt", "tag", 1696, 0, [("010", "MISC"), ("Japanese", "MISC")]),
        ("klue-ner/klue-ner-v1.1_dev.tsv", "tag", 5000, 0, [("경찰", "OG"), ("박", "PS")]),
        ("ud-english-ewt/en_ewt-ud-dev.conllu", "tag", 2001, 0, [("From", "ADP"), ("the", "DET")]),
        ("xquad/xquad.en.json", "answer", 1190, 0, ["308"]),
        ("squad2/dev-v2.0-half.json", "answer", 6078, 0, ["France"]),
        ("korquad/KorQuAD_v1.0_dev.json", "answer", 5774, 0, ["1989년 2월 15일"]),
        ("swag/swag_sample.csv", "choose", 11, 0, 2),
        ("codah/full_data.tsv", "choose", 2776, 0, 3),
        (
            "multi30k/val.en.gz,multi30k/val.de.gz",
            "seq2seq",
            1014,
            1,
            ("Ein Mann schläft in einem grünen Raum auf einem Sofa.",),
        ),
    ],
)
def test_each_set_needs_no_flags(shared, name, task, rows, at, target):
    examples = read(shared, name)
    assert (examples.task, len(examples), examples.notes(), spelled(examples, at)) == (task, rows, [], target)
    require_learnable(examples)
    training, validation = hold_out(examples, 0)
    assert training.label_names() == examples.label_names()
    assert set(training.texts).isdisjoint(validation.texts)


def test_korean_to_english(shared):
    examples = read(shared, "ko-en-jhe/jhe-koen-dev.ko,ko-en-jhe/jhe-koen-dev.en")
    assert (examples.task, len(examples), examples.texts[1][0].isascii()) == ("seq2seq", 720, False)
    assert examples.labels[1][0].startswith("In the Middle Ages")


def test_unanswerable_questions(shared):
    assert read(shared, "squad2/dev-v2.0-half.json").labels.count(()) == 3168


@pytest.mark.parametrize("task", [None, "lm"])
def test_a_model_of_one_summary_is_scored_on_three(shared, task):
    trained = read(shared, "dialogsum/dialogsum.dev.jsonl", task=task)
    tested = read(shared, "dialogsum/dialogsum.test.jsonl", trained.columns, task=trained.task)
    assert (trained.task, trained.columns.label, len(trained), len(tested)) == (task or "seq2seq", "summary", 500, 500)
    assert [summary[:16] for summary in tested.labels[0]] == [
        "Ms. Dawson helps",
        "In order to prev",
        "Ms. Dawson takes",
    ]


@pytest.mark.parametrize(
    ("name", "score"),
    [("stsb/sts-dev.csv", 4.75), ("korsts/sts-dev.tsv", 4.75), ("rte/dev.tsv", 1), ("mrpc/msr-para-val.tsv", 0)],
)
def test_pairs_for_vectors(shared, name, score):
    examples = read(shared, name, task="embed")
    assert (examples.labels[1], len(examples.texts[1]), examples.notes()) == (score, 2, [])
