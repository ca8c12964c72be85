"""One piece of inference, from strings to results, as every contender is given it."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from benchmarks.data import wikipedia
from benchmarks.race import Entry

_WARM_UP_ROWS = 1000


@dataclass
class Job:
    verb: str  # embed, predict, rank, tag, answer, fill, zero-shot, evaluate, logprob or generate
    model: str
    texts: list  # strings, or pairs of them
    one_by_one: bool = False
    device: str = "cpu"
    beams: int = 1
    new_tokens: int = 40  # exactly, for each prompt
    classes: tuple[str, ...] = ()  # for zero-shot
    labels: dict[str, str] = field(default_factory=dict)  # for evaluate: each text's
    tokenizer: object = None  # transformers' own, without its Python wrapper. It travels, so an engine needs no torch

    def __post_init__(self):
        self.tokenizer = self.tokenizer or tokenizer_of(self.model)

    def encode(self, texts):
        return (self.tokenizer.encode_batch if self.verb == "answer" else self.tokenizer.encode_batch_fast)(texts)

    @cached_property
    def lengths(self):
        return np.array(list(map(len, self.encode(self.texts))))

    @property
    def tokens(self):
        return self.new_tokens * len(self.texts) if self.verb == "generate" else int(self.lengths.sum())

    @property
    def name(self):
        return self.model.strip("/").replace("/", "--")

    @property
    def key(self):
        return self.verb, self.model, self.texts, self.beams, self.new_tokens, self.classes

    def part(self, rows):
        return replace(self, texts=[self.texts[row] for row in rows])

    def thinned(self, run):
        """A third of the rows, from short to long, in runs of neighbours by length so that they pad no worse."""
        order = np.argsort(self.lengths, kind="stable")
        rows = np.sort(order[np.arange(len(order)) // run % 3 == 1])
        return rows if len(rows) else np.arange(len(order))

    def run(self, call, rows=None):
        """`call` gives a result for each of some texts."""
        texts = self.texts[:rows]
        return [call([text])[0] for text in texts] if self.one_by_one else call(texts)

    def entry(self, call, setting=""):
        self.run(call, _WARM_UP_ROWS)
        return Entry(partial(self.run, call), self.tokens, setting)


@cache
def tokenizer_of(model):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def texts_of_length(model, tokens, count):
    """Stretches of Wikipedia of that many tokens, special ones included."""
    tokenizer, words, texts = tokenizer_of(model), wikipedia(), []
    for first in range(0, count * tokens, tokens):
        text = " ".join(words[first : first + tokens])
        offsets = tokenizer.encode(text, add_special_tokens=False).offsets
        texts.append(text[: offsets[tokens - tokenizer.num_special_tokens_to_add(False) - 1][1]])
    return texts
