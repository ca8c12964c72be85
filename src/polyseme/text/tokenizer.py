"""A checkpoint's tokenizer, giving packed ids."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from polyseme.files import replacing, write_json
from polyseme.packing import Encoded, Inputs, Ints, offsets, within_budget
from polyseme.text.assembly import Sides, assembled
from polyseme.text.codec import Codec
from polyseme.text.controls import control_id, held_controls
from polyseme.text.kinds import Flags, Kinds
from polyseme.text.languages import Languages, Signal
from polyseme.text.lexicon import Lexicon
from polyseme.text.located import Cuts, Located, trimmed
from polyseme.text.lookup import read_lookups
from polyseme.text.pipeline import Pipeline
from polyseme.text.schemes import LEXICON, choose_scheme
from polyseme.text.script import clean, sample
from polyseme.text.settings import read_settings
from polyseme.text.stream import TextStream, decode
from polyseme.text.template import Template
from polyseme.text.vocabulary import read_backend

USUAL_LIMIT = 512
UNSET_LIMIT = 10**9  # transformers writes about 1e30 for "no limit"
CHARACTERS_AT_ONCE = 25_000  # the library's encodings are many times the size of their ids
MASK_SPELLINGS = ("[MASK]", "<mask>")


@dataclass(frozen=True, eq=False, repr=False)
class Tokenizer:
    """Never changed once loaded, so threads may share it. Its copies share the vocabulary."""

    limit: int
    _source: Codec
    _target: Codec
    _segmented: bool
    _rows: int | None  # of the model's token table
    _languages: Languages
    _controls: Mapping[str, int]
    _kinds: Kinds
    _control: int | None = None

    @classmethod
    def load(
        cls, folder: Path, *, limit: int | None, segments: int, config: Mapping[str, Any] = MappingProxyType({})
    ) -> Self:
        """`limit` is the model's usable positions and `segments` the rows of its segment table, where it has them.

        `config` is the content of config.json.
        """
        settings = read_settings(folder)
        if limit is None:
            stated = settings.get("model_max_length") or UNSET_LIMIT
            limit = int(stated) if stated < UNSET_LIMIT else USUAL_LIMIT
        scheme = choose_scheme(folder, settings, config)
        source: Codec
        target: Codec
        if scheme is LEXICON:
            source = target = Lexicon.read(folder)
        elif scheme.method.fits_a_pipeline:
            source = target = Pipeline(read_backend(folder, scheme, settings), scheme, settings)
        else:
            source, target = read_lookups(folder, scheme, settings)
        languages = Languages.of(source.language_tokens, scheme, settings, config)
        controls = held_controls(source, scheme, settings)
        kinds = Kinds(source, frozenset([*source.language_tokens.values(), *controls.values()]))
        return cls(limit, source, target, segments > 1, config.get("vocab_size"), languages, controls, kinds)

    @classmethod
    def of(cls, lexicon: Lexicon, limit: int) -> Self:
        return cls(limit, lexicon, lexicon, False, None, Languages(), {}, Kinds(lexicon, frozenset()))

    @property
    def size(self) -> int:
        """The highest id plus one."""
        return self._source.size - self._mask_lacks_a_row

    @property
    def special_ids(self) -> frozenset[int]:
        return self._source.special_ids

    def special(self, role: str) -> int | None:
        """The id of "bos", "eos", "unk", "sep", "pad", "cls" or "mask"."""
        return None if role == "mask" and self._mask_lacks_a_row else self._id_in_role(role)

    def token_of(self, index: int) -> str | None:
        """As the vocabulary spells it."""
        return self._source.token_of(index)

    @property
    def is_pipeline(self) -> bool:
        """Whether it is saved as a tokenizer.json."""
        return isinstance(self._source, Pipeline)

    @property
    def lexicon(self) -> Lexicon | None:
        """Its vocabulary, if that is of whole words and its batches have their spellings."""
        return self._source if isinstance(self._source, Lexicon) and self._source.spells else None

    def opened(self, strays: Sequence[str] = ()) -> Self:
        """A copy for one thread, in which words outside a `lexicon` keep their spelling. See `inputs`."""
        lexicon = self.lexicon and self.lexicon.opened(strays)
        return replace(self, _source=lexicon, _target=lexicon) if lexicon else self

    def inputs(self, ids: Ints) -> Inputs:
        """What a network takes for ids that this copy gave."""
        return self.lexicon.inputs(ids) if self.lexicon else {"ids": ids}

    @property
    def sentinels(self) -> Ints:
        """T5's <extra_id_0>, <extra_id_1> and so on."""
        return self._kinds.sentinels

    @property
    def ordinary_ids(self) -> Ints:
        """All but special tokens, sentinels, languages and control codes."""
        return self._kinds.ordinary

    @property
    def unused_ids(self) -> Ints:
        """Those that no input holds, such as the pad token."""
        return self._kinds.unused

    def words(self) -> dict[int, str]:
        """By id, the text of each token that is a whole word: one that its own text gives back."""
        if self.lexicon:
            return self.lexicon.words()
        spelled = {index: self.decode([index]).strip() for index in self.ordinary_ids.tolist()}
        return {
            index: word
            for (index, word), ids in zip(spelled.items(), self.word_pieces(list(spelled.values())), strict=True)
            if ids.tolist() == [index] and word and word.isprintable() and "\ufffd" not in word
        }

    def word_pieces(self, words: Sequence[str]) -> list[Ints]:
        """Each word's ids as it stands after another, where a byte-level vocabulary gives it its space."""
        lead, *texts = self.pieces(["a", *(f"a {word}" for word in words)])
        return [ids[len(lead) :] for ids in texts]

    def word_starts(self, ids: Ints) -> Flags:
        """Whether each of a run of a text's own ids begins a word. The first does."""
        return self._kinds.word_starts(ids)

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self._languages.ids)

    @property
    def source_language(self) -> str | None:
        return self._languages.source

    @property
    def target_language(self) -> str | None:
        return self._languages.target

    @property
    def source_language_id(self) -> int | None:
        """The row of the language embedding, where the model has one."""
        return self._languages.row(target=False)

    @property
    def target_language_id(self) -> int | None:
        return self._languages.row(target=True)

    @property
    def language_rows(self) -> list[int]:
        """Every row of that embedding that it may give."""
        known = self._languages
        return [known.usual_row, *known.ids.values()] if known.signal is Signal.EMBEDDING else []

    @property
    def target_language_token(self) -> int | None:
        """The id that generation must force first."""
        return self._languages.opening(target=True) if self.target_language else None

    @property
    def needs_target_language(self) -> bool:
        """Whether the model must be told what to translate into, and has not been yet."""
        return self._languages.signal in (Signal.OWN_TOKEN, Signal.TARGET_TOKEN) and not self.target_language

    def in_language(self, source: str | None, target: str | None = None) -> Self:
        """None leaves a side as it is."""
        if source is None and target is None:
            return self
        return replace(self, _languages=self._languages.choose(source, target))

    @property
    def controls(self) -> tuple[str, ...]:
        return tuple(self._controls)

    @property
    def control_words(self) -> tuple[str, ...]:
        """The codes that are ordinary tokens, so that a text may open with one."""
        return tuple(code for code, token in self._controls.items() if token not in self.special_ids)

    def with_control(self, code: str) -> Self:
        return replace(self, _control=control_id(self._controls, code))

    def encode(self, texts: Sequence[tuple[str, ...]], max_length: int | None = None) -> Encoded:
        """Each text is one string or a pair. It is cut to `max_length`, and windows cover what passes the limit."""
        parts = list(self.encode_in_chunks(texts, max_length))
        firsts = offsets(np.array([part.texts for part in parts], dtype=np.int64))
        return Encoded(
            lengths=_joined([part.lengths for part in parts]),
            owners=_joined([first + part.owners for first, part in zip(firsts, parts, strict=True)]),
            inputs={name: _joined([part.inputs.pop(name) for part in parts]) for name in self._input_names},
            places=_joined([part.places for part in parts]),
            cut=sum(part.cut for part in parts),
        )

    def encode_in_chunks(self, texts: Sequence[tuple[str, ...]], max_length: int | None) -> Iterator[Encoded]:
        """A run of texts at a time, so that memory does not grow with the data."""
        for group in groups(texts):
            yield self._encode_group(texts[group], max_length)

    def locate(self, texts: Sequence[str], cuts: Cuts = MappingProxyType({})) -> list[Located]:
        """Each text's own ids, whole, with their offsets into the text as it was given."""
        located = []
        for group in groups([(text,) for text in texts]):
            cleaned = list(map(clean, texts[group]))
            found = self._source.locate(cleaned, cuts, language=self.source_language)
            for original, text, tokens in zip(texts[group], cleaned, trimmed(found, cleaned), strict=True):
                located.append(tokens if text == original else tokens.in_original(original))
        return located

    def assemble(
        self, texts: Sequence[Sides], max_length: int | None, *, window: int | None = None, closed: bool = False
    ) -> tuple[Encoded, Ints]:
        """`encode` from ids, and the (texts, 5) runs that `windows` describes. A `closed` pair ends in a special."""
        template = self._template().closed_by(self._filler) if closed else self._template()
        limit = min(window or self.limit, self.limit)
        return assembled(texts, template, self._filler, self._all_inputs, max_length, limit)

    def pieces(self, texts: Sequence[str], *, target: bool = False, masks: bool = False) -> list[Ints]:
        """Each text's own ids, whole and with nothing around them. With `masks`, a mask in the text is read as one."""
        if masks := masks and self.special("mask") is not None:
            mask = self._source.roles["mask"]
            spellings = re.compile("|".join(map(re.escape, (mask, *MASK_SPELLINGS))))
            texts = [mask.join(spellings.split(text)) for text in texts]
        return [np.array(ids, dtype=np.int64) for ids in self._split(texts, target=target, masks=masks)]

    def wrap(self, first: Ints, second: Ints | None = None, *, target: bool = False) -> tuple[Ints, Ints, Flags]:
        """One text or pair, uncut, inside its template: ids, segments, and which tokens are the text's own."""
        return self._template(target).wrap(first, second)

    def frame(self, target: bool = False) -> tuple[Ints, Ints]:
        """The special ids before and after a single text."""
        return self._template(target).frame()

    def decode(self, ids: Sequence[int]) -> str:
        """Ids of the target side as text, without special tokens."""
        return decode(self._target, ids)

    def stream(self, prompt: Sequence[int] = (), *, waits: bool = False) -> TextStream:
        return TextStream(self._target, prompt, waits=waits)

    def unreadable_share(self, texts: Sequence[str | tuple[str, ...]]) -> float:
        """The share of letters that become the unknown token, vanish, or are shredded into jamo or bytes."""
        sides = sample(texts)
        letters = sum(map(str.isalpha, "".join(sides)))
        return (letters - self._source.readable_letters(sides, language=self.source_language)) / max(letters, 1)

    def save(self, folder: Path) -> None:
        """The chosen languages are kept; the chosen control code is not."""
        files, settings = self._source.saved(self._languages.opening(target=False))
        for name, content in files.items():
            with replacing(folder / name) as draft:
                draft.write_bytes(content)
        shared = {
            "model_input_names": ["input_ids", *["token_type_ids"] * self._segmented, "attention_mask"],
            "model_max_length": self.limit,
            **{f"{role}_token": token for role, token in self._source.roles.items()},
            **({"control_codes": self.controls} if self.controls else {}),
        }
        write_json(folder / "tokenizer_config.json", settings | shared | self._languages.saved())

    @property
    def _mask_lacks_a_row(self) -> bool:
        """bart-large-cnn's tokenizer ends in a mask that was cut from the model's table."""
        return self._rows is not None and self._rows == self._id_in_role("mask") == self._source.size - 1

    @property
    def _input_names(self) -> tuple[str, ...]:
        wanted = {
            "segments": self._segmented,
            "languages": self.source_language_id is not None,
            "spellings": self.lexicon,
        }
        return ("ids", *filter(wanted.get, wanted))

    def _id_in_role(self, role: str) -> int | None:
        return self._source.id_of(self._source.roles[role]) if role in self._source.roles else None

    def _template(self, target: bool = False) -> Template:
        if target not in self._templates:
            template = (self._target if target else self._source).template
            template = template.opened_by(self._languages.opening(target=target)).opened_by(self._control)
            self._templates[target] = replace(template, segments=template.segments * self._segmented)
        return self._templates[target]

    @cached_property
    def _templates(self) -> dict[bool, Template]:
        """By side. Not a field, so that a copy with another language or control code starts afresh."""
        return {}

    def _split(self, texts: Sequence[str], *, target: bool = False, masks: bool = False) -> list[list[int]]:
        codec = self._target if target else self._source
        return codec.split(list(map(clean, texts)), language=self._languages.code(target=target), masks=masks)

    @cached_property
    def _filler(self) -> int:
        return next((index for index in map(self.special, ("bos", "eos", "unk")) if index is not None), 0)

    def _encode_group(self, texts: Sequence[tuple[str, ...]], max_length: int | None) -> Encoded:
        sides = iter(self._split([side for text in texts for side in text]))
        return self.assemble([list(islice(sides, len(text))) for text in texts], max_length)[0]

    def _all_inputs(self, ids: Ints, segments: Ints) -> Inputs:
        inputs = self.inputs(ids) | {"segments": segments}
        if (language := self.source_language_id) is not None:
            inputs["languages"] = np.full_like(ids, language)
        return {name: inputs[name] for name in self._input_names}


def groups(texts: Sequence[tuple[str, ...]]) -> Iterator[slice]:
    """Runs of texts that are small enough to tokenize at once."""
    if len(texts) == 1:
        yield slice(0, 1)
        return
    sizes = np.array([sum(map(len, text)) + 10 for text in texts], dtype=np.int64)  # empty texts take room too
    for group in within_budget(np.arange(len(texts)), sizes, CHARACTERS_AT_ONCE):
        yield slice(int(group[0]), int(group[-1]) + 1)


def _joined(arrays: list[Ints]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *arrays])
