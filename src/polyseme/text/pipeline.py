"""A `tokenizers` pipeline that treats all of its input as text."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, compress
from typing import Any

import tokenizers
from tokenizers import AddedToken, normalizers, pre_tokenizers

from polyseme.text.codec import Spelling
from polyseme.text.located import Cuts, Located
from polyseme.text.schemes import PIPELINE_FILE, Scheme
from polyseme.text.settings import Settings, extra_specials, flags_of, held_specials
from polyseme.text.template import Template

WORD_MARKS = ("▁", "Ġ")  # alone, such a token may report the offsets of the letter after it
KEPT_SETTINGS = ("do_lower_case", "strip_accents", "tokenize_chinese_chars", "add_prefix_space", "language_tokens")
# A family's own class would rebuild the pipeline from its defaults; this one takes the file as it is.
GENERIC_SETTINGS = {"tokenizer_class": "PreTrainedTokenizerFast", "split_special_tokens": True}
BYTE_LEVEL_WHITESPACE = str.maketrans("ĠĊĉč", " \n\t\r")
LONGEST_WORD = 100  # WordPiece makes a longer one unknown
WHITESPACE_BYTES = {"<0x0A>": "\n", "<0x09>": "\t", "<0x0D>": "\r"}


class Pipeline:
    trims = False

    def __init__(self, backend: tokenizers.Tokenizer, scheme: Scheme, settings: Settings) -> None:
        self.roles: Mapping[str, str] = held_specials(scheme, settings, backend.token_to_id)
        named = {*self.roles.values(), *(token.content for token in extra_specials(scheme, settings))}
        backend.no_padding()
        backend.no_truncation()
        _compose_first(backend)
        _read_specials_as_text(backend, named)
        marked = {index for index, token in backend.get_added_tokens_decoder().items() if token.special}
        self.special_ids = frozenset(
            index for index in (*marked, *map(backend.token_to_id, named)) if index is not None
        )
        stated = ((token, backend.token_to_id(token)) for token in settings.get("language_tokens") or ())
        self.language_tokens: Mapping[str, int] = {token: index for token, index in stated if index is not None}
        self.template = Template.of(backend.post_processor).not_opened_by(self.language_tokens.values())
        self._backend = backend
        self._settings = {key: settings[key] for key in KEPT_SETTINGS if key in settings}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_mask_reader", "_plain_reader")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._backend.encode_special_tokens = True  # the library leaves this out of its copies

    @cached_property
    def size(self) -> int:
        if isinstance(self._backend.model, tokenizers.models.Unigram):  # a list: no gaps, and slow to copy
            ids = [self._backend.get_vocab_size(with_added_tokens=False) - 1, *self._backend.get_added_tokens_decoder()]
        else:
            ids = list(self._backend.get_vocab().values())
        return max(ids) + 1

    def id_of(self, token: str) -> int | None:
        index: int | None = self._backend.token_to_id(token)
        return index

    def token_of(self, index: int) -> str | None:
        token: str | None = self._backend.id_to_token(index) if index >= 0 else None
        return token

    def split(self, texts: list[str], *, language: str | None, masks: bool) -> list[list[int]]:
        encodings = _encoded(self._mask_reader, texts, False) if masks else self._encodings(texts, with_offsets=False)
        return [encoding.ids for encoding in encodings]

    def locate(self, texts: list[str], cuts: Cuts, *, language: str | None) -> list[Located]:
        halves = {index: parts for index, tail in cuts.items() if (parts := self._halves(index, tail))}
        marks = set(map(self.id_of, WORD_MARKS))
        located = []
        for text, encoding in zip(texts, self._encodings(texts, with_offsets=True), strict=True):
            ids, bounds = encoding.ids, encoding.offsets
            for at in reversed([at for at, index in enumerate(ids) if index in halves] if halves else []):
                (start, end), (head, tail) = bounds[at], halves[ids[at]]
                if start < (border := end - len(cuts[ids[at]])) and text[border:end] == cuts[ids[at]]:
                    ids[at : at + 1] = head + tail
                    bounds[at : at + 1] = [(start, border)] * len(head) + [(border, end)] * len(tail)
            if not marks.isdisjoint(ids):
                bounds = [
                    (start, start if index in marks else end) for index, (start, end) in zip(ids, bounds, strict=True)
                ]
            located.append(Located.of(ids, bounds))
        return located

    def readable_letters(self, texts: list[str], *, language: str | None) -> int:
        sure, doubtful = list[str](), list[str]()
        for text in texts:
            is_short = len(text) <= LONGEST_WORD or max(map(len, text.split(" "))) <= LONGEST_WORD
            (sure if is_short and _is_plain(text) and self._reads_plain_words else doubtful).append(text)
        return _letters("".join(sure)) + (self._letters_read(doubtful) if doubtful else 0)

    def spell(self, ids: Sequence[int]) -> Spelling:
        text = self._backend.decode(ids, skip_special_tokens=False)
        settled = text.removesuffix("\ufffd")  # the first bytes of a character decode to one of these
        return Spelling(settled, text[len(settled) :])

    def spaced(self, token: str) -> str:
        prefix, suffix, is_byte_level = self._marks
        if prefix:
            return token.removeprefix(prefix) if token.startswith(prefix) else f" {token}"
        if suffix:
            return token.replace(suffix, " ")
        if is_byte_level:
            return token.translate(BYTE_LEVEL_WHITESPACE)
        return WHITESPACE_BYTES.get(token, token).replace("▁", " ")

    def saved(self, opening: int | None) -> tuple[Mapping[str, bytes], dict[str, Any]]:
        backend = self._backend
        if self.language_tokens:  # transformers' generic class knows no languages, so the template has to
            backend = tokenizers.Tokenizer.from_str(backend.to_str())
            backend.post_processor = self.template.opened_by(opening).as_processor(self.token_of)
        return {PIPELINE_FILE: backend.to_str().encode()}, GENERIC_SETTINGS | self._settings

    def _encodings(self, texts: list[str], *, with_offsets: bool) -> list[tokenizers.Encoding]:
        if self._plain_reader is None:
            return _encoded(self._backend, texts, with_offsets)
        (twin, lowers), are_plain = self._plain_reader, list(map(_is_plain, texts))
        plain = [text.lower() if lowers else text for text in compress(texts, are_plain)]
        others = [text for text, is_plain in zip(texts, are_plain, strict=True) if not is_plain]
        found = iter(_encoded(self._backend, others, with_offsets)), iter(_encoded(twin, plain, with_offsets))
        return [next(found[is_plain]) for is_plain in are_plain]

    @cached_property
    def _plain_reader(self) -> tuple[tokenizers.Tokenizer, bool] | None:
        """A twin without the normaliser, where that at most lowers the case of plain text, and whether it does.

        BERT's takes two fifths of the time even there.
        """
        backend, normalizer = self._backend, self._backend.normalizer
        steps: Any = normalizer if isinstance(normalizer, normalizers.Sequence) else [normalizer]
        if not all(isinstance(step, normalizers.NFC | normalizers.BertNormalizer) for step in steps):
            return None
        if not all(token.special for token in backend.get_added_tokens_decoder().values()):
            return None
        twin = tokenizers.Tokenizer(backend.model)
        twin.pre_tokenizer, twin.post_processor = backend.pre_tokenizer, backend.post_processor
        return twin, normalizer.normalize_str("A") == "a"

    def _letters_read(self, texts: list[str]) -> int:
        unknown, readable = self.id_of(self.roles["unk"]) if "unk" in self.roles else None, 0
        unread = {unknown, *map(self.id_of, WORD_MARKS)}
        for text, encoding in zip(texts, self._encodings(texts, with_offsets=True), strict=True):
            changes = [0] * (len(text) + 1)  # in the number of known tokens over a character
            for index, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
                if index not in unread and start < end:
                    changes[start] += 1
                    changes[end] -= 1
            readable += _letters("".join(compress(text, map((1).__eq__, accumulate(changes)))))
        return readable

    @cached_property
    def _reads_plain_words(self) -> bool:
        """Whether it knows each plain character, at a word's start and further on. Then no plain letter is lost."""
        probe = " ".join([*(f"{each}q q{each}q q{each}" for each in map(chr, range(33, 127))), "q" * LONGEST_WORD])
        return self._letters_read([probe]) == _letters(probe)

    @cached_property
    def _marks(self) -> tuple[str | None, str | None, bool]:
        """What marks a piece that continues a word, what marks one that ends it, and whether pieces are bytes."""
        model = self._backend.model
        prefix, suffix = (getattr(model, name, None) for name in ("continuing_subword_prefix", "end_of_word_suffix"))
        return prefix, suffix, "ByteLevel" in repr(self._backend.pre_tokenizer)

    def _halves(self, index: int, tail: str) -> tuple[list[int], list[int]] | None:
        """The ids that spell a token up to its `tail`, and those that spell the tail."""
        token, model = self.token_of(index) or "", self._backend.model
        if not token.endswith(tail):
            [(tail, _)] = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(tail)
        if token == tail or not token.endswith(tail):
            return None
        sides = token.removesuffix(tail), (getattr(model, "continuing_subword_prefix", None) or "") + tail
        first, second = ([piece.id for piece in model.tokenize(side)] for side in sides)
        return (first, second) if first and second and self.special_ids.isdisjoint(first + second) else None

    @cached_property
    def _mask_reader(self) -> tokenizers.Tokenizer:
        """A twin that shares the vocabulary, and for which the mask is an ordinary added token."""
        mask, twin = self.roles["mask"], tokenizers.Tokenizer(self._backend.model)
        twin.normalizer, twin.pre_tokenizer = self._backend.normalizer, self._backend.pre_tokenizer
        added = {token.content: token for _, token in sorted(self._backend.get_added_tokens_decoder().items())}
        added[mask] = _marked(added.get(mask, AddedToken(mask, normalized=False)), special=False)
        twin.add_tokens(list(added.values()))
        twin.encode_special_tokens = True
        return twin


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _encoded(backend: tokenizers.Tokenizer, texts: list[str], with_offsets: bool) -> list[tokenizers.Encoding]:
    encode = backend.encode_batch if with_offsets else backend.encode_batch_fast
    return encode(texts, add_special_tokens=False) if texts else []


def _marked(token: AddedToken, *, special: bool) -> AddedToken:
    return AddedToken(token.content, **flags_of(token) | {"special": special})


def _compose_first(backend: tokenizers.Tokenizer) -> None:
    """Puts NFC into the pipeline itself, so that a saved copy also reads decomposed Hangul as we do."""
    normalizer, probe = backend.normalizer, "한é"
    if normalizer is None:
        backend.normalizer = normalizers.NFC()
    elif normalizer.normalize_str(probe) != normalizer.normalize_str(unicodedata.normalize("NFD", probe)):
        backend.normalizer = normalizers.Sequence([normalizers.NFC(), normalizer])


def _read_specials_as_text(backend: tokenizers.Tokenizer, named: set[str]) -> None:
    added = backend.get_added_tokens_decoder().values()
    if unmarked := [_marked(token, special=True) for token in added if token.content in named and not token.special]:
        backend.add_tokens(unmarked)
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
