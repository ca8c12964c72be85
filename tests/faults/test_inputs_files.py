"""Extreme files are read in proportion to their size, or refused with the limit that they pass."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import polyseme
from polyseme.data import delimited, inputs, limits
from polyseme.data.corpora import read_corpus
from polyseme.data.examples import read_examples
from polyseme.data.reading import read_table
from polyseme.errors import DataError, OptionError
from tests.data.reading import read_inputs
from tests.faults.caps import capped  # noqa: F401

MILLION = 10**6
ROWS = [(f"the film was good {number}", "ab"[number % 2]) for number in range(20)]
PACKINGS = pytest.mark.parametrize("packing", [gzip, lzma, bz2])


def as_csv(rows):
    return ("text,label\n" + "".join(f'"{text}",{label}\n' for text, label in rows)).encode()


def as_json_lines(rows):
    return "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows).encode()


def as_parquet(rows):
    return parquet(pa.table(list(zip(*rows, strict=True)), names=["text", "label"]))


def parquet(table):
    pq.write_table(table, content := io.BytesIO(), store_schema=False)
    return content.getvalue()


def as_workbook(rows, compression=zipfile.ZIP_STORED):
    """Excel itself writes no cell of over 32,767 characters, so the last row's text is put in afterwards."""
    long = rows[-1][0]
    with xlsxwriter.Workbook(short := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for line, (text, label) in enumerate([("text", "label"), *rows]):
            sheet.write_row(line, 0, ["LONG" if text is long else text, label])
    with zipfile.ZipFile(short) as old, zipfile.ZipFile(content := io.BytesIO(), "w", compression) as new:
        for member in old.namelist():
            new.writestr(member, old.read(member).replace(b"LONG", long.encode()))
    return content.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(("write", "line"), [(as_csv, 22), (as_json_lines, 21), (as_parquet, 21), (as_workbook, 22)])
def test_a_huge_cell_is_refused_before_any_row_runs(saved, write, line):
    path = saved(write([*ROWS, (("x" * 99 + " ") * 100_000 + ".", "a")]))
    with pytest.raises(DataError, match=f"line {line}: a text has 10,000,001 characters, and the limit is 10,000,000"):
        next(inputs.stream_inputs(path, {}))


def test_a_huge_text_is_refused_wherever_a_model_would_read_it_whole(saved):
    huge = "x" * (limits.LONGEST_TEXT + 1)
    path = saved(as_csv([*ROWS, (huge, "a")]))
    assert "the limit is 10,000,000" in polyseme.inspect(path)["note"]
    with pytest.raises(DataError, match="line 2: a text has 10,000,001"):
        read_inputs(["fine", huge], {})
    with pytest.raises(DataError, match="line 1: a text has 10,000,001"):
        read_examples([[{"source": "a b", "target": huge}]], {"task": "seq2seq"})
    with pytest.raises(DataError, match="line 22: a label has 10,001"):
        read_examples([saved(as_csv([*ROWS, ("a text", "x" * 10_001)]))], {})
    (pairs,) = read_corpus([[("a", "b"), ("a", huge)]], {})
    assert list(pairs.documents()) == [("a", "b")]
    assert "over 10,000,000 characters (line 2)" in pairs.notes()[0]


def test_a_huge_cell_does_no_harm_in_a_corpus_or_in_another_column(saved):
    huge = "x" * (limits.LONGEST_TEXT + 1)
    (source,) = read_corpus([saved(as_json_lines([(huge, "a")]))], {})
    assert "".join(text for (text,) in source.documents()) == huge
    assert read_inputs([{"text": "fine", "image": huge}], {}).texts == [("fine",)]


@pytest.mark.parametrize("closing", ['",b\n', ',b\nsay "hi" now,a\n', ",b\n"], ids=["closed", "stray", "open"])
def test_a_quote_that_stays_open_for_many_parts_is_read_as_in_the_whole_file(saved, monkeypatch, closing):
    monkeypatch.setattr(delimited, "_MOST_HELD", 100_000)
    monkeypatch.setattr(inputs, "PART_CHARACTERS", 10_000)
    path = saved("text,label\n" + "fine,a\n" * 9 + '"it opens' + ",c\nand goes on" * 30_000 + closing + "last,a\n")
    rows = read_inputs(path, {}).table.rows
    assert rows == read_table(path, {}).rows
    assert (len(rows) == 11) == closing.startswith('"')


@pytest.mark.parametrize("run", ["1", "a@", "a@.", " ", '""', "[", "\u0301\u0316", ","])
def test_a_million_of_one_character_in_a_cell(saved, run):
    text = f"a{run * (MILLION // len(run))} z"
    assert read_examples([saved(as_csv([(text, "a"), *ROWS]))], {}).texts[0] == (text.replace('""', '"'),)


def test_a_misplaced_answer_that_occurs_all_through_a_long_context():
    row = {"question": "What?", "context": "é " * 30_000, "answer": "é", "answer_start": 89_997}
    assert read_examples([[row]], {"task": "answer"}).labels == [((59_998, 59_999, ""),)]


@PACKINGS
def test_compressed_files_are_read_and_damage_is_named(saved, packing):
    content = packing.compress(as_csv(ROWS))
    assert read_table(saved(content), {}).rows == list(map(list, ROWS))
    for damaged in (content[:-20], content[:30] + bytes(20) + content[50:]):
        with pytest.raises(DataError, match="damaged or cut short"):
            read_table(saved(damaged), {})


@PACKINGS
@pytest.mark.parametrize(("unit", "limit"), [(b"aa", "8 MiB"), (b"a\n", "2,000,000 rows")])
def test_a_bomb_of_a_gigabyte(saved, monkeypatch, packing, unit, limit):
    if limit == "8 MiB":  # the real one takes two seconds to reach
        monkeypatch.setattr(limits, "_ALWAYS_UNPACKED", 8 << 20)
    path = saved(packing.compress(unit * 250_000) * 2000)
    with pytest.raises(DataError, match=f"200 times its size and over {limit}"):
        polyseme.inspect(path)


def test_bombs_in_workbooks_and_parquet(saved, monkeypatch):
    copies = pa.DictionaryArray.from_arrays(pa.array([0] * 5000), ["a" * MILLION])
    nested = pa.ListArray.from_arrays([0, 5000], pa.StructArray.from_arrays([copies], ["inner"]))
    bombs = [parquet(pa.table({"text": column})) for column in (copies, nested, pa.nulls(3 * MILLION, pa.int8()))]
    for bomb in [*bombs, as_workbook([("a" * MILLION, "a")] * 5000)]:
        with pytest.raises(DataError, match="200 times its size"):
            read_table(saved(bomb), {})
    monkeypatch.setattr(limits, "_ALWAYS_UNPACKED", MILLION)
    with pytest.raises(DataError, match="200 times its size"):
        read_table(saved(as_workbook([("a" * 5 * MILLION, "a")], zipfile.ZIP_DEFLATED)), {})


@pytest.mark.parametrize("cells", [["XFD1048576"], ["A1", "XFD1048576"]])
def test_a_cell_at_a_sheets_far_corner(tmp_path, cells):
    book = openpyxl.Workbook()
    for cell in cells:
        book.active[cell] = "text"
    book.save(path := tmp_path / "far.xlsx")
    with pytest.raises(DataError, match=r"spans over 100,000,000 cells.*Ctrl\+End"):
        read_table(path, {})


def test_a_table_far_down_a_sheet_keeps_its_lines_and_positions(tmp_path):
    book = openpyxl.Workbook()
    for line, (text, label) in enumerate([("text", "label"), *ROWS], 5000):
        book.active[f"C{line}"], book.active[f"D{line}"] = text, label
    book.save(path := tmp_path / "low.xlsx")
    table = read_table(path, {})
    assert (table.columns[2:], table.lines[0], table.rows[0][2:]) == (("text", "label"), 5001, list(ROWS[0]))


@pytest.mark.parametrize("depth", [101, 5000, MILLION])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_deep_json(saved, depth, opening, closing):
    deep = '{"text":' + opening * depth + "[1.5]" + closing * depth + "}"
    table = read_table(saved(as_json_lines(ROWS).decode() + deep), {})
    assert (len(table.rows), [(row.line, row.reason) for row in table.skipped]) == (20, [(21, limits.TOO_DEEP)])
    with pytest.raises(DataError, match="nested over 100 levels"):
        read_inputs(saved(f"[{deep}]"), {})


def test_a_record_that_holds_itself_and_a_number_without_end(saved):
    record = {"text": "fine"}
    record["left"] = record["right"] = record
    with pytest.raises(DataError, match="nested over 100 levels"):
        read_inputs([record], {})
    with pytest.raises(DataError, match="thousands of digits"):
        read_table(saved('[{"text": ' + "1" * MILLION + "}]"), {})


def test_deep_toml(tmp_path):
    (plan := tmp_path / "plan.toml").write_text("models = " + "[" * MILLION + "]" * MILLION)
    with pytest.raises(OptionError, match=r"plan\.toml is nested"):
        polyseme.compare(plan, out=tmp_path / "out")


def test_too_many_columns(saved):
    rows = ("a fine film,a" + ",0" * MILLION + "\n") * 2
    with pytest.raises(DataError, match="1,000,002 columns, and the limit is 20,000"):
        polyseme.inspect(saved(rows))
    with pytest.raises(DataError, match="30,000 columns"):
        polyseme.inspect([{f"field {number}": 0} for number in range(30_000)])
    (skipped,) = read_table(saved(as_csv(ROWS).decode() + "a," * 100_000), {}).skipped
    assert skipped.reason == "more than 2 cells"


def test_rows_that_leave_out_most_of_many_columns(saved):
    header = "text,label," + ",".join(f"c{number}" for number in range(15_000))
    for data in (saved(header + "\nfine,a" * 10_000), [{f"field {number}": 0} for number in range(15_000)]):
        with pytest.raises(DataError, match="empty cells, and the limit is 100,000,000"):
            read_table(data, {})


def test_a_column_for_each_of_10000_labels(saved):
    names = [f"label_{number}" for number in range(10_000)]
    rows = [f"film {row}," + ",".join("01"[at % 3 == row] for at in range(len(names))) for row in range(3)]
    path = saved("\n".join(["text," + ",".join(names), *rows]))
    examples = read_examples([path], {"text": "text", "task": "multilabel"})
    assert examples.labels == [tuple(names[row::3]) for row in range(3)]
