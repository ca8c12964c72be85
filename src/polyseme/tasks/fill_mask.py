"""The likeliest tokens for each mask in a text."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from polyseme.data.inputs import Inputs
from polyseme.errors import DataError
from polyseme.options import FillOptions
from polyseme.reports.terminal import progress
from polyseme.results import Candidate, Filling, Mask
from polyseme.tasks import classify, language
from polyseme.tasks.call import Call, row_name
from polyseme.tasks.task import Predictor
from polyseme.tasks.token_scores import Masking, Window, log_probabilities
from polyseme.text.tokenizer import MASK_SPELLINGS, Tokenizer

DEFAULT_CANDIDATES = 5
Spans = list[tuple[int, int]]  # where a text's masks start and end


class FillMask(Predictor):
    doing, options = "fills masks", FillOptions
    columns = {  # noqa: RUF012
        "prediction": lambda filling: " ".join(mask.candidates[0].token.strip() for mask in filling.masks),
        "score": lambda filling: math.prod(mask.candidates[0].score for mask in filling.masks),
        "completed": attrgetter("text"),
    }

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        vocabulary = call.backbone.vocabulary
        self.candidates: int = min(call.options.get("top_k", DEFAULT_CANDIDATES) or vocabulary, vocabulary)
        self._masking = Masking(call)
        self._spelling = _stored(call.tokenizer, self._masking.mask)
        self._pattern = re.compile("|".join(map(re.escape, (self._spelling, *MASK_SPELLINGS))))

    def spans(self, inputs: Inputs) -> list[Spans]:
        _require_masks(self.call, inputs, self._pattern, self._spelling)
        texts = self.call.single(inputs.texts, "fills masks in")
        return [[match.span() for match in self._pattern.finditer(text)] for text in texts]

    def label(self, inputs: Inputs) -> list[Filling]:
        call, spans, fillings = self.call, self.spans(inputs), list[Filling]()
        call.note_unreadable([self._pattern.sub(" ", text) for (text,) in inputs.texts])
        rankings = _rankings(call, _windows(call, self._masking, inputs, spans), self.candidates)
        with progress("Filling masks", len(spans)) as show:
            for (text,), own_spans in zip(inputs.texts, spans, strict=True):
                fillings.append(_filling(text, own_spans, list(islice(rankings, len(own_spans)))))
                show(len(fillings), "")
        return fillings


def has_masks(inputs: Inputs) -> bool:
    return any(mask in side for text in inputs.texts for side in text for mask in MASK_SPELLINGS)


class Wording(NamedTuple):
    alone: str
    in_text: str  # after a word: with a space in front if it starts a new one


Ranking = list[tuple[Wording, float]]  # tokens and their probabilities, best first


def _require_masks(call: Call, inputs: Inputs, pattern: re.Pattern[str], spelling: str) -> None:
    if bare := [row for row, text in enumerate(inputs.texts) if not any(map(pattern.search, text))]:
        fault = f"There is no {spelling} to fill in {row_name(inputs, bare[0])}. Put one where a word is missing."
        if len(bare) == len(inputs.texts):  # then filling masks is hardly what was meant
            fault += " To write text, use `polyseme generate`." * language.writes(call)
            fault += f"\n{classify.how_to_train(call)}"
        raise DataError(fault)


def _windows(call: Call, masking: Masking, inputs: Inputs, spans: Sequence[Spans]) -> Iterator[Window]:
    """They read every mask once, in order. Masks whose windows would be the same share one."""
    for row, pieces in enumerate(language.each_pieces(call, [text for (text,) in inputs.texts], masks=True)):
        places = np.flatnonzero(pieces == masking.mask).tolist()
        if len(places) != len(spans[row]):
            raise DataError(
                f"A mask in {row_name(inputs, row)} cannot be told from the text around it. "
                f"Write each as {MASK_SPELLINGS[0]}, between spaces."
            )
        for _, together in groupby(places, partial(masking.start, pieces)):
            yield masking.window(pieces, list(together))


def _rankings(call: Call, windows: Iterator[Window], count: int) -> Iterator[Ranking]:
    wording = cache(partial(_wording, call.tokenizer))
    for chunk in log_probabilities(call, windows):
        best, tokens = chunk.topk(count)
        for ids, scores in zip(tokens.tolist(), call.finite(best.exp().cpu().numpy()).tolist(), strict=True):
            yield list(zip(map(wording, ids), scores, strict=True))


def _filling(text: str, spans: Spans, rankings: list[Ranking]) -> Filling:
    masks, completed, done = [], "", 0
    for (start, end), ranked in zip(spans, rankings, strict=True):
        before, after = text[:start], text[end:]
        candidates = [Candidate(word.alone, score, _extended(before, word) + after) for word, score in ranked]
        masks.append(Mask(start, end, candidates))
        completed, done = _extended(completed + text[done:start], ranked[0][0]), end
    return Filling(completed + text[done:], masks, (text,))


def _extended(text: str, word: Wording) -> str:
    """A new word keeps the user's spacing. An ending or a comma joins the word before it."""
    return text + word.in_text[1:] if word.in_text.startswith(" ") else text.rstrip(" ") + word.in_text


def _wording(tokenizer: Tokenizer, token: int) -> Wording:
    if token in tokenizer.special_ids:  # such as the end of the text, which adds nothing to it
        return Wording(_stored(tokenizer, token), "")
    stream = tokenizer.stream(tokenizer.pieces(["a"])[0].tolist())
    return Wording(tokenizer.decode([token]), stream.push(token) + stream.finish())


def _stored(tokenizer: Tokenizer, token: int) -> str:
    """A special token's own spelling, which decoding leaves out."""
    return tokenizer.token_of(token) or ""
