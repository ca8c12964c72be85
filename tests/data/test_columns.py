import json
import unicodedata

import pytest

from polyseme.data.columns import Columns
from polyseme.data.examples import read_examples
from polyseme.errors import DataError
from tests.data.reading import read_inputs

CELLS = {
    "id": lambda n: str(1000 + n),
    "code": lambda n: f"A-{n}",
    "date": lambda n: f"2024-01-0{1 + n % 3}",
    "text": lambda n: f"the food was good on day {n}",
    "more": lambda n: f"and we came back {n} times",
    "class": lambda n: ["red", "blue"][n % 2],
    "bit": lambda n: str(n // 2 % 2),
}


def table(header, kinds, copies=1):
    rows = [",".join(CELLS[kind](n) for kind in kinds.split()) for n in range(12)]
    return "\n".join([header, *rows * copies]).strip()


@pytest.mark.parametrize(
    ("header", "kinds", "text", "label"),
    [
        ("id,document,label", "id text bit", ["document"], "label"),
        ("번호,리뷰내용,감정", "id text class", ["리뷰내용"], "감정"),
        (unicodedata.normalize("NFD", "문장,라벨"), "text bit", None, None),
        ("user_id,ReviewText,Sentiment", "bit text class", ["ReviewText"], "Sentiment"),
        ("text,label_text,label", "text class bit", ["text"], "label"),
        ("title,review,category", "more text class", ["review"], "category"),
        ("hypothesis,premise,gold_label", "text more class", ["premise", "hypothesis"], "gold_label"),
        ("text_a,text_b,y", "text more bit", ["text_a", "text_b"], "y"),
        ("Class Index,Title,Description", "bit text more", ["Title", "Description"], "Class Index"),
        ("ref,when,what,team", "code date text class", ["what"], "team"),
        ("", "id text bit", [2], 3),
        ("", "class text more", [2, 3], 1),
    ],
)
@pytest.mark.parametrize("copies", [1, 2])
def test_columns_are_found(saved, header, kinds, text, label, copies):
    if text is None:
        *text, label = header.split(",")
    columns = read_examples([saved(table(header, kinds, copies))], {}).columns
    assert columns == Columns(tuple(text), label, "csv", len(kinds.split()))
    stored = json.loads(json.dumps(vars(columns)))
    assert Columns(**stored | {"text": tuple(stored["text"])}) == columns


@pytest.mark.parametrize(
    ("header", "kinds", "options", "message"),
    [
        ("review,comment,label", "text more bit", {}, "--text.*'review', 'comment', 'label'"),
        ("sentence1,sentence2,sentence3,label", "text more more bit", {}, "--text"),
        ("text,sentiment,topic", "text class bit", {}, "'sentiment', 'topic'. Pass --label"),
        ("", "text class bit", {}, r"--label.*2 \('red'\)"),
        ("id,text", "bit text", {}, "no label column"),
        ("문장,연령,지역,종교", "text bit bit bit", {"task": "classify"}, "0/1 column for each label"),
        ("text,label", "text bit", {"text": "txet"}, "no column 'txet'.*--text.*'text', 'label'"),
        ("text,label", "text bit", {"label": 3}, "no column 3.*--label"),
        ("text,label", "text bit", {"text": 1, "label": 1}, "both text and label"),
    ],
)
def test_doubt_is_put_to_the_user(saved, header, kinds, options, message):
    with pytest.raises(DataError, match=message):
        read_examples([saved(table(header, kinds))], options)


def test_flags_take_names_and_positions_and_join_three_columns(saved):
    path = saved(table("P,Q,R,S", "code text more class"))
    examples = read_examples([path], {"text": ["p", "2", "R"], "label": 4})
    assert examples.columns == Columns(("P", "Q", "R"), "S", "csv", 4)
    assert examples.texts[0] == ("A-0 the food was good on day 0 and we came back 0 times",)
    assert read_inputs(["one text"], {}, examples.columns).texts == [("one text",)]


def test_flags_beat_remembered_names_which_beat_inference(saved):
    path = saved(table("text,memo,label,team", "text more bit class"))
    remembered = Columns(("Memo",), "team")
    assert read_examples([path], {}, remembered).columns == Columns(("memo",), "team", "csv", 4)
    assert read_examples([path], {"text": "text", "label": "label"}, remembered).columns == Columns(
        ("text",), "label", "csv", 4
    )


@pytest.mark.parametrize("text", [[2], [3], [3, 2]])
def test_positions_are_remembered_for_a_file_of_the_same_shape(saved, text):
    path = saved("".join(f"{n % 2}\tgood {n}\tit was a film of the year {n}\n" for n in range(12)))
    trained = read_examples([path], {"text": text, "label": 1})
    examples, inputs = read_examples([path], {}, trained.columns), read_inputs(path, {}, trained.columns)
    assert trained.texts[0] == tuple({2: "good 0", 3: "it was a film of the year 0"}[at] for at in text)
    assert examples.texts == inputs.texts == trained.texts
    assert (examples.labels, examples.notes(), inputs.notes()) == (trained.labels, [], [])
    with pytest.raises(DataError, match="--text"):
        read_inputs(
            saved("".join(f"good {n}\tit was a film of the year {n}\n" for n in range(12))), {}, trained.columns
        )


@pytest.mark.parametrize("width", [2, 3])
def test_remembered_positions_pick_nothing_in_a_file_of_another_layout(saved, width):
    examples = read_examples([saved(table("", "text bit"))], {}, Columns((2,), 1, "csv", width))
    assert examples.columns == Columns((1,), 2, "csv", 2)


def test_labels_before_texts_are_remembered(saved):
    path = saved("sport we won\ntech it is fast\n")
    columns = read_examples([path], {"label": 1}).columns
    assert read_examples([path], {}, columns).labels == ["sport", "tech"]
    assert read_inputs(path, {}, columns, ["sport", "tech"]).texts == [("we won",), ("it is fast",)]
    plain = saved("sport is fun\nwe won\n")
    assert read_inputs(plain, {}, columns, ["sport", "tech"]).texts == [("sport is fun",), ("we won",)]


def test_flags_cannot_change_a_models_shape():
    rows = [{"a": "good", "b": "bad"}]
    with pytest.raises(DataError, match=r"reads pairs.*--text twice"):
        read_inputs(rows, {"text": "a"}, Columns(("a", "b"), "label"))
    for text in [("a",), ("a", "b", "c")]:
        with pytest.raises(DataError, match="reads single texts"):
            read_inputs(rows, {"text": ["a", "b"]}, Columns(text, "label"))


def test_a_list_of_pairs_keeps_its_order():
    assert read_inputs([("a", "b")], {}, Columns(("text_pair", "text"), "label")).texts == [("a", "b")]


def test_a_pair_model_refuses_single_texts(saved):
    pair = Columns(("premise", "hypothesis"), "label")
    with pytest.raises(DataError, match=r"1 column, but training used 2.*--text"):
        read_inputs(saved(table("id,text", "id text")), {}, pair)
    with pytest.raises(DataError, match="reads pairs"):
        read_inputs(["alone"], {}, pair)
    with pytest.raises(DataError, match="single texts"):
        read_inputs([("a", "b")], {}, Columns(("review",), "label"))


def test_two_rows_of_single_words(saved):
    assert read_examples([saved("똠방각하,긍정\n별로,부정\n", encoding="cp949")], {}).labels == ["긍정", "부정"]
