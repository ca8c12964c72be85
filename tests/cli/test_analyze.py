"""`polyseme analyze` as a user meets it: its printout, its JSON, its page and its refusals."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from lxml import html

from polyseme import analyze
from polyseme.workflows.analyze import run
from tests.support import FILLER, reviews
from tests.tasks.word_models import static

MEASURES = ["baseline", "self_similarity", "intra_similarity", "mev"]
HOSTILE = "the film <script>alert(1)</script> \x1b[31m 영화"


def test_json_holds_lists_by_layer_under_each_models_name(polyseme, encoder):
    static(Path("vectors"), FILLER)
    code, out, _ = polyseme("analyze", "reviews.csv", "--model", encoder, "--model", "vectors", "--json")
    found = json.loads(out)
    assert (code, list(found)) == (0, [str(encoder), "vectors"])
    for model, layers in zip(found.values(), (3, 1), strict=True):
        assert {len(model[prefix + name]) for name in MEASURES for prefix in ("", "adjusted_")} == {layers}


def test_one_run_gives_every_part_in_the_terminal_and_on_the_page(polyseme, encoder):
    static(Path("vectors"), FILLER)
    Path("tests").mkdir()
    Path("tests/pairs.tsv").write_text("film\tplot\t8\ngood\tgreat\t9\nthe\t영화\t1\nvery\tit\t2\n", encoding="utf-8")
    Path("tests/rare.tsv").write_text("quay\twharf\t8\nowl\then\t5\n")
    Path("tests/README").write_text("These are not the pairs.")
    asked = ["--word", "영화", "--attention", "a good film", "--probe", "reviews.csv", "--score-on", "tests"]
    models = ["--model", encoder, "--model", "vectors"]
    code, out, err = polyseme("analyze", "reviews.csv", *models, *asked, "--distill", "static", "--out", "a/b.html")
    assert code == 0, err
    assert "too few of the words of rare.tsv" in err
    assert all(each in out for each in ("Most context-dependent", "영화:", "no attention", "reviews.csv:", "4 of 4"))
    assert {file.name for file in Path("static").iterdir()} == {f"{encoder.name}.layer1.vec", "vectors.layer0.vec"}
    assert polyseme("neighbors", "static/vectors.layer0.vec", "film")[0] == 0
    page = html.fromstring(Path("a/b.html").read_bytes())
    assert len(page.xpath("//figure[svg[@class='layers']]/figcaption/p")) == 7
    assert len(page.xpath("//h2")) == 10
    assert not page.xpath("//*[@src or @href]")


@pytest.mark.skipif(sys.platform == "win32", reason="no such name can be made there")
def test_a_users_text_stays_text_on_the_page_and_in_a_notebook(encoder, tmp_path):
    model = shutil.copytree(encoder, tmp_path / '<script>"&')
    texts = [row["text"] for row in reviews(40)] + [HOSTILE]
    found = analyze(texts, model=model, word="alert", attention=HOSTILE)
    page = html.fromstring(found.page())
    assert not any("alert" in script.text for script in page.iter("script"))
    assert "<script>alert(1)</script>" in page.text_content()
    assert model.name in page.text_content()
    assert "\x1b" not in found.page()
    assert html.fragment_fromstring(found._repr_html_()).get("srcdoc") == found.page()
    assert json.loads(json.dumps(found, allow_nan=False)) == found


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["few.txt"], "too few repeated words"),
        (["reviews.csv", "--min-count", 1000], "lower --min-count to"),
        (["reviews.csv", "--min-count", 1], "2 or more"),
        (["missing.txt"], "missing.txt"),
        (["reviews.csv", "--model", "./encodr"], "no folder or file ./encodr"),
        (["reviews.csv", "--out", "report.pdf"], ".html"),
        (["reviews.csv", "--out", "few.txt/report.html"], "Cannot write"),
        (["reviews.csv", "--word", "bank"], "'bank' does not occur"),
        (["reviews.csv", "--word", " "], "not empty"),
        (["reviews.csv", "--attention", "film " * 600], "Shorten it"),
        (["reviews.csv", "--probe", "few.txt"], "few.txt"),
        (["reviews.csv", "--layer", 1], "--distill"),
        (["reviews.csv", "--distill", "static", "--layer", 3], "from 0 to 2"),
        (["reviews.csv", "--distill", "few.txt"], "Cannot write"),
        (["reviews.csv", "--score-on", "few.txt"], "no word pairs"),
    ],
)
def test_a_mistake_is_named_before_any_long_work(arguments, message, polyseme, encoder, monkeypatch):
    monkeypatch.setattr(run, "measure", None)
    Path("few.txt").write_text("One small step.\nThen another.\nAnd a third.\n")
    code, out, err = polyseme("analyze", *arguments, "--model", encoder)
    assert (code, out) == (2, "")
    assert message in err
    assert sorted(file.name for file in Path().iterdir()) == ["few.txt", "reviews.csv"]


def test_a_model_is_needed_and_must_know_the_words(polyseme):
    static(Path("vectors"), ["Haus", "Baum"])
    assert "--model" in polyseme("analyze", "reviews.csv")[2]
    assert "has vectors for 0 of the" in polyseme("analyze", "reviews.csv", "--model", "vectors")[2]


def test_the_report_never_replaces_a_part_of_the_corpus(polyseme, encoder):
    shutil.copy("reviews.csv", "page.html")
    for corpus in ("page.html", "."):
        assert "part of the corpus" in polyseme("analyze", corpus, "--model", encoder, "--out", "page.html")[2]
