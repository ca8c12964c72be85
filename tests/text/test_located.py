import json
import unicodedata

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from polyseme.text.located import learn_cuts
from polyseme.text.script import clean
from polyseme.text.tokenizer import Tokenizer
from polyseme.text.words import find_words, learn_joined, whole_words
from tests.text.stand_ins import KINDS

CHANGEABLE = "ae \n한😀\u1112\u1161\u11ab\u0301\u0316\u0323\u0344\u0958\u0f73\u212b\ud83d"


def load(folder):
    config = json.loads((folder / "config.json").read_text()) if (folder / "config.json").exists() else {}
    return Tokenizer.load(folder, limit=64, segments=0, config=config)


def slices(tokenizer, text, cuts=None):
    [tokens] = tokenizer.locate([text], cuts or {})
    return [text[start:end] for start, end in zip(tokens.starts, tokens.ends, strict=True)]


@pytest.mark.parametrize("kind", KINDS)
def test_offsets_are_code_points_into_the_original(stand_in, kind):
    tokenizer, text = load(stand_in(kind)[0]), "😀  the film\t한국어 공부 was good"
    [tokens, nothing] = tokenizer.locate([text, ""])
    assert tokens.ids.tolist() == tokenizer.pieces([text])[0].tolist()
    assert not len(nothing.ids)
    solid = tokens.ends > tokens.starts
    covered = {at for start, end in zip(tokens.starts, tokens.ends, strict=True) for at in range(start, end)}
    assert covered == {at for at, letter in enumerate(text) if not letter.isspace()}
    assert text.index("was") in tokens.starts[solid]
    decomposed = slices(tokenizer, unicodedata.normalize("NFD", text))
    assert [unicodedata.normalize("NFC", piece) for piece in decomposed] == slices(tokenizer, text)


@pytest.fixture(scope="module")
def byte_level(tokenizer_folder):
    return load(tokenizer_folder("bytes"))


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.text(st.sampled_from(CHANGEABLE), max_size=12))
@example("a" + "\u0316" * 6 + "\u0301 e")
@example("a" + "\u0316" * 40 + "\u0301 e")
def test_any_texts_tokens_lie_in_order_over_all_its_letters(byte_level, text):
    [tokens] = byte_level.locate([text])
    assert tokens.ids.tolist() == byte_level.pieces([text])[0].tolist()
    assert (np.diff(tokens.starts) >= 0).all()
    bounds = dict.fromkeys(zip(tokens.starts, tokens.ends, strict=True))
    assert "".join("".join(clean(text[start:end]) for start, end in bounds).split()) == "".join(clean(text).split())


def test_bytes_share_their_character_and_blanks_are_empty(tokenizer_folder):
    assert slices(load(tokenizer_folder("bytes")), "b a 한") == ["b", "a", "", "한", "한", "한"]
    assert slices(load(tokenizer_folder("unigram")), "a 한국") == ["a", "", "한", "국"]
    assert slices(load(tokenizer_folder("wordpiece")), "\ud83d\ude00 \ud83d ab")[-2:] == ["a", "b"]


def test_a_token_that_straddles_a_border_is_cut(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\n대전에서\n대전\n##에서\n왔다\nab\na\n##b", "utf-8")
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    tokenizer, text = load(tmp_path), "대전에서 왔다 ab"
    cuts = learn_cuts([(text, *tokenizer.locate([text]), [0, 2, 9])])
    assert cuts == {3: "에서"}
    assert tokenizer.locate([text], cuts)[0].ids.tolist() == [4, 5, 6, 7]
    decomposed = [unicodedata.normalize("NFD", piece) for piece in ("대전", "에서")]
    assert slices(tokenizer, "".join(decomposed), cuts) == decomposed


@pytest.mark.parametrize(
    "spaced",
    [
        "@ kim don ' t see the well - known U . S . café ( 3 . 5 ) . . .",
        "@kim don't see the well-known U.S. café ( 3.5 ) ...",
        "@kim do n't see the well - known U.S. café ( 3.5 ) ...",
    ],
)
def test_running_text_is_split_as_the_file_was(spaced):
    text = unicodedata.normalize("NFD", "@kim don't see the well-known U.S. café (3.5)...")
    found = find_words(text, learn_joined([spaced.split()]))
    assert [unicodedata.normalize("NFC", text[start:end]) for start, end in found] == spaced.split()


def test_only_spaced_scripts_are_widened():
    text = "Oslo, 광주에서 2003년"
    widened = [text[slice(*whole_words(text, *span))] for span in np.array([(1, 3), (6, 8), (12, 14)])]
    assert widened == ["Oslo", "광주", "2003"]
