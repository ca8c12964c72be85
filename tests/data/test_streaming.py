import csv
import gzip
import io
import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyseme.data import inputs, source
from polyseme.data.inputs import stream_inputs
from polyseme.data.writing import results_file
from polyseme.errors import DataError
from tests.data.reading import read_inputs

TEXTS = [f"the film was good {number}" for number in range(300)]


def in_parts(path, size=1000):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inputs, "PART_CHARACTERS", size)
        patch.setattr(source, "_CHUNK", 7)
        return list(stream_inputs(path, {}))


def summary(parts):
    return (
        {part.table.columns for part in parts},
        [row for part in parts for row in zip(part.table.lines, part.table.rows, part.texts, strict=True)],
        [note for part in parts for note in part.notes()],
    )


@pytest.mark.parametrize(
    "content",
    [
        pytest.param("Report\r\nid,review\r\n" + "".join(f"1,{text}\r\n,\r\n" for text in TEXTS), id="csv"),
        pytest.param("".join(f"{text}\t1\n" for text in TEXTS) + "a late column\t0\tx\n" * 10, id="wider"),
        pytest.param('id\ttext\n1\t"stray\n' + "".join(f'2\t"{text}"\n' for text in TEXTS), id="quotes"),
        pytest.param("".join(f"{text} \n\n" for text in TEXTS) + "\n" * 2000, id="lines"),
        pytest.param("".join(f"{at % 2} {text}\n" for at, text in enumerate(TEXTS)), id="label text"),
        pytest.param("".join(json.dumps({"text": text}) + "\n\n" for text in TEXTS) + '{"late": 1}', id="jsonl"),
        pytest.param("text\n" + "\n".join(TEXTS) + "\n정말 재미있는 영화입니다", id="late korean"),
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_parts_add_up_to_the_whole(saved, content, packed):
    path = saved(gzip.compress(content.encode("cp949")) if packed else content, encoding="cp949")
    parts = in_parts(path)
    assert len(parts) > 3
    assert summary(parts) == summary([read_inputs(path, {})])


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.text('a "\n,').map(lambda text: f"b{text}c"), min_size=1), st.integers(20, 60))
def test_a_quoted_cell_may_lie_across_parts(tmp_path_factory, texts, size):
    texts = TEXTS[:5] + texts
    content = io.StringIO()
    csv.writer(content).writerows([["id", "text"], *enumerate(texts)])
    path = tmp_path_factory.getbasetemp() / "across.csv"
    path.write_bytes(content.getvalue().encode())
    assert [text for part in in_parts(path, size) for (text,) in part.texts] == texts


def test_a_late_bad_row_is_found_before_the_first_part(saved, monkeypatch):
    monkeypatch.setattr(inputs, "PART_CHARACTERS", 1000)
    with pytest.raises(DataError, match="line 9002"):
        next(stream_inputs(saved("id,text\n" + "1,a fine film\n" * 9000 + "2,a,b\n"), {}))


def test_parquet_comes_in_parts(tmp_path):
    texts = [f"text {number}" for number in range(9000)]
    pq.write_table(pa.table({"text": texts}), tmp_path / "a")
    parts = list(stream_inputs(tmp_path / "a", {}))
    assert [part.table.lines[0] for part in parts] == [1, 4097, 8193]
    assert [text for part in parts for (text,) in part.texts] == texts


@pytest.mark.parametrize("row", ["1,{}\n", '{{"text": "{}"}}\n'])
def test_memory_is_level(saved, tmp_path, monkeypatch, row):
    monkeypatch.setattr(inputs, "PART_CHARACTERS", 1000)
    peaks = []
    for count in (400, 4000):
        path = saved("id,text\n" * row.startswith("1") + row.format("a fine film " * 100) * count)
        tracemalloc.start()
        with results_file(tmp_path / "out.csv", {"prediction": str}) as write:
            for part in stream_inputs(path, {}):
                write(part.table, part.texts)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
