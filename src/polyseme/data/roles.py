"""Columns that only some tasks have: words, a question and its context, choices, a source and its outputs.

Each function gives nothing where the table has no such columns.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import product

from polyseme.data import names
from polyseme.data.cells import as_bit
from polyseme.data.lookup import Column, Key, candidates, described, first_called, keys_of, name_of
from polyseme.data.table import Table
from polyseme.options import Task

_MOST_TEXTS = 30  # columns, among which a pair is looked for


def words_column(table: Table) -> Key | None:
    """A list of words or characters in each row."""
    found = (first_called(table, [name]) for name in (*names.WORDS, "text", "sentence", "문장"))
    return next((key for key in found if key and described(table, key).holds.lists), None)


def question_and_context(table: Table) -> tuple[Key, ...]:
    question, context = first_called(table, names.QUESTIONS), first_called(table, names.CONTEXTS)
    return (question, context) if question and context else ()


def anchor_and_match(table: Table) -> tuple[Key, ...]:
    pairs = ((first_called(table, [first]), first_called(table, [second])) for first, second in names.MATCHES)
    return next(((first, second) for first, second in pairs if first and second), ())


def textual(table: Table, taken: Collection[Key | None] = ()) -> list[Column]:
    """Columns that could be a text, however short."""
    found = candidates(table, taken)
    return [each for each in found if each.holds.filled > 0.5 and not each.holds.codes and each.holds.mean(len) > 1.5]


def series(table: Table) -> dict[str, tuple[Key, ...]]:
    """Columns that are numbered or lettered, such as `ending0` and `ending1`, by their stem."""
    members = defaultdict(list)
    for key in keys_of(table) if table.has_header else ():
        if numbered := names.numbered(name_of(table, key)):
            members[numbered[0]].append((numbered[1], key))
    ordered = {stem: sorted(found, key=lambda member: member[0]) for stem, found in members.items()}
    return {stem: tuple(key for _, key in found) for stem, found in ordered.items()}


def choice_columns(table: Table) -> tuple[Key, ...]:
    """One with a list of choices in each row, or one for each choice."""
    if (key := first_called(table, names.CHOICE_LISTS)) and described(table, key).holds.lists:
        return (key,)
    return next((keys for stem, keys in series(table).items() if len(keys) > 1 and names.is_choice(stem)), ())


def context_and_choices(table: Table, label: Key | None) -> tuple[Key, ...]:
    """The choices come last. The columns before them make up the context."""
    choices = choice_columns(table)
    others = textual(table, [*choices, label, first_called(table, names.RIGHT_CHOICES)])
    if not choices:
        while len(others) > 3 and others[0].holds.classes:
            others.pop(0)
        is_whole = len(others) > 2 or (len(others) == 2 and others[1].holds.lists)
        return tuple(column.key for column in others) if is_whole else ()
    if opening := first_called(table, ["startphrase", "ctx"]):  # their parts are in the table too
        return opening, *choices
    passages = [name for name in names.CONTEXTS if name not in names.QUESTIONS]
    asked = [first_called(table, passages), first_called(table, names.QUESTIONS)]
    story = [column.key for column in others if names.text_rank(column.name) > 1]
    context = [key for key in asked if key] or story or [column.key for column in others if not column.holds.classes]
    return (*context, *choices) if context else ()


def split_choices(table: Table, columns: Sequence[Key]) -> tuple[Sequence[Key], Sequence[Key]]:
    """Those of the context, and those of the choices."""
    known = choice_columns(table)
    context = [key for key in columns if key not in known]
    if 0 < len(context) < len(columns):
        return context, [key for key in columns if key in known]
    at = len(columns) - 1 if described(table, columns[-1]).holds.lists else 1
    return columns[:at], columns[at:]


def references(table: Table, name: str) -> tuple[Key, ...]:
    """The column of this name, else its series, as `summary1` and `summary2` stand for `summary`."""
    stem = (names.numbered(name) or (names.plain(name), 0))[0]
    return (key,) if (key := first_called(table, [stem])) else series(table).get(stem, ())


def source_and_outputs(table: Table) -> tuple[tuple[Key, ...], tuple[Key, ...], Task] | None:
    """By their names, which also tell whether the output rewrites the source or goes on from it."""
    if not table.has_header:
        return None
    languages = [key for key in keys_of(table) if names.is_language(name_of(table, key))]
    if len(languages) == 2 and not any(described(table, key).holds.codes for key in languages):
        return (languages[0],), (languages[1],), "seq2seq"
    for sources, outputs, task in names.REWRITINGS:
        written = next(filter(None, (references(table, name) for name in outputs)), ())
        found = (first_called(table, [name], written) for name in sources)
        # A column called source often says where a row came from.
        columns = sorted((described(table, key) for key in found if key), key=lambda column: column.holds.classes)
        if written and columns:
            source = columns[0].key
            detail = first_called(table, ["input", "context", "입력"], [source]) if task == "lm" else None
            return (source, detail) if detail else (source,), written, task
    return None


def is_named_by_class(table: Table, source: Key, output: Key) -> bool:
    """Whether the output is one of a few short values, each shared by several sources."""
    sources, outputs = described(table, source).holds, described(table, output).holds
    return outputs.numbers or (outputs.short and len(outputs.values) <= 0.7 * len(sources.values))


def named_pair(columns: list[Column]) -> tuple[Key, ...]:
    known = [column for column in columns if names.is_known(column.name)]
    firsts = [column for column in known if not names.label_rank(column.name)]
    pairs = [
        (first.key, second.key)
        for first, second in product(firsts if len(firsts) <= _MOST_TEXTS else (), known)
        if names.are_pair(first.name, second.name)
        # `target` is more often a label.
        and not (names.label_rank(second.name) and any(c.holds.words < 3 or c.holds.classes for c in (first, second)))
    ]
    return pairs[0] if len(pairs) == 1 else ()


def bit_columns(columns: list[Column]) -> list[Column]:
    """Those that hold only 0 and 1, but for the odd slip."""
    return [column for column in columns if column.holds.mean(lambda value: as_bit(value) is not None) > 0.9]
