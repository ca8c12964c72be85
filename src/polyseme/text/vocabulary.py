"""A folder's tokenizer files, read into a `tokenizers` pipeline that treats all of its input as text."""

import re
import unicodedata
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from polyseme.errors import ModelError
from polyseme.files import damaged, read_bytes, read_object

# Most folders leave the special tokens to transformers' classes, which name them so.
USUAL_TOKENS = {
    "unk_token": ("[UNK]", "<unk>"),
    "pad_token": ("[PAD]", "<pad>"),
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "mask_token": ("[MASK]", "<mask>"),
    "bos_token": ("<s>",),
    "eos_token": ("</s>",),
}


def read_settings(folder: Path) -> dict[str, Any]:
    files = [folder / "special_tokens_map.json", folder / "tokenizer_config.json"]
    return {key: value for file in files if file.exists() for key, value in read_object(file).items()}


def read_backend(folder: Path, settings: dict[str, Any]) -> tokenizers.Tokenizer:
    file = next(filter(Path.exists, [folder / "tokenizer.json", folder / "vocab.txt"]), None)
    if file is None:
        raise ModelError(f"{folder} has no tokenizer.json or vocab.txt. Copy the model's tokenizer files into it.")
    content = read_bytes(file)
    try:
        if file.suffix == ".json":
            backend = tokenizers.Tokenizer.from_buffer(content)
        else:
            backend = _word_pieces(content.decode(), settings, _added_tokens(folder, settings))
    except ValueError as error:
        raise damaged(file, error) from error
    backend.no_padding()
    backend.no_truncation()
    _compose_first(backend)
    _read_specials_as_text(backend)
    return backend


def special_tokens(backend: tokenizers.Tokenizer, settings: dict[str, Any]) -> dict[str, str]:
    """By role, such as "pad_token"; only those that the vocabulary holds."""
    found = {}
    for role, usual in USUAL_TOKENS.items():
        named = settings.get(role)
        candidates = [named.get("content") if isinstance(named, dict) else named, *usual]
        if known := [token for token in candidates if token and backend.token_to_id(token) is not None]:
            found[role] = known[0]
    return found


def _word_pieces(lines: str, settings: dict[str, Any], added: list[tokenizers.AddedToken]) -> tokenizers.Tokenizer:
    """The pipeline that a bare vocab.txt stands for."""
    ids = {line.rstrip(): index for index, line in enumerate(lines.removesuffix("\n").split("\n"))}
    backend = tokenizers.Tokenizer(models.WordPiece(ids))
    specials = special_tokens(backend, settings)
    if missing := {"unk_token", "cls_token", "sep_token"} - specials.keys():
        raise ValueError(f"it has no {' or '.join(sorted(missing))}")
    backend.model.unk_token = specials["unk_token"]
    backend.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=settings.get("do_lower_case", True),
    )
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    separator, opening = specials["sep_token"], specials["cls_token"]
    backend.post_processor = processors.BertProcessing((separator, ids[separator]), (opening, ids[opening]))
    backend.decoder = decoders.WordPiece()
    backend.add_tokens(added)
    backend.add_special_tokens(list(specials.values()))
    return backend


def _added_tokens(folder: Path, settings: dict[str, Any]) -> list[tokenizers.AddedToken]:
    """Tokens that were added after vocab.txt was written, in the order of their ids."""
    file = folder / "added_tokens.json"
    by_id = {index: {"content": token} for token, index in read_object(file).items()} if file.exists() else {}
    by_id |= {int(index): token for index, token in settings.get("added_tokens_decoder", {}).items()}
    return [tokenizers.AddedToken(**by_id[index]) for index in sorted(by_id)]


def _compose_first(backend: tokenizers.Tokenizer) -> None:
    """Puts NFC into the pipeline itself, so that a saved copy also reads decomposed Hangul as we do."""
    normalizer, probe = backend.normalizer, "한é"
    if normalizer is None:
        backend.normalizer = normalizers.NFC()
    elif normalizer.normalize_str(probe) != normalizer.normalize_str(unicodedata.normalize("NFD", probe)):
        backend.normalizer = normalizers.Sequence([normalizers.NFC(), normalizer])


def _read_specials_as_text(backend: tokenizers.Tokenizer) -> None:
    backend.encode_special_tokens = True
    # A Unigram model also holds them as pieces. It cannot find one whose first character ends a word.
    pieces = [
        token.content
        for index, token in backend.get_added_tokens_decoder().items()
        if token.special and _is_one_piece(backend, token.content, index)
    ]
    if pieces:
        pattern = "|".join(f"{re.escape(piece[0])}(?={re.escape(piece[1:])})" for piece in pieces)
        split = pre_tokenizers.Split(tokenizers.Regex(pattern), "merged_with_previous")
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [step for step in (backend.pre_tokenizer, split) if step is not None]
        )


def _is_one_piece(backend: tokenizers.Tokenizer, text: str, index: int) -> bool:
    encoding = backend.encode(text, add_special_tokens=False)
    return (index, text) in zip(encoding.ids, encoding.tokens, strict=True)
