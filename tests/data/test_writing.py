import csv
import json
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyseme.data.reading import read_table
from polyseme.data.writing import check_output, results_file, write_results, write_rows
from polyseme.errors import DataError, OutputError

SUFFIXES = [".csv", ".tsv", ".jsonl", ".xlsx", ".parquet"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_written_reads_back(tmp_path, suffix):
    texts = [
        "똠방각하 😀",
        "=1+1",
        "'=1",
        "-_-",
        "007",
        'a, "b"\nc\td',
        "<script>",
        "<r>a & b</r>",
        "\x1b[31m",
        "http://a.b",
        "",
    ]
    path = tmp_path / f"결과{suffix}"
    write_rows(path, ["text", "label", "label"], ([text, "-1", np.float32(0.5)] for text in texts))
    table = read_table(path, {})
    assert (table.columns, table.rows) == (("text", "label", "label (3)"), [[text, "-1", "0.5"] for text in texts])


@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(st.lists(st.text("a가1 '\"=-,;\n"), min_size=1, max_size=6), st.sampled_from(SUFFIXES))
def test_any_text_reads_back(tmp_path_factory, texts, suffix):
    path = tmp_path_factory.getbasetemp() / f"rows{suffix}"
    rows = [[text.strip(), "x"] for text in texts]
    write_rows(path, ["text", "label"], rows)
    assert read_table(path, {}).rows == rows


def test_csv_opens_in_excel_with_korean_and_without_formulas(tmp_path):
    write_rows(tmp_path / "a.csv", ["=name"], [["=1+1"], ["@x"], ["\t+x"], ["-1"], [-0.5]])
    content = (tmp_path / "a.csv").read_text(encoding="utf-8")
    assert [cell for (cell,) in csv.reader(content.splitlines())] == [
        "\ufeff'=name",
        "'=1+1",
        "'@x",
        "'\t+x",
        "-1",
        "-0.5",
    ]


def test_apostrophes_in_other_files_are_text(saved):
    assert read_table(saved("text,label\n'-' 좋다,a\n-_- 싫다,b\n"), {}).rows[0][0] == "'-' 좋다"


def test_types_survive(tmp_path):
    for suffix in (".xlsx", ".jsonl"):
        write_rows(tmp_path / f"a{suffix}", ["text", "score"], [["=1+1", 0.25]])
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), (0.25, "n")]
    assert json.loads((tmp_path / "a.jsonl").read_text()) == {"text": "=1+1", "score": 0.25}


@pytest.mark.parametrize(("row", "limit"), [(["x" * 32_768], "32,767"), ([1.0] * 16_385, "16,384")])
def test_excel_limits_are_errors_that_spare_the_earlier_file(tmp_path, row, limit):
    path = tmp_path / "a.xlsx"
    path.write_text("earlier")
    with pytest.raises(OutputError, match=rf"a\.xlsx: row 2 .*{limit}.*\.csv"):
        write_rows(path, ["text"], [row])
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


@pytest.mark.parametrize("count", [1, 2])
def test_json_lines_keep_their_values(saved, tmp_path, count):
    records = [{"id": 7, "text": "\ud83d", "ok": True, "tags": ["a, b"], "meta": {"x": None}}, {"text": "b"}][:count]
    table = read_table(saved("\n".join(map(json.dumps, records))), {})
    write_results(tmp_path / "a.jsonl", table, [0.50001] * count, {"prediction": lambda _: "yes", "score": float})
    written = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert written == [record | {"prediction": "yes", "score": 0.5} for record in records]


def write_in_two_parts(path, table):
    with results_file(path, {"labels": lambda found: found[0], "spans": lambda found: found[1]}) as write:
        write(table, [([], None)])
        write(table, [(["a", "나"], [{"text": "좋다", "score": 0.123456}])])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_lists_in_flat_formats(saved, tmp_path, suffix):
    write_in_two_parts(tmp_path / f"a{suffix}", read_table(saved("text\ngood\n"), {}))
    table = read_table(tmp_path / f"a{suffix}", {})
    assert (table.rows, table.skipped) == (
        [["good", "", ""], ["good", "a, 나", '[{"text": "좋다", "score": 0.1235}]']],
        [],
    )


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_lists_stay_lists_though_the_first_part_has_none(saved, tmp_path, suffix):
    write_in_two_parts(tmp_path / f"a{suffix}", read_table(saved("text\ngood\n"), {}))
    assert read_table(tmp_path / f"a{suffix}", {}).records == [
        {"text": "good", "labels": [], "spans": None},
        {"text": "good", "labels": ["a", "나"], "spans": [{"text": "좋다", "score": 0.1235}]},
    ]


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "id": pa.array([1, None], pa.int8()),
        "price": [Decimal("1.50"), None],
        "meta": [{"x": [1], "y": 2}, None],
    }
    source = pa.table(columns | {"text": pa.array(["a", "b"]).dictionary_encode(), "at": pa.array([0, 1], pa.date32())})
    pq.write_table(source, tmp_path / "in.parquet")
    for name in ("out.parquet", "out.jsonl"):
        write_results(tmp_path / name, read_table(tmp_path / "in.parquet", {}), ["x", "y"], {"text": str})
    assert pq.read_table(tmp_path / "out.parquet") == source.append_column("text (6)", [["x", "y"]])
    record = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    assert list(record.values()) == [1, "1.50", {"x": [1], "y": 2}, "a", "1970-01-01", "x"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_after_some_parts_leaves_nothing(saved, tmp_path, suffix):
    source = saved("text\ngood\n")
    with pytest.raises(KeyboardInterrupt), results_file(tmp_path / f"a{suffix}", {"prediction": str}) as write:
        write(read_table(source, {}), ["x"])
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [source]


def test_parquet_without_pyarrow_gives_the_command(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(OutputError, match='pip install "pyarrow'):
        check_output("a.parquet")
    with pytest.raises(DataError, match='pip install "pyarrow'):
        read_table(saved(b"PAR1\x15"), {})


def test_the_source_is_not_written_over(saved, tmp_path, monkeypatch):
    source = saved("text\ngood\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OutputError, match="is the data itself"):
        check_output("data.csv", source)
    check_output("other.csv", source)
    check_output(source, ["data.csv"])
    check_output(source, "no file\0")


def test_outputs_are_refused_early(tmp_path):
    check_output(tmp_path / "A.CSV")
    with pytest.raises(OutputError, match=r"\.csv, \.tsv, \.jsonl, \.xlsx"):
        check_output(tmp_path / "a.doc")
    with pytest.raises(OutputError, match="is a folder"):
        check_output(tmp_path)
