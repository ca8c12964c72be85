"""How much work a request's texts are, in tokens."""

from collections.abc import Iterable

from polyseme.data.examples import Text
from polyseme.data.inputs import Inputs
from polyseme.server.limits import Limits
from polyseme.tasks.choose import Choose
from polyseme.tasks.fill_mask import DEFAULT_CANDIDATES, FillMask
from polyseme.tasks.task import Predictor
from polyseme.tasks.text_to_text import TextToText
from polyseme.tasks.zero_shot import ZeroShot
from polyseme.text.tokenizer import Tokenizer

_LONGEST_TOKEN = 16  # characters: a text counts for no less, however many of them are blank or unknown


class Sizes:
    def __init__(self, tokenizer: Tokenizer, limits: Limits, texts: Iterable[Text]) -> None:
        self._tokenizer, self._limits = tokenizer, limits
        self._specials = sum(map(len, tokenizer.frame()))
        self._tokens: dict[str, int] = {}
        self._count(side for text in texts for side in text)

    def tokens(self, text: Text) -> int:
        return sum(self._tokens[side] for side in text) + self._specials

    def work(self, text: Text) -> int:
        return max(self.tokens(text), sum(map(len, text)) // _LONGEST_TOKEN, 1)

    def of_rows(self, inputs: Inputs, predictor: Predictor | None) -> list[int]:
        """Some tasks read a text many times."""
        texts = inputs.texts
        match predictor:
            case ZeroShot():
                self._count(hypotheses := predictor.hypotheses())
                added = self.work(tuple(hypotheses))
                return [len(hypotheses) * self.work(text) + added for text in texts]
            case Choose():
                return [(len(text) - 1) * self.work(text[:1]) + self.work(text[1:]) for text in texts]
            case FillMask():  # each candidate for each mask comes back inside the whole text
                times, masks = -(-predictor.candidates // DEFAULT_CANDIDATES), predictor.spans(inputs)
                return [times * len(own) * self.work(text) for text, own in zip(texts, masks, strict=True)]
            case TextToText():
                self._limits.require("tokens", sum(map(self.work, texts)))
                writer, candidates = predictor.writer, predictor.form.candidates
                requests = list(writer.requests(texts))  # refuses a text that is too long, by its row
                if candidates:
                    return [self.work(text) + len(candidates(predictor.terms, text)) for text in texts]
                return [each.most_tokens(writer.context) for each in requests]
        return list(map(self.work, texts))

    def _count(self, texts: Iterable[str]) -> None:
        """Far too many characters are refused before the tokenizer sees them."""
        different = list(dict.fromkeys(texts))
        self._limits.require("tokens", sum(map(len, different)) // _LONGEST_TOKEN)
        self._tokens.update(zip(different, map(len, self._tokenizer.pieces(different)), strict=True))
