"""`evaluate` on word pairs and analogies, and for static vectors on pairs of sentences."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from polyseme.data.examples import skipped_notes
from polyseme.data.table import Data
from polyseme.data.word_tests import Analogies, WordPairs, read_word_test
from polyseme.errors import DataError, OptionError
from polyseme.files import Place, as_path
from polyseme.metrics.words import accuracy, correlations
from polyseme.options import InputOptions
from polyseme.packing import Ints
from polyseme.reports.terminal import progress, say
from polyseme.spec import StaticSpec
from polyseme.tasks import evaluation
from polyseme.tasks.call import Call
from polyseme.tasks.embed import Embed
from polyseme.tasks.word_table import WordTable

_COMMONEST = 300_000  # words that take part, as in gensim and most papers
_QUESTIONS_AT_ONCE = 256


def read(call: Call, data: Data) -> WordPairs | Analogies | None:
    """The test that `data` is, unless the model's task or an option asks for something else."""
    if call.description.task or call.options.keys() - {"encoding"}:
        return None
    encoding = call.options.get("encoding")
    return read_word_test(data, encoding) if isinstance(encoding, str | None) else None


@torch.no_grad()
def evaluate(call: Call, table: WordTable, test: WordPairs | Analogies, report: Place | None) -> dict[str, Any]:
    """A row with a word that the model lacks counts in `rows`, but neither in `covered` nor in the scores."""
    if report is not None:
        raise OptionError("--report has no page for word pairs or analogies. Leave it out.")
    say(*skipped_notes(test.name, test.skipped))
    scores = _on_pairs(call, table, test) if isinstance(test, WordPairs) else _on_analogies(table, test)
    return {"rows": len(test.words), **scores}


def is_for_sentences(call: Call) -> bool:
    return isinstance(call.backbone, StaticSpec) and not call.description.task


def evaluate_sentences(call: Call, data: Data, report: Place | None) -> dict[str, Any]:
    """The cosines of the sentences' mean vectors, against their scores."""
    call.require_only(InputOptions, "holds word vectors")
    uses = (
        f"{call.name} holds word vectors, which are scored on `word word score` rows, on analogies, or on scored pairs "
        f"of sentences. For other data, train a task first: polyseme finetune DATA --model {call.name} --out DIR"
    )
    call.task = "embed"
    try:
        examples = call.examples(data)
    except DataError as error:
        raise DataError(f"{uses}\n{error}") from error
    if None in examples.labels:
        raise DataError(f"{uses}\n{examples.name} has no column of scores.")
    return evaluation.evaluate(Embed(call), examples, None if report is None else as_path(report))


def _on_pairs(call: Call, table: WordTable, pairs: WordPairs) -> dict[str, Any]:
    words = dict.fromkeys(chain(*pairs.words))
    rows = table.rows_of(words, _COMMONEST)
    others = {} if table.is_static else {word: table.composed(word) for word in words if word not in rows}
    composed = {word: unit[None] for word, unit in others.items() if unit is not None}
    places = _places(pairs, {word: place for place, word in enumerate(chain(rows, composed))})
    covered = _covered(table, pairs, places, least=2)
    units = torch.cat([*([table.units(list(rows.values()))] if rows else []), *composed.values()]).cpu().numpy()
    cosines = call.finite(np.vecdot(units[places[covered, 0]], units[places[covered, 1]]))
    return {"covered": int(covered.sum()), **correlations(np.array(pairs.scores)[covered], cosines.astype(np.float64))}


def _on_analogies(table: WordTable, analogies: Analogies) -> dict[str, Any]:
    table.require_words()
    rows = _places(analogies, table.rows_of(set(chain(*analogies.words)), _COMMONEST))
    covered, right = _covered(table, analogies, rows, least=1), np.zeros(len(rows), bool)
    right[covered] = _are_right(table, rows[covered])
    names, sections = np.array(analogies.sections, object), {}
    for name in dict.fromkeys(analogies.sections):
        own = names == name
        count = int(covered[own].sum())
        share = int(right[own].sum()) / count if count else None
        sections[name] = {"rows": int(own.sum()), "covered": count, "accuracy": share}
    return {"covered": int(covered.sum()), **accuracy(right[covered]), "sections": sections}


def _places(test: WordPairs | Analogies, known: dict[str, int]) -> Ints:
    """(rows, words), with -1 for a word that is not known."""
    return np.array([known.get(word, -1) for word in chain(*test.words)]).reshape(len(test.words), -1)


def _covered(table: WordTable, test: WordPairs | Analogies, places: Ints, least: int) -> NDArray[np.bool_]:
    covered = np.asarray((places >= 0).all(1))
    if covered.sum() < least:
        raise DataError(
            f"{table.name} has all the words of {covered.sum()} of the {len(covered):,} rows of {test.name}, which is "
            "too few to score. Use a file in the model's language, or a model with more words."
        )
    return covered


def _are_right(table: WordTable, questions: Ints) -> list[bool]:
    """By 3CosAdd. In any case, the question's own words are ruled out and its answer is accepted."""
    forms = {row: table.words[row].lower() for row in np.unique(questions).tolist()}
    variants, answers = table.variants(forms.values(), _COMMONEST), list[int]()
    with progress("Answering", len(questions)) as show:
        for start in range(0, len(questions), _QUESTIONS_AT_ONCE):
            asked = questions[start : start + _QUESTIONS_AT_ONCE, :3]
            own = [(at, row) for at, rows in enumerate(asked.tolist()) for one in rows for row in variants[forms[one]]]
            first, second, third = map(table.units, asked.T)
            answers += _best_rows(table, second - first + third, own)
            show(len(answers), "")
    return [row in variants[forms[expected]] for row, expected in zip(answers, questions[:, 3].tolist(), strict=True)]


def _best_rows(table: WordTable, queries: torch.Tensor, excluded: Sequence[tuple[int, int]]) -> list[int]:
    """`excluded` are pairs of a query and a row. A query with no row left gets -1."""
    (owners, rows), everyone = np.array(excluded).T, np.arange(len(queries))
    highest, best = np.full(len(queries), -np.inf), np.full(len(queries), -1)
    for start, block in table.cosines(queries, _COMMONEST):
        cosines, within = block.cpu().numpy(), (start <= rows) & (rows < start + block.shape[1])
        cosines[owners[within], rows[within] - start] = -np.inf
        leaders = cosines.argmax(1)
        is_higher = (scores := cosines[everyone, leaders]) > highest
        highest[is_higher], best[is_higher] = scores[is_higher], start + leaders[is_higher]
    return list(best.tolist())
