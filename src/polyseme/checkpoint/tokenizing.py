"""A folder's tokenizer, once it is known to give only what the folder's network can take."""

from pathlib import Path

from polyseme.catalog.family import Config
from polyseme.errors import Error
from polyseme.files import damaged
from polyseme.spec import BackboneSpec, TransformerSpec
from polyseme.text.tokenizer import Tokenizer

_TRIAL = "a \U00010980"  # a letter that is known, and one that is not


def read_tokenizer(folder: Path, config: Config, backbone: BackboneSpec) -> Tokenizer:
    try:
        tokenizer = Tokenizer.load(folder, limit=backbone.token_limit, segments=backbone.segments, config=config)
        if tokenizer.size > backbone.vocabulary:
            raise damaged(folder, f"its tokenizer has {tokenizer.size} tokens, its model {backbone.vocabulary}")
        _require_fit(tokenizer, backbone)
    except (Error, ImportError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # `tokenizers` raises a bare Exception, and a panic of its own is not even that
        reason = error if type(error) in (ValueError, Exception) else repr(error)
        raise damaged(folder, f"its tokenizer's files: {reason}") from error
    return tokenizer


def _require_fit(tokenizer: Tokenizer, backbone: BackboneSpec) -> None:
    [ids] = tokenizer.pieces([_TRIAL])
    (single, own), (pair, both) = tokenizer.wrap(ids)[:2], tokenizer.wrap(ids, ids)[:2]
    if not all(0 <= each < backbone.vocabulary for each in (*single, *pair)):
        raise ValueError("a token's id is not in the model's vocabulary")
    if max([*own, *both], default=0) >= max(backbone.segments, 1):
        raise ValueError("a segment's id is not in the model's table")
    if tokenizer.limit <= len(single) - len(ids):
        raise ValueError(f"a limit of {tokenizer.limit} tokens leaves no room for a text")
    languages = backbone.stack.embedding.languages if isinstance(backbone, TransformerSpec) else 0
    if not all(type(row) is int and 0 <= row < languages for row in tokenizer.language_rows):
        raise ValueError("a language's id is not in the model's table")
