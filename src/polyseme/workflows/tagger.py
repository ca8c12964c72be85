"""The words that TagLM's tagger has vectors for."""

from collections import Counter
from typing import Any

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples
from polyseme.errors import OptionError
from polyseme.options import FinetuneOptions
from polyseme.spec import StaticSpec
from polyseme.text.lexicon import Lexicon
from polyseme.text.script import clean
from polyseme.text.tokenizer import Tokenizer
from polyseme.text.words import plain_words
from polyseme.workflows.starting_point import static_model

_WORD_WIDTH = 64  # where no vectors set it
_MOST_WORDS = 400_000  # of the vectors', beside the training texts' own


def with_tagger(start: Description, training: Examples, options: FinetuneOptions) -> tuple[Description, dict[str, Any]]:
    """`start` with the tagger's vocabulary in place of its own, which it has no use for, and the tagger's settings."""
    backbone, earlier = start.spec.backbone, start.spec.features and start.spec.features.tagger
    if not start.tokenizer.lexicon:
        raise OptionError(
            f"TagLM's tagger reads whole words, and {start.name} reads pieces. "
            "Pass --model with an elmo or with word vectors, or --features mix --lstm 200 --crf for this one."
        )
    if earlier or isinstance(backbone, StaticSpec):
        if "vectors" in options:
            raise OptionError(f"{start.name} brings its own word vectors. Leave out --vectors.")
        return start, {"join": options["join"], "word_width": earlier.word_width if earlier else 0}
    vectors = static_model(options["vectors"]) if "vectors" in options else None
    tokenizer = Tokenizer.of(Lexicon.of(_words(training, vectors), "folded", framed=True), start.tokenizer.limit)
    width = vectors.spec.backbone.width if vectors else _WORD_WIDTH
    return start.with_tokenizer(tokenizer, tokenizer.size), {"join": options["join"], "word_width": width}


def _words(training: Examples, vectors: Description | None) -> list[str]:
    """A word that comes once and has no vector is left out, so that the unknown token is learned too."""
    counts = Counter(word for text in training.texts for side in text for word in plain_words(clean(side)))
    listed = list(vectors.tokenizer.words().values()) if vectors else []
    known, lowered = set(listed), Counter[str]()
    for word, count in counts.items():
        lowered[word if word in known else word.lower()] += count
    own = (word for word, count in lowered.items() if count > 1 or word in known)
    return list(dict.fromkeys([*listed[:_MOST_WORDS], *own]))
