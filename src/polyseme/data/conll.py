"""A token on each line and a blank line after each sentence: CoNLL and CoNLL-U."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import mode
from typing import Any

from polyseme.data.labels import tidy
from polyseme.data.records import from_records
from polyseme.data.table import Row, Skipped, Table

_SAMPLE = 100_000
_ENTITY_TAG = re.compile(r"[O-]|[BIESLUM][-_]\S+|\S+[-_][BI]|[BI]")
_UPPER_TAG = re.compile(r"[A-Z][A-Z\d$+|_-]*|[^\w\s]+|-[A-Z]+-")
_COMMENT = re.compile(r"#+[^\S\t]+\S")
_SPACES = re.compile(" +")
_WORD_ID = re.compile(r"\d+(?:[-.]\d+)?")
_TOKEN_NAMES = {"token", "tokens", "word", "words", "form", "char", "토큰", "단어", "어절"}
_TAG_NAMES = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "pos", "태그", "라벨", "품사"}


def is_conll(text: str, expected: bool) -> bool:
    """`expected` is for a model that tags: it needs less evidence that lines are tokens."""
    sentences = [rows for _, rows in _sentences(_without_header(text[:_SAMPLE])[0]) if rows]
    rows = [row.cells for sentence in sentences for row in sentence]
    if not rows:
        return False
    if _is_conllu(sentences):
        return True
    width = mode(map(len, rows))
    fitting = [cells for cells in rows if len(cells) == width]
    at = _token_column(sentences, width)
    if len(rows) < 2 or sum(" " not in cells[at].strip() for cells in fitting) < 0.75 * len(rows):
        return False
    tags = [cells[-1] for cells in fitting] if width > at + 1 else []
    marks_spans = any(len(tag) > 2 and _ENTITY_TAG.fullmatch(tag) for tag in tags)
    if _mostly(_ENTITY_TAG, tags) and (marks_spans or len(sentences) > 1) and (len(sentences) > 1 or "O" in tags):
        return True
    if len(sentences) < 2 or not 2 <= len(rows) / len(sentences) <= 100 or len(fitting) < 0.98 * len(rows):
        return False
    stops = sum(sentence[-1].cells[at : at + 1] in (["."], ["?"], ["!"], ["。"]) for sentence in sentences)
    if stops > len(sentences) / 2:
        return True
    return _mostly(_UPPER_TAG, tags) and (expected or len(set(tags)) > 5) if tags else expected


def read_conll(name: str, encoding: str, text: str) -> Table:
    text, skipped = _without_header(text)
    commented = [(comments, rows) for comments, rows in _sentences(text) if rows]
    sentences = [rows for _, rows in commented]
    is_conllu = _is_conllu(sentences)
    width = 10 if is_conllu else mode(len(row.cells) for rows in sentences for row in rows)
    at = _token_column(sentences, width)
    lengths = [len(tidy(row.cells[at])) for rows in sentences for row in rows if len(row.cells) == width]
    is_characters = sum(length <= 1 for length in lengths) > 0.98 * len(lengths)
    items: list[tuple[int, object]] = [(row.line, row) for row in skipped]
    for comments, rows in commented:
        if odd := next((row for row in rows if len(row.cells) != width), None):
            items.append((odd.line, Skipped(odd.line, f"a sentence with a line not of {width} columns", True)))
        else:
            cells = [row.cells for row in rows]
            record = _universal(comments, cells) if is_conllu else _tagged(cells, at, is_characters)
            items.append((rows[0].line, record))
    table = from_records(name, "conllu" if is_conllu else "conll", encoding, items)
    return table if table.columns else replace(table, columns=("tokens", "text"))


def _sentences(text: str) -> Iterator[tuple[list[str], list[Row]]]:
    """The comments and the token lines of each."""
    lines = enumerate(text.split("\n"), 1)
    for is_break, group in groupby(lines, lambda line: not line[1].strip() or line[1].startswith("-DOCSTART-")):
        if not is_break:
            numbered = list(group)
            rows = [Row(line, _cells(part)) for line, part in numbered]
            start = next((at for at, row in enumerate(rows) if not _is_comment(numbered[at][1], row.cells)), len(rows))
            yield [part for _, part in numbered[:start]], rows[start:]


def _cells(line: str) -> list[str]:
    # A token may be a space, but then a tab follows it.
    if "\t" in line.rstrip():
        return [cell.strip(" ") or " " for cell in line.rstrip().split("\t")]
    return _SPACES.split(line.strip(" \t"))


def _is_comment(line: str, cells: list[str]) -> bool:
    """A sentence may start with the token #, as in `# O`."""
    is_token = "\t" not in line and all(_ENTITY_TAG.fullmatch(cell) or _UPPER_TAG.fullmatch(cell) for cell in cells[1:])
    return bool(_COMMENT.match(line)) and not is_token


def _without_header(text: str) -> tuple[str, list[Skipped]]:
    first, end, rest = text.partition("\n")
    names = first.lower().split()
    if _TOKEN_NAMES.intersection(names[:2]) and names[-1] in _TAG_NAMES:
        return end + rest, [Skipped(1, "the header")]
    return text, []


def _mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return sum(pattern.fullmatch(cell) is not None for cell in cells) > 0.9 * len(cells)


def _is_conllu(sentences: list[list[Row]]) -> bool:
    rows = [row.cells for sentence in sentences for row in sentence]
    words = sum(len(cells) == 10 and bool(_WORD_ID.fullmatch(cells[0])) and "_" in cells for cells in rows)
    return words > len(rows) / 2 and _mostly(re.compile(r"1|1-\d+|0\.1"), [rows[0].cells[0] for rows in sentences])


def _token_column(sentences: list[list[Row]], width: int) -> int:
    """The second, where the first counts the tokens."""
    counted = sum(row.cells[0] in (str(at), str(at + 1)) for sentence in sentences for at, row in enumerate(sentence))
    return int(width > 1 and counted > 0.75 * sum(map(len, sentences)))


def _tagged(rows: list[list[str]], at: int, is_characters: bool) -> dict[str, Any]:
    tokens, *tags = list(map(list, zip(*rows, strict=True)))[at:]
    names = ["tags" if place == len(tags) else f"tags {place}" for place in range(1, len(tags) + 1)]
    return {
        "tokens": tokens,
        **dict(zip(names, tags, strict=True)),
        "text": ("" if is_characters else " ").join(tokens),
    }


def _universal(comments: list[str], rows: list[list[str]]) -> dict[str, Any]:
    """The tokens are the syntactic words: a multi-word token such as 3-4 and an empty node such as 3.1 have no tags."""
    words = [cells for cells in rows if cells[0].isdecimal()]
    stated = (found[1] for comment in comments if (found := re.match(r"# *text *= *(.*\S)", comment)))
    return {
        "text": next(stated, None) or _surface(rows),
        "tokens": [cells[1] for cells in words],
        "upos": [cells[3] for cells in words],
        "xpos": [cells[4] for cells in words],
    }


def _surface(rows: list[list[str]]) -> str:
    text, covered = "", 0
    for word_id, form, *_, remarks in rows:
        last = word_id.rpartition("-")[2]
        if last.isdecimal() and int(last) > covered:
            text += form + ("" if "SpaceAfter=No" in remarks.split("|") else " ")
            covered = int(last)
    return text.rstrip()
