"""GPT-1's start, delimiter and extract tokens, for a tokenizer that puts nothing around its texts."""

import tempfile
from pathlib import Path

import tokenizers
from tokenizers import processors

from polyseme.files import replacing
from polyseme.text.schemes import PIPELINE_FILE
from polyseme.text.tokenizer import Tokenizer

START, DELIMITER, EXTRACT = TOKENS = "<|start|>", "<|delimiter|>", "<|extract|>"


def is_framed(tokenizer: Tokenizer) -> bool:
    return any(map(len, tokenizer.frame()))


def framed(tokenizer: Tokenizer) -> Tokenizer | None:
    """None for one that is not a `tokenizers` pipeline, since transformers would not read the frame from its files."""
    with tempfile.TemporaryDirectory() as name:
        tokenizer.save(folder := Path(name))
        if not (folder / PIPELINE_FILE).exists():
            return None
        backend = tokenizers.Tokenizer.from_file(str(folder / PIPELINE_FILE))
        backend.add_special_tokens(list(TOKENS))
        ids = [(token, backend.token_to_id(token)) for token in TOKENS]
        single, pair = f"{START} $A {EXTRACT}", f"{START} $A {DELIMITER} $B {EXTRACT}"
        backend.post_processor = processors.TemplateProcessing(single, pair, ids)
        with replacing(folder / PIPELINE_FILE) as draft:
            draft.write_bytes(backend.to_str().encode())
        return Tokenizer.load(folder, limit=tokenizer.limit, segments=0)
