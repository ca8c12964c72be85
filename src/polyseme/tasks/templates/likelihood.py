"""From filled templates to each option's log-probability."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from polyseme.errors import DataError
from polyseme.generation.batching import Budget
from polyseme.generation.branching import Branching, Rivals
from polyseme.generation.decoder import Decoder, Prompt
from polyseme.generation.forcing import Question, candidate_logprobs
from polyseme.packing import Floats, Ints
from polyseme.tasks import language
from polyseme.tasks.call import Call
from polyseme.tasks.generate import SEQUENCES_AT_ONCE
from polyseme.tasks.prompting import Prompting
from polyseme.tasks.templates.template import Filled, Template
from polyseme.text.located import Located
from polyseme.text.tokenizer import Tokenizer

_SEAM_CHARACTERS = 24  # longer than any merge across the end of the shots


class Row(NamedTuple):
    options: Sequence[Filled]
    name: str  # for the middle of a sentence


class Likelihood[Encoded](ABC):
    """`shots` is the text that goes before every row."""

    def __init__(self, call: Call, template: Template, shots: str) -> None:
        self.call, self.template, self.shots = call, template, shots

    @abstractmethod
    def encode(self, rows: Sequence[Row]) -> list[Encoded]:
        """Refuses a row that the model has no room for."""

    @abstractmethod
    def measure(self, rows: Sequence[Encoded]) -> Iterator[tuple[Floats, Ints]]:
        """For each row, its options' log-probabilities, and how many tokens each of those covers."""

    def require_room(self, row: Row, tokens: int, limit: int) -> None:
        if tokens > limit:
            mend = "Use fewer --shots, or cut" if self.shots else "Shorten the text, or cut"
            raise DataError(
                f"The prompt for {row.name} has {tokens:,} tokens, but {self.call.name} reads at most {limit:,}. "
                f"{mend} each text with --max-length."
            )


class Continuing(Likelihood[Rivals]):
    """A decoder that stands alone reads each option's whole string, with the tokens that it has in one piece."""

    def __init__(self, call: Call, template: Template, shots: str) -> None:
        tokenizer, language_id = call.tokenizer, call.tokenizer.source_language_id
        settled, shots = _settled(tokenizer, shots)
        super().__init__(call, template, shots)
        languages = None if language_id is None else (language_id, language_id)
        self._branching = Branching(Decoder(call.network, call.kernels), call.kernels.inference_tokens, languages)
        self._frame = np.concatenate([tokenizer.frame()[0], settled])
        self._opening = len((shots + template.opening).rstrip())
        # What stands between two texts: GPT-1 has no token for that, and read its books sentence after sentence.
        borders = [token for token in map(tokenizer.special, ("bos", "eos")) if token is not None]
        self._border = np.array(borders[:1]) if borders else tokenizer.pieces(["."])[0][-1:]
        self._is_space = cache(lambda token: not tokenizer.decode([token]).strip(" "))

    def encode(self, rows: Sequence[Row]) -> list[Rivals]:
        located = iter(self.call.tokenizer.locate([self.shots + each.whole for row in rows for each in row.options]))
        return [self._rivals(row, list(islice(located, len(row.options)))) for row in rows]

    def measure(self, rows: Sequence[Rivals]) -> Iterator[tuple[Floats, Ints]]:
        for row, logprobs in zip(rows, self._branching.logprobs(rows), strict=True):
            yield logprobs, np.array(list(map(len, row.texts))) - row.given

    def _rivals(self, row: Row, located: Sequence[Located]) -> Rivals:
        options = list(zip(located, row.options, strict=True))
        # Where one option merges with the end of the prompt, all are scored from there, so that they stay comparable.
        start = min(self._tokens_before(tokens, each.before) for tokens, each in options)
        given = np.full(len(options), start)
        if self.template.has_blank and row.options[0].after.strip():
            given = np.array([self._tokens_before(tokens, each.before + each.option) for tokens, each in options])
        frame = self._frame if start or len(self._frame) else self._border  # a token needs one before it
        texts = [
            np.concatenate([frame, tokens.ids, self._border[: int(own == len(tokens.ids))]])  # an empty option ends it
            for tokens, own in zip(located, given, strict=True)
        ]
        self.require_room(row, max(map(len, texts)), language.writing_context(self.call))
        common = int(np.searchsorted(located[0].ends, self._opening, side="right"))
        return Rivals(texts, len(frame) + given, len(frame) + common)

    def _tokens_before(self, tokens: Located, before: str) -> int:
        """A space goes with the word after it, also where it is a token of its own, as before Korean in GPT-2."""
        count = int(np.searchsorted(tokens.ends, len(self.shots) + len(before), side="right"))
        is_blank = count > 0 and tokens.starts[count - 1] == tokens.ends[count - 1]
        return count - (bool(is_blank) and self._is_space(int(tokens.ids[count - 1])))


def _settled(tokenizer: Tokenizer, shots: str) -> tuple[Ints, str]:
    """The shots' tokens that no row can change, and the text after them, which is tokenized again with each row."""
    rest = shots[max(shots.rfind(" ", 0, -_SEAM_CHARACTERS), 0) :]
    whole, end = tokenizer.pieces([shots, rest])
    count = len(whole) - len(end)
    return (whole[:count], rest) if count > 0 and np.array_equal(whole[count:], end) else (whole[:0], shots)


class Answering(Likelihood[Question]):
    """An encoder-decoder reads what is before the option, and is scored on writing the rest and its end token.

    Its encoder sees both ways, so the shots' states depend on the row and cannot be shared.
    """

    def encode(self, rows: Sequence[Row]) -> list[Question]:
        call, (opening, closing) = self.call, self.call.tokenizer.frame()
        sources = call.tokenizer.pieces([(self.shots + row.options[0].before).rstrip() for row in rows])
        outputs = Prompting(call).outputs([each.option + each.after for row in rows for each in row.options])
        questions = list[Question]()
        for row, pieces in zip(rows, sources, strict=True):
            source, own = np.concatenate([opening, pieces, closing]), list(islice(outputs, len(row.options)))
            self.require_room(row, len(source), language.reading_context(call))
            self.require_room(row, max(map(len, own)), language.writing_context(call))
            questions.append((Prompt(np.array([call.backbone.start_token]), source), own))
        return questions

    def measure(self, rows: Sequence[Question]) -> Iterator[tuple[Floats, Ints]]:
        kernels = self.call.kernels
        budget = Budget(SEQUENCES_AT_ONCE, tokens=0, intake=kernels.inference_tokens)  # the outputs are known
        found = candidate_logprobs(Decoder(self.call.network, kernels), rows, budget)
        for (_, outputs), logprobs in zip(rows, found, strict=True):
            yield logprobs, np.array(list(map(len, outputs)))
