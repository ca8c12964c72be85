import gzip
import json
import os
import threading
import unicodedata

import pytest

from polyseme.data import limits
from polyseme.data.reading import read_table
from polyseme.errors import DataError


def column(table, name, parse=json.loads):
    return [parse(row[table.columns.index(name)]) for row in table.rows]


@pytest.mark.parametrize(
    ("names", "format", "rows"),
    [
        ("wnut17/wnut17train.conll", "conll", 3394),
        ("wnut17/emerging.dev.conll", "conll", 1009),
        ("wnut17/emerging.test.annotated", "conll", 1287),
        ("wikigold/wikigold.conll.txt", "conll", 1696),
        ("wikineural/en_val.conllu", "conll", 11590),
        ("klue-ner/klue-ner-v1.1_dev.tsv", "conll", 5000),
        ("ud-english-ewt/en_ewt-ud-dev.conllu", "conllu", 2001),
        ("ud-english-ewt/en_ewt-ud-test.conllu", "conllu", 2077),
        ("xquad/xquad.en.json", "squad", 1190),
        ("squad2/dev-v2.0-half.json", "squad", 6078),
        ("korquad/KorQuAD_v1.0_dev.json", "squad", 5774),
        ("swag/swag_sample.csv", "csv", 11),
        ("codah/full_data.tsv", "tsv", 2776),
        ("goemotions/train.tsv", "tsv", 43410),
        ("unsmile/unsmile_train_v1.0.tsv", "tsv", 15005),
        ("dialogsum/dialogsum.dev.jsonl", "jsonl", 500),
        ("dialogsum/dialogsum.test.jsonl", "jsonl", 500),
        ("multi30k/train.en.gz multi30k/train.de.gz", "aligned", 29000),
        ("ko-en-jhe/jhe-koen-dev.ko ko-en-jhe/jhe-koen-dev.en", "aligned", 720),
    ],
)
def test_public_sets_are_read_whole(shared, names, format, rows):
    table = read_table(",".join(str(shared / "data" / name) for name in names.split()), {})
    assert (table.format, len(table.rows), table.skipped) == (format, rows, [])


@pytest.mark.parametrize("separator", [" ", "\t", "   "])
@pytest.mark.parametrize("end", ["\n", "\r\n", " \n"])
def test_conll_2003(saved, separator, end):
    text = '-DOCSTART- -X- -X- O\n\n# # I-NP O\nKim NNP I-NP B-PER\n\n\n" " O O\nHi UH O O\n'
    table = read_table(saved(text.replace(" ", separator).replace("\n", end)), {})
    assert (table.columns, table.lines) == (("tokens", "tags 1", "tags 2", "tags", "text"), [3, 7])
    assert column(table, "tags") == [["O", "B-PER"], ["O", "O"]]
    assert column(table, "text", str) == ["# Kim", '" Hi']


def test_conll_of_characters(saved):
    table = read_table(saved("## 컬럼명 : CHAR\tTAG\n## 1\t<김:PS> 씨\n김\tB-PS\n \tO\n씨\tO\n", encoding="cp949"), {})
    assert table.rows == [['["김", " ", "씨"]', '["B-PS", "O", "O"]', "김 씨"]]


def test_decomposed_hangul_is_still_a_character(saved):
    table = read_table(saved(unicodedata.normalize("NFD", "김\tB-PS\n씨\tO\n")), {})
    assert column(table, "text", str) == [unicodedata.normalize("NFD", "김씨")]


def test_conll_with_an_index_or_only_tokens(saved):
    assert column(read_table(saved("0\t1\tO\n1\tKim\tB-PER\n\n0\tHi\tO\n"), {}), "tokens") == [["1", "Kim"], ["Hi"]]
    table = read_table(saved("We\nwon\n.\n\nDid\nyou\n?\n"), {})
    assert (table.columns, column(table, "text", str)) == (("tokens", "text"), ["We won .", "Did you ?"])


def test_a_header_and_a_bad_line_of_conll_are_reported(saved):
    table = read_table(saved("token\ttag\n" + "Kim\tB-PER\nwon\tO\n\n" * 3 + "Lee\tB-PER\nlost\n"), {})
    assert (table.lines, [(row.line, row.malformed) for row in table.skipped]) == ([2, 5, 8], [(1, False), (12, True)])


@pytest.mark.parametrize(
    "content",
    [
        "good\tA\nbad\tB\n\nfine\tA\npoor\tB\n",
        "좋아요\tO\n싫어요\tX\n\n최고\tO\n별로\tX\n",
        "좋아요\n싫어요\n\n최고\n별로\n",
    ],
)
def test_short_texts_with_an_empty_row_are_not_conll(saved, content):
    assert len(read_table(saved(content), {}).rows) == 4


@pytest.mark.parametrize(("comment", "text"), [("", "Don't go!"), ("# text = Don't  go!\n", "Don't  go!")])
def test_conllu(saved, comment, text):
    words = ["1-2 Don't _ _", "1 Do AUX _", "2 n't PART _", "2.1 you PRON _", "3 go VERB SpaceAfter=No", "4 ! PUNCT _"]
    lines = ["{}\t{}\t_\t{}\tX\t_\t_\t_\t_\t{}\n".format(*word.split()) for word in words]
    table = read_table(saved("# sent_id = 1\n" + comment + "".join(lines)), {})
    assert (table.columns, table.rows[0][0]) == (("text", "tokens", "upos", "xpos"), text)
    assert column(table, "tokens") == [["Do", "n't", "go", "!"]]
    assert column(table, "upos") == [["AUX", "PART", "VERB", "PUNCT"]]


def test_squad(saved):
    answers = [{"text": "Kim", "answer_start": 0}]
    questions = [
        {"id": "a", "question": "Who?", "answers": answers},
        {"id": "b"},
        {"id": "c", "question": "Why?", "answers": [], "plausible_answers": answers, "is_impossible": True},
    ]
    article = {"title": "T", "paragraphs": [{"context": "Kim won", "qas": questions}]}
    table = read_table(saved(json.dumps({"version": "v2.0", "data": [article]})), {})
    assert table.rows == [
        ["a", "T", "Kim won", "Who?", '{"text": ["Kim"], "answer_start": [0]}'],
        ["c", "T", "Kim won", "Why?", '{"text": [], "answer_start": []}'],
    ]
    assert [(row.line, row.reason) for row in table.skipped] == [(2, "no question")]


def test_race_as_an_array_as_lines_and_as_a_folder(saved, tmp_path):
    passage = {"article": "A", "questions": ["P", "Q"], "options": [["a", "b"], ["c", "d"]], "answers": ["B", "A"]}
    for level in ("high", "middle"):
        (tmp_path / "race" / level).mkdir(parents=True)
        saved(json.dumps(passage), f"race/{level}/1.txt")
    for path in (saved(json.dumps([passage] * 2), "a"), saved(f"{json.dumps(passage)}\n" * 2, "b"), tmp_path / "race"):
        assert read_table(path, {}).rows == [["A", "P", '["a", "b"]', "B"], ["A", "Q", '["c", "d"]', "A"]] * 2


def test_aligned_files(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved('"One\n\na,b\tc\n\n\n', "a.en")
    saved("하나입니다\r\n둘입니다\r\n\r\n", "a.ko", "cp949")
    saved("eins\nzwei", "a.de")
    assert read_table("a.en,a.ko", {}).rows == [['"One', "하나입니다"], ["", "둘입니다"], ["a,b\tc", ""]]
    with pytest.raises(DataError, match=r"a\.en has 3 lines and a\.de has 2"):
        read_table("a.en,a.de", {})
    with pytest.raises(DataError, match=r"no file a\.fr\."):
        read_table("a.en,a.fr", {})
    saved("text\nreal\n", "a.en,a.ko")
    assert read_table("a.en,a.ko", {}).rows == [["real"]]


def test_a_folder_for_each_class(saved, tmp_path):
    for label in ("bad", "좋음"):
        (tmp_path / "train" / label).mkdir(parents=True)
    files = {"README": b"x", "bad/.DS_Store": b"\0", "bad/1": b"a,b\r\nc\r\n", "bad/2": bytes(range(256))}
    for name, content in (files | {"좋음/1.gz": gzip.compress("좋아요".encode())}).items():
        saved(content, f"train/{name}")
    table = read_table(tmp_path / "train", {})
    assert table.rows == [["a,b\nc", "bad", "bad/1"], ["좋아요", "좋음", "좋음/1.gz"]]
    assert {row.reason.split()[0] for row in table.skipped} == {"README", "bad/2"}
    (tmp_path / "train/README").unlink()
    with pytest.raises(DataError, match=r"two folders down.*train"):
        read_table(tmp_path, {})


def test_gzip_expansion_is_bounded(saved, monkeypatch):
    monkeypatch.setattr(limits, "_ALWAYS_UNPACKED", 1000)
    with pytest.raises(DataError, match="200 times its size"):
        read_table(saved(gzip.compress(b"a\n" * 100_000)), {})


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["text\ngood\n"], daemon=True).start()
    assert read_table(pipe, {}).rows == [["good"]]


def test_lists_and_class_names_in_frames_and_parquet(tmp_path):
    datasets = pytest.importorskip("datasets")
    records = [{"tags": [1, 0], "answers": {"text": ["김"], "answer_start": [3]}, "pair": {"en": "a", "ko": "b"}}]
    data = datasets.Dataset.from_list(records)
    frames = [data.to_pandas(), data.to_polars()]
    data = data.cast_column("tags", datasets.Sequence(datasets.ClassLabel(names=["O", "B-PER"])))
    data.to_parquet(tmp_path / "a")
    for each, tags in zip([*frames, data, tmp_path / "a"], ["[1, 0]"] * 2 + ['["B-PER", "O"]'] * 2, strict=True):
        table = read_table(each, {})
        assert (table.columns, table.rows[0][0]) == (("tags", "answers", "pair.en", "pair.ko"), tags)
        assert column(table, "answers") == [records[0]["answers"]]
