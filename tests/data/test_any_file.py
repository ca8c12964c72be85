"""Whatever a file holds, it is read or refused, and never ends in a traceback."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from polyseme.data.corpora import read_corpus
from polyseme.data.inspection import inspect
from polyseme.data.reading import read_table
from polyseme.errors import DataError
from tests.data.reading import read_inputs

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
SCRAPS = [*"\"',;|\t\n\r {}[]:1a가", "text", "label", "\n\n", "B-PER", "O", "__label__", "sep=", "null", '{"text":']
KEYS = st.sampled_from(["text", "label", "tokens", "tags", "question", "context", "answers", "qas", "options", "score"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text("a 1,", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


def read_every_way(path):
    for read in (inspect, lambda path: read_inputs(path, {}), lambda path: read_corpus([path], {})[0].notes()):
        with suppress(DataError):
            read(path)


@quick
@given(st.lists(st.sampled_from(SCRAPS), max_size=30).map("".join))
def test_any_text(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "any text").write_bytes(content.encode())
    read_every_way(path)
    if content.strip():
        lines = content.replace("\r\r\n", "\n").splitlines()
        assert [text for (text,) in read_table(path, {"text": 0}).rows if text.strip()] == [*filter(str.strip, lines)]


@quick
@given(st.lists(st.dictionaries(KEYS, VALUES, min_size=1, max_size=4), min_size=2, max_size=3))
def test_any_records(tmp_path_factory, records):
    (path := tmp_path_factory.getbasetemp() / "any records").write_text("\n".join(map(json.dumps, records)))
    read_every_way(path)
    if "qas" not in json.dumps(records):  # or they are unfolded
        with suppress(DataError):
            assert json.dumps(read_table(path, {}).records) == json.dumps(records)
