import json
import subprocess
import sys
from pathlib import Path

import pytest

from polyseme.data.inspection import inspect
from polyseme.errors import DataError, OptionError

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_report(saved):
    report = inspect(saved("id,문장,라벨\n1,좋다,10\n2,싫다,2\n3,그냥,\n4,최고,10\n"), sheet=None)
    assert json.loads(json.dumps(report)) == {
        "rows": 3,
        "task": "classify",
        "labels": {"2": 1, "10": 2},
        "format": "csv",
        "encoding": "utf-8",
        "columns": ["id", "문장", "라벨"],
        "text": ["문장"],
        "label": "라벨",
        "skipped": [{"line": 4, "reason": "no label"}],
        "note": None,
    }
    assert list(report["labels"]) == ["2", "10"]


def test_the_example_files():
    assert inspect(EXAMPLES / "reviews.csv")["labels"] == {"negative": 120, "positive": 120}
    assert inspect(EXAMPLES / "test.csv")["rows"] == 40
    report = inspect(EXAMPLES / "new.csv")
    assert (report["rows"], report["task"], report["text"]) == (8, None, ["review"])
    assert "no label column" in report["note"]


def test_a_wrong_flag_is_an_error_not_a_note():
    with pytest.raises(DataError, match="no column 'mood'"):
        inspect(EXAMPLES / "test.csv", label="mood")
    with pytest.raises(OptionError, match="'label'"):
        inspect(EXAMPLES / "test.csv", lable="sentiment")


def test_nothing_heavy_is_imported():
    code = "import sys; from polyseme.data.inspection import inspect; inspect(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, EXAMPLES / "test.csv"], text=True).split()
    assert {"torch", "pandas", "polars", "datasets", "sklearn"}.isdisjoint(loaded)
