import unicodedata

import pytest

from polyseme.text.script import SAMPLE_CHARACTERS, SAMPLE_TEXTS, non_latin_share, sample


@pytest.mark.parametrize(
    ("texts", "share"),
    [
        ([("Café Việt ＡＢＣ 1º",)], 0),
        ([("한국어", "ㅋㅋ"), ("привет 中文",)], 1),
        (["ab 한글 123!"], 0.5),
        ([unicodedata.normalize("NFD", "ab 한글")], 0.5),
        (["123 😀 \ud800", ""], 0),
        ([], 0),
    ],
)
def test_share_of_letters(texts, share):
    assert non_latin_share(texts) == share


def test_the_sample_is_bounded_and_reaches_the_end_of_sorted_data():
    texts = ["a" * 900] * 999 + ["가" * 900] * 999
    assert sum(map(len, sample(texts))) == SAMPLE_TEXTS * SAMPLE_CHARACTERS
    assert non_latin_share(texts) == 0.5
