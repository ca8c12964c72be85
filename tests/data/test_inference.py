import pytest

from polyseme.data.examples import read_examples
from polyseme.data.inspection import inspect
from polyseme.data.learnable import require_learnable
from polyseme.errors import DataError

CELLS = {
    "text": lambda n: f"the food was good on day {n}",
    "more": lambda n: f"and we came back {n} times",
    "class": lambda n: ["red", "blue"][n % 2],
    "bit": lambda n: str(n // 2 % 2),
    "zero": lambda n: "0",
    "stars": lambda n: str(1 + n % 5),
    "score": lambda n: f"{n / 7:.2f}",
    "comma": lambda n: f"{n / 7:.2f}".replace(".", ","),
    "halves": lambda n: f"{n % 11 / 2:g}".replace(".", ","),
    "ids": lambda n: ["1", "2", "3", "1,2", "2,3", "1,3"][n % 6],
    "nli": lambda n: ["entailment", "neutral", "contradiction"][n % 3],
}
TEXT, MORE = CELLS["text"](1), CELLS["more"](1)


def table(header, kinds):
    rows = ["\t".join(CELLS[kind](n) for kind in kinds.split()) for n in range(30)]
    return "\n".join([header.replace(" ", "\t"), *rows]).strip()


def labelled(labels):
    return [{"text": f"text number {n}", "labels": label} for n, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("header", "kinds", "options", "task", "text", "target"),
    [
        ("text stars", "text stars", {}, "classify", (TEXT,), "2"),
        ("text stars", "text stars", {"task": "regress"}, "regress", (TEXT,), 2),
        ("text label", "text score", {}, "regress", (TEXT,), 0.14),
        ("text label", "text comma", {}, "regress", (TEXT,), 0.14),
        ("text label", "text halves", {}, "classify", (TEXT,), "0,5"),
        ("문장1 문장2 유사도", "text more halves", {}, "regress", (TEXT, MORE), 0.5),
        ("text price team", "text score class", {}, "classify", (TEXT,), "blue"),
        ("", "class score text more", {}, "regress", (TEXT, MORE), 0.14),
        ("text label", "text ids", {}, "multilabel", (TEXT,), ("2",)),
        ("문장 욕설 지역 연령 언어", "text stars bit zero class", {"label": "욕설"}, "classify", (TEXT,), "2"),
        ("text a1 b1 c1 lang", "text bit bit zero class", {}, "multilabel", (TEXT,), ()),
        ("text toxic spam", "text bit bit", {"task": "multilabel"}, "multilabel", (TEXT,), ()),
        ("text toxic spam", "text bit bit", {"label": ["spam", 2]}, "multilabel", (TEXT,), ()),
        ("source target", "text more", {}, "seq2seq", (TEXT,), (MORE,)),
        ("output input", "text more", {}, "seq2seq", (MORE,), (TEXT,)),
        ("번호 원문 번역문", "stars text more", {}, "seq2seq", (TEXT,), (MORE,)),
        ("en ko", "text more", {}, "seq2seq", (TEXT,), (MORE,)),
        ("en ko", "text more", {"text": "ko"}, "seq2seq", (MORE,), (TEXT,)),
        ("en ko", "text more", {"label": "en"}, "seq2seq", (MORE,), (TEXT,)),
        ("old new", "text more", {"text": "old", "label": "new"}, "seq2seq", (TEXT,), (MORE,)),
        ("", "text more", {"task": "seq2seq"}, "seq2seq", (TEXT,), (MORE,)),
        ("answer question", "text more", {"task": "lm"}, "lm", (MORE,), (TEXT,)),
        ("label text", "class text", {"task": "seq2seq"}, "seq2seq", (TEXT,), ("blue",)),
        ("", "class text", {"task": "seq2seq"}, "seq2seq", (TEXT,), ("blue",)),
        ("source text target", "class text bit", {}, "classify", (TEXT,), "0"),
        ("source target label", "text more bit", {}, "classify", (TEXT, MORE), "0"),
        ("input output", "text class", {}, "classify", (TEXT,), "blue"),
        ("text summary category", "text more class", {}, "classify", (TEXT,), "blue"),
        ("prompt completion", "text more", {}, "lm", (TEXT,), (MORE,)),
        ("instruction input output category", "text more more class", {}, "lm", (TEXT, MORE), (MORE,)),
        ("id text", "stars text", {"task": "lm"}, "lm", ("",), (TEXT,)),
        ("positive anchor", "text more", {}, "embed", (MORE, TEXT), None),
        ("query passage", "text more", {}, "embed", (TEXT, MORE), None),
        ("query passage label", "text more bit", {}, "classify", (TEXT, MORE), "0"),
        ("premise hypothesis label", "text more nli", {"task": "embed"}, "embed", (TEXT, MORE), 0.5),
        ("sentence1 sentence2 genre", "text more class", {"task": "embed"}, "embed", (TEXT, MORE), None),
        ("source target", "text more", {"task": "embed"}, "embed", (TEXT, MORE), None),
        ("원문 번역문", "text more", {"task": "embed"}, "embed", (TEXT, MORE), None),
        ("input output", "text more", {"task": "embed"}, "embed", (TEXT, MORE), None),
    ],
)
def test_the_task_and_a_row(saved, header, kinds, options, task, text, target):
    path = saved(table(header, kinds))
    examples = read_examples([path], options)
    assert (examples.task, len(examples), examples.texts[1], examples.labels[1]) == (task, 30, text, target)
    again = read_examples([path], {}, examples.columns, task)
    assert (again.texts, again.labels, again.notes()) == (examples.texts, examples.labels, [])


@pytest.mark.parametrize(
    ("header", "kinds", "options", "message"),
    [
        ("question answer", "text more", {}, "--task seq2seq.*--task lm.*--task embed"),
        ("text toxic spam", "text bit bit", {}, "--task multilabel"),
        ("text label", "text class", {"task": "embed"}, "pairs of texts"),
        ("text label", "text class", {"task": "regress"}, "not a number"),
        ("text label", "text class", {"task": "choose"}, "the context and the choices"),
        ("text label", "text class", {"task": "answer"}, "the question and the context"),
        ("text label", "text class", {"task": "tag"}, "not one tag for each word"),
        ("text score", "text zero", {"task": "regress"}, "every row the score 0"),
        ("text a1 b1 c1", "text zero zero zero", {}, "the same labels"),
    ],
)
def test_refusals(saved, header, kinds, options, message):
    with pytest.raises(DataError, match=message):
        require_learnable(read_examples([saved(table(header, kinds))], options))


@pytest.mark.parametrize(
    "spell", [",".join, "; ".join, "|".join, list, repr, lambda labels: repr(labels).replace(",", "")]
)
def test_lists_of_labels_however_spelled(spell):
    sets = [("joy",), ("fear", "joy"), ("anger",), ("anger", "fear"), ("joy",)]
    examples = read_examples([labelled([spell(list(labels)) for labels in sets] + [spell(["Joy"]), "[]", ""])], {})
    assert (examples.task, examples.labels) == ("multilabel", [*sets, ("joy",), ()])
    assert examples.label_counts() == {"anger": 2, "fear": 2, "joy": 4}
    assert examples.notes()[0].endswith("no label (line 8).")


def test_a_comma_in_a_name_is_kept():
    examples = read_examples([labelled(["Food, drink", "Cars", "Food, drink|Cars", "Toys|Cars", "Toys"])], {})
    assert examples.label_names() == ["Cars", "Food, drink", "Toys"]


def test_fasttext_with_several_labels(saved):
    examples = read_examples([saved("__label__a __label__b one\n__label__a two\n__label__c three\n")], {})
    assert examples.labels == [("a", "b"), ("a",), ("c",)]


def test_lists_and_columns_stand_in_for_each_other(saved):
    columns = saved("text,zeal,fear,awe\n" + "one,1,0,0\ntwo,1,1,0\nthree,0,0,0\nfour,0,1,0\n" * 5 + "x,1,?,0\ny,,,\n")
    lists = labelled([["zeal"], ["zeal", "fear"], [], ["fear"]])
    marked, listed = read_examples([columns], {}), read_examples([lists], {})
    assert (marked.label_names(), marked.take([0]).label_names()) == (["zeal", "fear", "awe"],) * 2
    assert marked.notes()[0].endswith("neither 0 nor 1 under 'fear' (line 22); no label (line 23).")
    assert read_examples([columns], {}, listed.columns, "multilabel").labels[:4] == listed.labels
    assert read_examples([lists], {}, marked.columns, "multilabel").labels == marked.labels[:4]


def test_a_later_file_may_be_the_first_with_lists():
    examples = read_examples([labelled(["a", "b"]), labelled(["a", "b", "c", "a,b", "b,c"])], {})
    assert (examples.task, examples.labels[0], examples.labels[-1]) == ("multilabel", ("a",), ("b", "c"))


@pytest.mark.parametrize(
    ("cells", "scores"),
    [(["4,750", "5", "0,5"], [4.75, 5, 0.5]), (["1,200", "950", "2,000,000"], [1200, 950, 2e6]), (["1e999", "2"], [2])],
)
def test_numbers_as_people_write_them(cells, scores):
    assert read_examples([labelled(cells)], {"task": "regress"}).labels == scores


def test_a_translation_dict_and_lists_of_references():
    rows = [{"translation": {"de": f"Hund {n}", "en": f"dog {n}"}} for n in range(3)]
    assert read_examples([rows], {}).labels[1] == ("dog 1",)
    rows = [{"source": f"Hund {n}", "references": [f"dog {n}", "hound"]} for n in range(3)]
    assert read_examples([rows], {}).labels[1] == ("dog 1", "hound")


def test_plain_lines_are_completions_of_nothing(saved):
    lines = ["Well, it was fine.", "Sadly, it was not.", "Still, we went."]
    for data in (saved("\n".join(lines)), lines):
        examples = read_examples([data], {"task": "lm"})
        assert (examples.texts, examples.labels) == ([("",)] * 3, [(line,) for line in lines])


def test_inspect_takes_a_task(saved):
    path = saved(table("text stars", "text stars"))
    report = inspect(path, task="regress")
    assert (report["task"], report["rows"], report["labels"]) == ("regress", 30, {})
