import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from polyseme.data.columns import Columns
from polyseme.data.corpus_names import parse_argument
from polyseme.data.examples import read_examples
from polyseme.data.labels import label_key, label_order
from polyseme.data.learnable import require_learnable
from polyseme.errors import DataError
from tests.data.reading import read_inputs


def labelled(labels):
    return [{"text": f"text number {n}", "label": label} for n, label in enumerate(labels)]


def test_untidy_labels_are_one_and_blanks_are_counted(saved):
    content = "text,label\na,refund \nb,Refund\nc,\nd,Refund\n,Late\nf,Late  order\ng,late order\nh, \n"
    examples = read_examples([saved(content)], {})
    assert examples.labels == ["Refund", "Refund", "Refund", "Late order", "Late order"]
    assert examples.notes()[0].endswith("data.csv: no label (2: lines 4, 9); no text (line 6).")
    assert examples.take([4, 0]).texts == [("g",), ("a",)]


def test_decomposed_hangul_is_the_same_label_and_the_text_is_untouched():
    decomposed = unicodedata.normalize("NFD", "긍정")
    examples = read_examples([[{"text": decomposed, "label": decomposed}, {"text": "좋다", "label": "긍정"}]], {})
    assert (examples.labels, examples.texts[0], examples.notes()) == (["긍정", "긍정"], (decomposed,), [])


def test_label_keys_and_order():
    assert label_key("NEGATIVE") == label_key("negative") != label_key("positive")
    assert label_key("1.0") == label_key("1") == label_key("１") != label_key("01")
    assert label_order(["10", "2", "1", "-1", "2", "-2"]) == ["-2", "-1", "1", "2", "10"]
    assert label_order(["b10", "B2", "a", "3 stars"]) == ["3 stars", "a", "B2", "b10"]


def test_sources_are_joined_whatever_their_column_order(saved):
    first = saved("review,label\ngood,Yes\nbad,no\n", "jan.csv")
    second = saved("label;review\nyes;fine\nyes;nice\n;odd\n", "feb.csv")
    examples = read_examples([first, second], {})
    assert (examples.labels, examples.texts[2]) == (["yes", "no", "yes", "yes"], ("fine",))
    assert examples.notes()[0].endswith("feb.csv (line 4).")


@pytest.mark.parametrize("content", ["text,label\n", "text,label\na,\nb,\n"])
def test_no_rows(saved, content):
    with pytest.raises(DataError, match=r"no rows to use in .*data\.csv"):
        read_examples([saved(content)], {})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "A "], "only one class"),
        ([n / 7 for n in range(20)] * 3, "scores"),
        ([f"name {n}" for n in range(20)], "20 different labels in 20 rows"),
        (["joy", "fear", "anger", "joy,fear", "joy,anger"], "several labels"),
        ([["joy"], ["fear"], ["joy", "fear"], ["fear", "joy"]], "several labels"),
    ],
)
def test_labels_that_are_not_classes(labels, message):
    examples = read_examples([labelled(labels)], {"task": "classify"})
    with pytest.raises(DataError, match=f"{message}.*--label"):
        require_learnable(examples)


@pytest.mark.parametrize(
    "labels", [[n / 2 for n in range(1, 11)] * 2, ["Food, drink", "Food, other", "Cars"] * 4, ["a"] * 20 + ["b"]]
)
def test_labels_that_are_classes(labels):
    require_learnable(read_examples([labelled(labels)], {}))


@pytest.mark.parametrize(
    "lines",
    [
        ["Well, it was fine.", "Sadly, it was not."],
        ["Good, cheap, fast"],
        ["It cost 1,000 won", "We paid 25,000 in all"],
        ["정말 맛있어요,다음에 또 올게요", "너무 별로예요,다시는 안 가요"],
        ["The food was good", "The room was bad", "The end", "The staff; the view"],
        ["10 reasons to go", "3 days was enough", "1 more thing"],
        ["5 stars", "No comment"],
        ["5 stars good film", "1 star bad film"] * 2,
        ["5 stars good film", "1 star bad film"] * 20,
        ["Positive experience overall", "Positive vibes only"],
        ["Bad,the staff were nice though", "Great,will come again"],
        ["Bad,the staff were nice", "Great,will come again", "Great,we liked it", "Great,a fine view"],
        ["Great film, 10", "Awful plot, 2", "Not bad at all, 7"],
        ["Stocks crash | Reuters", "A good day | BBC", "Oil is up | Reuters"],
        ["good film;bad plot"],
        ["재밌다,최고"],
        ["배송이 빨라요", "좋아요", "문의, 답변", "별로예요", "최고"],
        ["question, comment" if n == 12 else f"the film was good {n}" for n in range(1000)],
        ["question, comment" if n == 12 else f"well {n}, it was good {n}" for n in range(30)],
        ["", "good film", "", "", "bad film"],
        ['"It opens', "and goes on", 'and ends"'],
        ["[속보] 눈이 온다", "{name} is here"],
    ],
)
@pytest.mark.parametrize("remembered", [None, Columns((2,), 1, "csv", 2), Columns((2,), 1, "label text", 2)])
def test_plain_lines_stay_whole(saved, lines, remembered):
    inputs = read_inputs(saved("\n".join(lines)), {}, remembered, ["1", "5", "positive"] if remembered else [])
    assert inputs.texts == [(line,) for line in lines]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("1 good\n0 bad\n" * 10, []),
        ("sport good\ntech bad\n" * 10, ["sport", "tech"]),
        ("good,pos\nbad,neg\n", ["NEG", "POS"]),
        ("ref,what\nA-1,good\nA-2,bad\n", []),
    ],
)
def test_evident_columns_are_cut_off_with_a_note(saved, content, labels):
    inputs = read_inputs(saved(content), {}, None, labels)
    assert inputs.texts[:2] == [("good",), ("bad",)]
    assert [note.startswith("Using column") for note in inputs.notes()] == [True]


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["1 good", "0 bad"] * 10, 1),
        (["1 good", "0 bad"] * 10, 0),
        (["text,label", "", '"a",b'], "0"),
        (['["Dune"] was good', "bad\tfilm"], 0),
    ],
)
def test_whole_lines_can_be_forced(saved, lines, text):
    inputs = read_inputs(saved("\n".join(lines)), {"text": text})
    assert (inputs.texts, inputs.notes()) == ([(line,) for line in lines], [])


def test_blank_cells_of_one_column_are_texts(saved):
    inputs = read_inputs(saved('text\ngood\n""\n \nbad\n""\n\n'), {})
    assert (inputs.texts, inputs.notes()) == ([("good",), ("",), ("",), ("bad",), ("",)], [])


def test_notes_tell_what_was_guessed_or_left_out(saved):
    model = Columns(("text",), "toxic")
    assert read_inputs(saved("id,text\n1,good\n"), {}, model).notes() == []
    assert read_inputs(["", ""], {}, model).notes() == read_inputs([("a", "b")], {}).notes() == []
    guess, skipped = read_inputs(saved("id,review\n1,good\n\n2,bad\n"), {}, model).notes()
    assert "column 'review'" in guess
    assert skipped.endswith("empty row (line 3).")
    assert "is blank" in read_inputs(saved("id,text,remarks\n1,,good\n"), {}, model).notes()[0]
    assert "as one text" in read_inputs(saved("good film;bad plot\n"), {}, model).notes()[0]
    path = saved("text,verified\ngood,0\nbad,1\n")
    assert "'verified' as the label" in read_examples([path], {}, model).notes()[0]
    assert read_examples([path], {}).notes() == read_examples([path], {"label": 2}, model).notes() == []


def test_sources_must_answer_the_same_question(saved):
    first = saved("text,sentiment\ngood,yes\nfine,yes\n", "a.csv")
    ratings = saved("text,rating\nbad,1\n", "b.csv")
    with pytest.raises(DataError, match=r"'rating' of .*b\.csv has no label in common with column 'sentiment'"):
        read_examples([first, ratings], {})
    assert read_examples([first, ratings], {"label": 2}).labels == ["yes", "yes", "1"]
    assert read_examples([first, saved("text,Sentiment\nbad,no\n")], {}).labels == ["yes", "yes", "no"]
    assert read_examples([first, saved("text,label\nnice,yes\n")], {}).labels == ["yes"] * 3


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (["a.csv", "b.csv"], "each file on its own"),
        ([Path("a.csv")], "each file on its own"),
        ([("good", "yes"), ("bad", "no")], "dicts"),
        ([("good", 1), ("bad", 0)], "dicts"),
    ],
)
def test_lists_that_are_not_labelled_rows(data, advice):
    with pytest.raises(DataError, match=advice):
        read_examples([data], {})


@pytest.mark.parametrize(
    "content",
    [
        'review\n"good, very"\nbad\n',
        "Text\ngood, very\nbad\n",
        "My export\n\ntext\ngood, very\nbad\n",
        "VOC\ngood, very\nbad\n",
        "LOC:city good, very\nHUM:ind bad\n",
        '7,"good, very"\n8,bad\n',
        'id,text,label\n7,"good, very",a\n8,bad,b\n',
        '["good, very", "bad"]',
    ],
)
def test_inputs_are_just_the_texts(saved, content):
    assert read_inputs(saved(content), {}, Columns(("voc",), "team")).texts == [("good, very",), ("bad",)]


def test_no_input_row_vanishes(saved):
    assert read_inputs(saved("id,review\n1,good\n2,\n3,bad\n"), {}).texts == [("good",), ("",), ("bad",)]
    for content in ("id,review\n1,good\n2,bad, very\n", '{"text": "a"}\n{"text": "b"}\n{"text"\n'):
        with pytest.raises(DataError, match=r"data\.csv.*line 3"):
            read_inputs(saved(content), {})


@pytest.mark.parametrize("container", [list, tuple, np.array, iter])
def test_texts_and_pairs_in_memory(container):
    assert read_inputs(container(["text", "", " 1 "]), {}).texts == [("text",), ("",), (" 1 ",)]
    pairs = read_inputs(container([("1", "2"), ["3", ""]]), {})
    assert (pairs.table.columns, pairs.texts) == (("text", "text_pair"), [("1", "2"), ("3", "")])
    assert read_inputs(container([]), {}).texts == []


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_series_of_texts(library):
    assert read_inputs(pytest.importorskip(library).Series(["a", "b"]), {}).texts == [("a",), ("b",)]


@pytest.mark.parametrize("item", [None, 3, float("nan"), b"x", ("a", "b"), {"text": "a"}])
def test_an_item_that_is_not_text(item):
    with pytest.raises(DataError, match="Item 2"):
        read_inputs(["fine", item], {})


def test_no_data_at_all():
    with pytest.raises(DataError, match="NoneType"):
        read_inputs(None, {})


def test_a_labels_stray_full_stop_is_dropped_unless_it_is_usual():
    def read(*labels):
        return read_examples([[{"text": f"text {at}", "label": label} for at, label in enumerate(labels)]], {})

    slipped = read(*["good"] * 4, "Good.", "bad", "bad")
    assert slipped.label_counts() == {"bad": 2, "good": 5}
    assert slipped.notes() == ["Read the label 'Good.' of the list as 'good'."]
    assert read("so", "so", "so.", "so.").label_counts() == {"so": 2, "so.": 2}


@pytest.mark.parametrize(("last", "scores"), [("7.25", [1.5, 2.25, 3.5]), ("４．５", [1.5, 2.25, 3.5, 4.5])])
def test_a_total_is_skipped_only_if_it_is_the_sum(saved, last, scores):
    examples = read_examples([saved(f"text,score\nfine,1.5\ngood,2.25\ngreat,3.5\nTotal,{last}\n")], {})
    assert examples.labels == scores
    assert [row.reason for row in examples.skipped] == ["a total"] * (4 - len(scores))


def test_a_models_own_labels_decide_which_full_stops_are_slips():
    def read(labels, known):
        rows = [{"text": f"text {at}", "label": label} for at, label in enumerate(labels)]
        return read_examples([rows], {}, known=known).label_counts()

    assert read(["so"] * 8 + ["so."] * 2, ["so", "so."]) == {"so": 8, "so.": 2}
    assert read(["good", "good.", "bad"], ["good", "bad"]) == {"bad": 1, "good": 2}


def test_a_total_has_no_bearing_on_the_task_in_any_sheet(tmp_path):
    book = openpyxl.Workbook()
    for sheets in 1, 2:
        sheet = book.create_sheet()
        for row in [("text", "score"), *((f"a text {at}", at % 11) for at in range(110)), ("Total", 550)]:
            sheet.append(row)
        book.save(path := tmp_path / "scores.xlsx")
        examples = read_examples([path], {})
        assert (examples.task, len(examples), len(examples.skipped)) == ("classify", 110 * sheets, sheets)


@pytest.mark.parametrize("ending", ["gz", "xz", "bz2"])
def test_a_packed_corpus_keeps_its_language(ending):
    assert parse_argument(f"train.ko.{ending}").languages == ("ko",)
