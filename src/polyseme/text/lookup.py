"""Tokenizers with no tokenizer.json: a splitter makes the pieces, and vocab.json numbers them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from tokenizers import AddedToken

from polyseme.files import damaged, read_bytes, read_object
from polyseme.text import moses
from polyseme.text.codec import Spelling
from polyseme.text.languages import language_tokens
from polyseme.text.located import Cuts, Located
from polyseme.text.schemes import TARGET_VOCABULARY, Method, Scheme
from polyseme.text.settings import Settings, added_tokens, extra_specials, flags_of, stated_specials
from polyseme.text.splitters import MosesPairs, SentencePieces, SpacedPairs, Splitter, read_ranks
from polyseme.text.template import Template, processor

JAMO = re.compile("[\u1100-\u11ff]")  # the parts of a Hangul syllable
KEPT_SETTINGS = (
    *("do_lowercase_and_remove_accent", "lang2id", "id2lang"),  # XLM
    *("language_codes", "num_madeup_words"),  # M2M-100
    *("source_lang", "target_lang", "separate_vocabs"),  # Marian
)


class Lookup:
    trims = True

    def __init__(self, file: Path, splitter: Splitter, scheme: Scheme, settings: Settings) -> None:
        ids = _read_ids(file)
        self.language_tokens: Mapping[str, int] = language_tokens(ids, scheme, settings)
        added = added_tokens(file.parent, settings)
        ids |= {**self.language_tokens, **{token.content: index for index, token in added.items()}}
        self.roles: Mapping[str, str] = {role: each.content for role, each in stated_specials(scheme, settings).items()}
        for token in self.roles.values():
            if token not in ids:
                ids[token] = max(ids.values()) + 1
        specials = {*self.roles.values(), *self.language_tokens}
        specials |= {token.content for token in [*added.values(), *extra_specials(scheme, settings)] if token.special}
        self.special_ids = frozenset(ids[token] for token in specials if token in ids)
        self.template = Template.of(processor(scheme, self.roles, ids.get))
        self._ids, self._tokens = ids, {index: token for token, index in ids.items()}
        self.size = max(self._tokens) + 1
        self._splitter = splitter
        self._whole_tokens = [token.content for token in added.values() if token.content not in specials]
        names = [*scheme.files, *[TARGET_VOCABULARY] * bool(settings.get("separate_vocabs"))]
        self._files = {name: read_bytes(file.parent / name) for name in names}  # the folder may be gone by `save`
        self._settings = self._settings_to_save(scheme, settings, added)

    def id_of(self, token: str) -> int | None:
        return self._ids.get(token)

    def token_of(self, index: int) -> str | None:
        return self._tokens.get(index)

    def split(self, texts: list[str], *, language: str | None, masks: bool) -> list[list[int]]:
        whole = sorted([*self._whole_tokens, *([self.roles["mask"]] if masks else [])], key=len, reverse=True)
        pattern = re.compile(f"({'|'.join(map(re.escape, whole)) or '(?!)'})")
        return [self._split(pattern.split(text), language) for text in texts]

    def locate(self, texts: list[str], cuts: Cuts, *, language: str | None) -> list[Located]:
        """These splitters keep no offsets, so each run between spaces is split alone."""
        located = []
        for text in texts:
            words, ids, bounds = list(re.finditer(r"\S+", text)), [], []
            pieces = self.split([word[0] for word in words], language=language, masks=False)
            for word, own in zip(words, pieces, strict=True):
                ids += own
                bounds += self._bounds(own, *word.span())
            located.append(Located.of(ids, bounds))
        return located

    def readable_letters(self, texts: list[str], *, language: str | None) -> int:
        readable = 0
        for text, ids in zip(texts, self.split(texts, language=language, masks=False), strict=True):
            known = [self._splitter.spelled(self._tokens[index]) for index in ids if index not in self.special_ids]
            whole = JAMO.sub("", unicodedata.normalize("NFC", " ".join(known)))
            readable += min(sum(map(str.isalpha, whole)), sum(map(str.isalpha, text)))
        return readable

    def spell(self, ids: Sequence[int]) -> Spelling:
        pieces = [self._tokens[index] for index in ids]
        dangling = self._splitter.dangling(pieces[-1]) if pieces else ""
        return Spelling("".join(map(self._splitter.spelled, pieces)), dangling)

    def spaced(self, token: str) -> str:
        return self._splitter.spelled(token)

    def saved(self, opening: int | None) -> tuple[Mapping[str, bytes], dict[str, Any]]:
        return self._files, self._settings

    def _split(self, parts: list[str], language: str | None) -> list[int]:
        """`parts` alternates between text and tokens that are matched whole."""
        ids, unknown = [], self._ids[self.roles["unk"]]
        for place, part in enumerate(parts):
            if place % 2:
                ids.append(self._ids[part])
            else:  # a run of unknown characters is one piece, which might spell a special token
                found = (self._ids.get(piece, unknown) for piece in self._splitter.pieces(part, language))
                ids += [unknown if index in self.special_ids else index for index in found]
        return ids

    def _bounds(self, ids: list[int], start: int, end: int) -> list[tuple[int, int]]:
        """Of one word's pieces. The first unknown one takes whatever the others do not spell."""
        sizes = [
            1 if index in self.special_ids else len(self._splitter.spelled(self._tokens[index]).strip())
            for index in ids
        ]
        if ids:
            elastic = next((at for at, index in enumerate(ids) if index in self.special_ids), -1)
            sizes[elastic] += max(end - start - sum(sizes), 0)
        return [(min(first, end - 1), min(last, end)) for first, last in pairwise(accumulate(sizes, initial=start))]

    def _settings_to_save(self, scheme: Scheme, settings: Settings, added: dict[int, AddedToken]) -> dict[str, Any]:
        extras = [self._tokens[index] for index in sorted(self.special_ids)]
        return {
            "tokenizer_class": f"{scheme.name}Tokenizer",
            "split_special_tokens": not self._whole_tokens,  # under these classes it also splits added tokens
            "additional_special_tokens": [token for token in extras if token not in self.roles.values()],
            "added_tokens_decoder": {
                index: {"content": token.content} | flags_of(token) for index, token in added.items()
            },
        } | {key: settings[key] for key in KEPT_SETTINGS if key in settings}


def read_lookups(folder: Path, scheme: Scheme, settings: Settings) -> tuple[Lookup, Lookup]:
    """For texts and for targets. Only Marian's differ."""
    vocabulary, *rules = (folder / name for name in scheme.files)
    source = Lookup(vocabulary, _read_splitter(rules[0], scheme, settings), scheme, settings)
    if len(rules) == 1:
        return source, source
    if settings.get("separate_vocabs"):
        vocabulary = folder / TARGET_VOCABULARY
    return source, Lookup(vocabulary, _read_splitter(rules[1], scheme, settings), scheme, settings)


def _read_splitter(file: Path, scheme: Scheme, settings: Settings) -> Splitter:
    if scheme.method is Method.RENUMBERED_PIECES:
        return SentencePieces(file)
    if scheme.method is Method.SPACED_PAIRS:
        return SpacedPairs(read_ranks(file))
    moses.tools(moses.DEFAULT_LANGUAGE)  # a missing extra shows before any work is done
    return MosesPairs(read_ranks(file), settings.get("do_lowercase_and_remove_accent", True))


def _read_ids(file: Path) -> dict[str, int]:
    ids = read_object(file)
    if set(map(type, ids.values())) != {int} or min(ids.values()) < 0:
        raise damaged(file, "it does not map tokens to ids")
    return ids
