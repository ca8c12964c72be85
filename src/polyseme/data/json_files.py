"""Tables from JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from polyseme.data.limits import TOO_DEEP
from polyseme.data.questions import Item, nested_format, unfolded
from polyseme.data.records import SpelledFloat, from_record_parts, from_records, from_texts
from polyseme.data.source import Piece
from polyseme.data.table import EMPTY_ROW, Parts, Skipped, Table
from polyseme.errors import DataError

_decode = json.JSONDecoder(parse_float=SpelledFloat, strict=False).decode


def parse(text: str) -> Any:
    """Raises only JSONDecodeError."""
    try:
        return _decode(text)
    except json.JSONDecodeError:
        raise
    except RecursionError:
        raise json.JSONDecodeError(TOO_DEEP, text, 0) from None
    except ValueError:
        raise json.JSONDecodeError("a number has thousands of digits", text, 0) from None


def is_json(text: str) -> bool:
    """Even under a comment or a code fence, which is then reported as a bad line."""
    return re.match(r'\s*+(?:(?://|#|```).*\n)*+\s*+(?:\{\s*["}]|\[\s*+(?:[{\]]|\[?\s*"))', text) is not None


def read_json(name: str, encoding: str, pieces: Parts[Piece]) -> Parts[Table]:
    if pieces.is_whole or not _is_json_lines(pieces.first):
        try:
            return Parts.of(_from_document(name, encoding, parse("".join(piece.text for piece in pieces))))
        except json.JSONDecodeError as error:
            if not _is_json_lines(pieces.first):
                raise DataError(
                    f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}). "
                    "Mend it, or pass --text 0 if each line is a text."
                ) from None
    nested = nested_format(next((item for _, item in _parsed(pieces.first) if isinstance(item, Mapping)), None))
    parts = pieces.map(lambda piece: list(unfolded(_parsed(piece), nested) if nested else _parsed(piece)))
    return from_record_parts(name, nested or "jsonl", encoding, parts)


def _is_json_lines(piece: Piece) -> bool:
    if piece.text.lstrip().startswith("["):
        return False
    items = [item for _, item in _parsed(piece) if not isinstance(item, Skipped) or item.malformed]
    return 3 * sum(isinstance(item, Mapping) for item in items) >= len(items)


def _parsed(piece: Piece) -> Iterator[Item]:
    for line, text in piece.lines():
        try:
            yield line, parse(text) if text.strip() else Skipped(line, EMPTY_ROW)
        except json.JSONDecodeError as error:
            yield line, Skipped(line, TOO_DEEP if error.msg == TOO_DEEP else "not valid JSON", malformed=True)


def _from_document(name: str, encoding: str, document: Any) -> Table:
    items = document if isinstance(document, list) else _wrapped_rows(document)
    if nested := next(filter(None, map(nested_format, items)), None):
        return from_records(name, nested, encoding, renumbered(unfolded(enumerate(items, 1), nested)))
    if any(isinstance(item, Mapping) for item in items):
        return from_records(name, "json", encoding, enumerate(items, 1))
    return from_texts(name, "json", encoding, items)


def renumbered(items: Iterator[Item]) -> Iterator[Item]:
    for position, (_, item) in enumerate(items, 1):
        yield position, replace(item, line=position) if isinstance(item, Skipped) else item


def _wrapped_rows(document: dict[str, Any]) -> list[Any]:
    """The rows of `{"data": [...]}`. Any other object is itself one row."""
    lists = [value for value in document.values() if value and isinstance(value, list) and isinstance(value[0], dict)]
    return lists[0] if len(lists) == 1 and not nested_format(document) else [document]
