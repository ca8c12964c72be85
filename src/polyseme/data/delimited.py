"""Splits text at a separator, and tells quotes that wrap a cell from quotes that are part of it.

The csv module cannot be asked that: it either merges rows at a stray quote or stops there.
"""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from statistics import mode

from polyseme.data.grid import HEADER_DEPTH, count_names
from polyseme.data.labels import is_number, is_usual_label
from polyseme.data.names import label_rank
from polyseme.data.profiles import ends_of, profiles
from polyseme.data.source import Piece
from polyseme.data.table import Parts, Row

FORMATS = {"\t": "tsv", ";": "csv", ",": "csv", "|": "csv"}
_SAMPLE = 100_000
_MOST_HELD = 1 << 23  # characters after an opening quote, before it is looked up whether anything closes it
_IN_QUOTES = r'(?:[^"]++|"")*+'
_MOST_SEARCHES = 100  # of one row, for cells as they would be quoted
_PUNCTUATION = re.compile(r"[,;](?= )|(?<=\d),(?=\d{3}(?!\d))")


def find_separator(text: str, expected: Collection[str]) -> str | None:
    """None for lines that are not a table, though they may be full of commas."""
    sample = _first_lines(text)
    tables = {separator: _cells(sample, separator) for separator in FORMATS}
    names = {separator: _header_names(rows, expected) for separator, rows in tables.items()}
    if max(names.values()) > 1:
        return max(names, key=names.__getitem__)
    first, _, rest = sample.lstrip().partition("\n")
    if not set(first) & set(FORMATS) and count_names([first], expected) and not rest.startswith("\n"):
        return None
    fitting = [separator for separator, rows in tables.items() if _separates(separator, sample, rows)]
    return max(fitting, key=lambda separator: _regularity(tables[separator]), default=None)


def split_rows(pieces: Parts[Piece], separator: str) -> Iterator[list[Row]]:
    doubt = 0  # that quotes are quoting, from all the text so far
    for piece in _whole_rows(pieces, separator):
        rows, stray = _mended_rows(piece.text, separator)
        doubt += stray - piece.text.count('""') - (piece.text.count("\n") - len(rows))
        # Most tab-separated files know no quoting, and in those even a cell wholly in quotes keeps them.
        if separator == "\t" and doubt > 0:
            yield [Row(line, text.split(separator)) for line, text in piece.lines()]
        else:
            yield _placed(rows, piece)


def split_lines(pieces: Parts[Piece], expected: Collection[str]) -> Iterator[list[Row]]:
    """One cell a row. A spreadsheet quotes a single column as it does any other; a plain list of texts does not."""
    has_header = is_plain = False
    for piece in _whole_rows(pieces, "\n"):
        rows = list(_quoted_rows(piece.text, "\n"))
        lines = piece.text.split("\n")
        has_header |= piece.line == 1 and count_names(rows[0].cells, expected) > 0
        is_plain |= any(_breaks(row) or ('"' in row.cells[0] and lines[row.line - 1] == row.cells[0]) for row in rows)
        yield (
            [Row(line, [text]) for line, text in piece.lines()] if is_plain and not has_header else _placed(rows, piece)
        )


def _first_lines(text: str) -> str:
    """A line that would fill the sample alone gives only its ends."""
    lines, size = [], 0
    for found in re.finditer(".*\n", text):
        lines.append(found[0] if len(found[0]) < _SAMPLE else ends_of(found[0]))
        if (size := size + len(lines[-1])) > _SAMPLE:
            break
    return "".join(lines)


def _whole_rows(pieces: Parts[Piece], separator: str) -> Iterator[Piece]:
    """The pieces cut anew, so that none ends inside a quoted cell."""
    ends, opening = re.escape(separator) + r"\n", rf' *+"{_IN_QUOTES}'
    cell = rf'(?:{opening}" *+(?=[{ends}])|(?!{opening}\Z)[^{ends}]*+)'
    rows = re.compile(rf"(?:(?:{cell}(?!\n)[{ends}])*+{cell}\n)*+")
    line, held, open_until = 1, list[str](), 0
    for piece in pieces:
        if held and piece.line > open_until:
            found = rows.match(text := "".join(held))
            end = found.end() if found else 0
            if len(text) - end > _MOST_HELD and not (open_until := _closing(pieces, piece.line, ends)):
                end = len(text)  # the quote is a stray one
            whole, rest = Piece(line, text).cut(end)
            if whole.text:
                yield whole
            line, held = rest.line, [rest.text]
        held.append(piece.text)
    yield Piece(line, "".join(held))


def _closing(pieces: Parts[Piece], line: int, ends: str) -> int:
    """The first line of the piece that closes a quoted cell which is open at `line`, or 0 if none does."""
    after = re.compile(rf'{_IN_QUOTES}(?:(?P<quote>")(?P<end> *+[{ends}])?)?')
    for piece in pieces:
        if piece.line >= line and (found := after.match(piece.text)) and found["quote"]:
            return piece.line if found["end"] else 0
    return 0


def _placed(rows: list[Row], piece: Piece) -> list[Row]:
    return rows if piece.line == 1 else [Row(line + piece.line - 1, cells) for line, cells in rows]


def _mended_rows(text: str, separator: str) -> tuple[list[Row], int]:
    """The rows, and how many of them have a stray quote."""
    rows = list(_quoted_rows(text, separator))
    lines = text.split("\n")
    has_breaks = len(rows) < len(lines) - 1
    width = mode(len(row.cells) for row in rows) if has_breaks else 0
    unbroken = (row for row in rows if not _breaks(row)) if has_breaks else ()
    seen = {placed for row in unbroken for placed in enumerate(row.cells) if placed[1].strip()}
    mended: list[Row] = []
    stray = 0
    for row in rows:
        if '"' not in lines[row.line - 1]:
            mended.append(row)
            continue
        span = lines[row.line - 1 : row.line + _breaks(row)]
        if len(span) > 1 and _swallows_rows(row, span, separator, width, seen):
            mended += [Row(line, part.split(separator)) for line, part in enumerate(span, row.line)]
            stray += 1
        else:
            mended.append(row)
            written = "\n".join(span)
            opened = islice((cell for cell in row.cells if cell.startswith('"')), _MOST_SEARCHES)
            stray += any(cell.replace('"', '""') not in written for cell in opened)
    return mended, stray


def _quoted_rows(text: str, separator: str) -> Iterator[Row]:
    """Quotes count only where they wrap a whole cell. The text must end in a line break."""
    ends = re.escape(separator) + r"\n"
    cell = re.compile(rf'(?: *+"({_IN_QUOTES})" *+|([^{ends}]*+))([{ends}])')
    line, start = 1, 0
    while (end := text.find("\n", start)) >= 0:
        if '"' in (whole := text[start:end]):
            cells = []
            for match in cell.finditer(text, start):
                quoted, plain, after = match.groups()
                cells.append(plain if quoted is None else quoted.replace('""', '"'))
                if after == "\n":
                    break
            yield Row(line, cells)
            line, start = line + text.count("\n", start, match.end()), match.end()
        else:
            yield Row(line, whole.split(separator))
            line, start = line + 1, end + 1


def _swallows_rows(row: Row, span: list[str], separator: str, width: int, seen: set[tuple[int, str]]) -> bool:
    """Whether two stray quotes have joined lines that are each a full row."""
    if any(line and line.count(separator) + 1 < width for line in span):
        return False
    # A text may well have a comma in each of its lines, but not the labels of other rows between them.
    quoted = {piece for cell in row.cells if "\n" in cell for piece in cell.replace("\n", separator).split(separator)}
    placed = ((column, piece) for line in span for column, piece in enumerate(line.split(separator)) if piece in quoted)
    return separator == "\t" or not seen.isdisjoint(placed)


def _breaks(row: Row) -> int:
    return "".join(row.cells).count("\n")


def _cells(text: str, separator: str) -> list[list[str]]:
    return [row.cells for row in _quoted_rows(text, separator) if any(map(str.strip, row.cells))]


def _header_names(rows: list[list[str]], expected: Collection[str]) -> int:
    """The most column names in a row that has a table under it. A text, too, may read `question, comment`."""
    most = 0
    for at, cells in enumerate(rows[:HEADER_DEPTH]):
        below = rows[at + 1 :]
        # Rows whose label is yet to be filled in may lack the separator before it.
        opens = at == 0 and (not below or label_rank(cells[-1]))
        if opens or sum(len(row) > 1 for row in below) > len(below) / 2:
            most = max(most, count_names(cells, expected))
    return most


def _separates(separator: str, sample: str, rows: list[list[str]]) -> bool:
    """Whether most lines are split by it, at places where a writer would not have put it."""
    split = [cells for cells in rows if len(cells) > 1]
    for edge in (0, -1):
        if sum(is_number(cells[edge]) or is_usual_label(cells[edge]) for cells in split) > max(1, 0.7 * len(rows)):
            return True
    unpunctuated = _cells(_PUNCTUATION.sub("", sample), separator)
    if sum(len(cells) > 1 for cells in unpunctuated) <= 0.7 * len(unpunctuated):
        return False
    if separator != "," or '",' in sample or ',"' in sample:
        return True
    # Many write no space after a comma, so some column must also hold other things than pieces of sentences.
    columns = profiles(split, min(map(len, split), default=0))
    return any(column.codes or column.classes or column.words == 1 for column in columns)


def _regularity(rows: list[list[str]]) -> float:
    widths = [len(cells) for cells in rows]
    return widths.count(mode(widths)) / len(widths)
