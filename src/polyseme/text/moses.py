"""Words as Moses splits them, which is how XLM's training text was prepared."""

import unicodedata
from functools import cache
from typing import Any

from polyseme.errors import ModelError
from polyseme.extras import needing

DEFAULT_LANGUAGE = "en"
OTHER_SEGMENTERS = {"ja": "KyTea", "th": "PyThaiNLP", "zh": "Jieba"}  # XLM used these in place of Moses
PLAIN_ROMANIAN = str.maketrans("ĂăÂâÎîȘșŞşȚțŢţ", "AaAaIiSsSsTtTt")


def words(text: str, language: str | None, folds: bool) -> list[str]:
    normalizer, tokenizer = tools(language or DEFAULT_LANGUAGE)
    text = _without("C", normalizer.normalize(text))  # control characters, newlines among them
    if language == "ro":
        text = text.translate(PLAIN_ROMANIAN)
    text = " ".join(tokenizer.tokenize(text, escape=False))
    return (_without("Mn", unicodedata.normalize("NFD", text.lower())) if folds else text).split()


@cache
def tools(language: str) -> tuple[Any, Any]:
    """Neither keeps anything between calls, so threads may share them."""
    with needing("xlm", "This model's tokenizer", ModelError):
        from sacremoses import MosesPunctNormalizer, MosesTokenizer
    return MosesPunctNormalizer(language, pre_replace_unicode_punct=True), MosesTokenizer(language)


def _without(category: str, text: str) -> str:
    return "".join(character for character in text if not unicodedata.category(character).startswith(category))
