"""From texts to the ids that a model writes after, built in one way for training and for every later use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Text
from polyseme.errors import DataError, ModelError
from polyseme.generation.decoder import Prompt
from polyseme.packing import Ints
from polyseme.reports.terminal import say
from polyseme.tasks import language
from polyseme.tasks.call import Call
from polyseme.text.assembly import require_room

Naming = Callable[[int], str]  # a row, to begin a sentence with


@dataclass(frozen=True)
class Wording:
    """What stands around the user's texts. A fine-tuned model has it among its settings, as "wording"."""

    prefix: str = ""
    joiner: str | None = None  # between a row's texts; None where the model takes single ones
    separator: str = ""  # between a decoder's prompt and its output
    control: str | None = None


def numbered(count: int) -> Naming:
    return lambda row: "The prompt" if count == 1 else f"Prompt {row + 1:,}"


def stored_generation(description: Description) -> dict[str, object]:
    """The checkpoint's decoding settings, as transformers spells them."""
    if description.generation is not None:
        return dict(description.generation)
    return {"eos_token_id": description.tokenizer.special("eos"), **description.config}


def end_token(description: Description) -> int:
    """What closes a text, else the checkpoint's end token, else a special one that an output has no other use for."""
    tokenizer, stored = description.tokenizer, stored_generation(description).get("eos_token_id")
    closing = tokenizer.frame(target=not tokenizer.needs_target_language)[1][-1:].tolist()
    spare = map(tokenizer.special, ("eos", "sep", "pad", "unk"))
    for token in (*closing, *(stored if isinstance(stored, list) else [stored]), *spare):
        if token in tokenizer.special_ids:
            return int(token)
    raise ModelError(f"{description.name} has no special token to end an output with. Choose another model.")


class Prompting:
    """With `may_cut`, the call is one that takes --max-length. `start` replaces the backbone's start token."""

    def __init__(self, call: Call, may_cut: bool = False, start: int | None = None) -> None:
        self.wording = wording = Wording(**call.description.settings.get("wording", {}))
        self.context = language.writing_context(call)  # of the stack that writes
        self._call, self._may_cut, tokenizer = call, may_cut, call.tokenizer
        if wording.control and "control" not in call.options:
            tokenizer = tokenizer.with_control(wording.control)
        self._before, self._after = tokenizer.frame()
        if not call.backbone.decoder:
            self._after = tokenizer.pieces([wording.separator])[0]
        self._start = np.array([call.backbone.start_token if start is None else start], np.int64)
        source, target = tokenizer.source_language_id, tokenizer.target_language_id
        self._languages = None if source is None else (source, source if target is None else target)

    def check(self, texts: Sequence[Text], which: Naming) -> None:
        """Finds a text that cannot be used before any work is done. It keeps nothing, so memory stays level."""
        cut = sum(is_cut for _, is_cut in self._each(texts, which))
        self._call.note_unreadable(texts)
        say(*self._call.cut_notes(cut, len(texts)))

    def prompts(self, texts: Sequence[Text], which: Naming) -> Iterator[Prompt]:
        return (prompt for prompt, _ in self._each(texts, which))

    def outputs(self, texts: Sequence[str]) -> Iterator[Ints]:
        """The tokens that decoding would choose in writing each text. The end token is the last, and nowhere else."""
        call, end, opening = self._call, end_token(self._call.description), np.empty(0, np.int64)
        if call.tokenizer.needs_target_language:
            raise language.no_target_language(call.name, call.tokenizer)
        if call.backbone.decoder:
            opening, _ = call.tokenizer.frame(target=True)
        elif not self.wording.separator:
            texts = [f" {text}" for text in texts]
        each_pieces = language.each_pieces(call, texts, target=True)
        return (np.concatenate([opening, pieces[pieces != end], [end]]) for pieces in each_pieces)

    def _each(self, texts: Sequence[Text], which: Naming) -> Iterator[tuple[Prompt, bool]]:
        """Each prompt, and whether it was cut."""
        prefix, joiner = self.wording.prefix, self.wording.joiner
        if joiner is None:
            self._call.single(texts, "writes from")
        worded = [f"{joiner if place else prefix}{side}" for text in texts for place, side in enumerate(text)]
        pieces = language.each_pieces(self._call, worded)
        for row, text in enumerate(texts):
            sides = list(islice(pieces, len(text)))
            kept = self._cut(sides)
            ids = np.concatenate([self._before, *kept, self._after])
            yield self._prompt(ids, row, which), kept is not sides

    def _cut(self, sides: list[Ints]) -> list[Ints]:
        """The longest lose their ends, so a short question survives its long context."""
        most, specials = self._call.max_length, len(self._before) + len(self._after)
        if most is None or specials + sum(map(len, sides)) <= most:
            return sides
        require_room(most, specials + len(sides))
        kept, room = list(sides), most - specials
        for done, place in enumerate(sorted(range(len(sides)), key=lambda place: len(sides[place]))):
            kept[place] = sides[place][: room // (len(sides) - done)]
            room -= len(kept[place])
        return kept

    def _prompt(self, ids: Ints, row: int, which: Naming) -> Prompt:
        call, has_encoder = self._call, self._call.backbone.decoder is not None
        limit = language.reading_context(call)
        if len(ids) + (not has_encoder) > limit:
            fault = f"{call.name} reads at most {limit:,}"
            if not has_encoder:
                fault = f"the context of {call.name} holds {limit:,}, new tokens included"
            mend = f", or cut it with --max-length {limit if has_encoder else limit * 3 // 4}" * self._may_cut
            raise DataError(f"{which(row)} has {len(ids):,} tokens, but {fault}. Shorten it{mend}.")
        ids = ids if len(ids) else language.stand_in(call, which(row))
        return Prompt(self._start, source=ids) if has_encoder else Prompt(ids, languages=self._languages)
