import pytest

from polyseme.data.columns import Columns
from polyseme.data.inspection import inspect
from polyseme.data.reading import read_table
from tests.data.reading import read_inputs

PAIR = ["sentence1", "sentence2"]
SETS = [
    ("sst2/stsa.binary.{}", {"train": 6920, "dev": 872, "test": 1821}, [2], 1),
    ("cola/{}.tsv", {"in_domain_train": 8551, "in_domain_dev": 527, "out_of_domain_dev": 516}, [4], 2),
    ("trec/TREC.{}", {"train": 5452, "test": 500}, [2], 1),
    ("nsmc/ratings_{}_sample.txt", {"train": 20000, "test": 5000}, ["document"], "label"),
    ("mrpc/msr-para-{}.tsv", {"train": 3576, "val": 500, "test": 1725}, ["#1 String", "#2 String"], "Quality"),
    ("rte/{}.tsv", {"train": 2490, "dev": 277}, PAIR, "label"),
    ("snli/{}.txt", {"dev": 9842, "test": 9824}, [1, 2], 3),
    ("kornli/xnli.{}.ko.tsv", {"dev": 2490, "test": 5010}, PAIR, "gold_label"),
    ("klue-nli/klue-nli-v1.1_{}.json", {"dev": 3000}, ["premise", "hypothesis"], "gold_label"),
]


@pytest.mark.parametrize(("pattern", "counts", "text", "label"), SETS)
def test_classification_sets_need_no_flags(shared, pattern, counts, text, label):
    for part, rows in counts.items():
        report = inspect(shared / "data" / pattern.format(part))
        assert [report[key] for key in ("task", "rows", "text", "label")] == ["classify", rows, text, label]


def test_plain_lines_are_read_whole_and_explained(shared):
    report = inspect(shared / "data/ko-en-news/korean-english-park.dev.en")
    assert (report["task"], report["rows"], report["skipped"]) == (None, 1000, [])
    assert "no labels" in report["note"]


@pytest.mark.parametrize(
    "name",
    ["kornli/xnli.dev.ko.tsv", "nsmc/ratings_test_sample.txt", "mrpc/msr-para-val.tsv", "rte/train.tsv"],
)
def test_quotes_are_plain_characters(shared, name):
    path = shared / "data" / name
    lines = path.read_text(encoding="utf-8-sig").rstrip("\n").split("\n")
    assert read_table(path, {}).rows == [line.split("\t") for line in lines[1:]]


def test_goemotions_quotes_as_csv_does(shared):
    texts = [row[0] for row in read_table(shared / "data/goemotions/dev.tsv", {}).rows]
    assert any('"' in text for text in texts)
    assert not any(text.startswith('"""') for text in texts)


@pytest.mark.parametrize("name", ["sst2/stsa.binary.dev", "trec/TREC.test"])
@pytest.mark.parametrize("model", [(), (Columns(("review",), "mood", "csv", 2), ["bad", "good"])])
def test_any_model_gets_just_the_texts(shared, name, model):
    path = shared / "data" / name
    lines = path.read_text(encoding="utf-8").splitlines()
    assert read_inputs(path, {}, *model).texts == [(line.split(maxsplit=1)[1].strip(),) for line in lines]


def test_trec_is_latin_1(shared):
    path = shared / "data/trec/TREC.train"
    assert read_table(path, {}).rows == read_table(path, {"encoding": "latin-1"}).rows
