"""From prompts to the text that a model writes after them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from polyseme.data.examples import Text
from polyseme.data.limits import require_short
from polyseme.data.records import read_objects
from polyseme.errors import DataError
from polyseme.generation.batching import Budget, Ending, Generation, Request, Update, fingerprint
from polyseme.generation.decoder import Decoder
from polyseme.generation.settings import Settings, choose_settings
from polyseme.options import DecodingOptions
from polyseme.options.checking import only
from polyseme.reports.terminal import progress, say
from polyseme.spec import TransformerSpec
from polyseme.tasks import language
from polyseme.tasks.call import Call
from polyseme.tasks.prompting import Naming, Prompting, numbered, stored_generation

SEQUENCES_AT_ONCE = 128
CACHE_BYTES = 2 * 2**30
COLUMNS = {"generated": str}


def generate(call: Call, prompts: Sequence[Text]) -> list[str]:
    """The new text for each prompt, in input order."""
    writer = Writer(call)
    writer.check(prompts, numbered(len(prompts)))
    return writer.write(prompts)


def stream(call: Call, text: str) -> Iterator[str]:
    """What `generate` gives, piece by piece. A mistake is raised by this call, before any piece is asked for."""
    if not isinstance(text, str):
        raise DataError(f"`stream` takes one prompt, a string, not {text!r:.40}. For several, use `generate`.")
    require_short(read_objects([text]), [(text,)])
    writer = Writer(call)
    writer.check([(text,)], numbered(1))

    def pieces() -> Iterator[str]:
        for _, piece, ending, _ in writer.updates([(text,)]):
            if piece:
                yield piece
            if ending and (notes := writer.limit_notes(Counter([ending]))):
                say("", *notes)  # the pieces may have left a terminal's cursor in the middle of a line

    return pieces()


class Writer:
    """A checkpoint and one call's options: makes requests from texts."""

    def __init__(self, call: Call, may_cut: bool = False) -> None:
        if not language.writes(call):
            raise language.unable(call, "generate text")
        self._call, self._name, self._tokenizer = call, call.name, call.tokenizer
        stored, options = stored_generation(call.description), only(call.options, DecodingOptions)
        self._settings = self._with_target(choose_settings(call.name, stored, call.backbone.vocabulary, options))
        self.prompting = Prompting(call, may_cut, self._settings.start_token)
        self.context, token_bytes = self.prompting.context, 1  # a recurrent state does not grow
        if isinstance(call.backbone, TransformerSpec):
            stack = call.backbone.decoder or call.backbone.stack
            token_bytes = (
                2 * stack.layers * stack.attentions[0].heads * stack.attentions[0].head_width * 4
            )  # keys and values, in fp32
        sequences = options.get("batch_size", SEQUENCES_AT_ONCE)
        self.budget = Budget(sequences, CACHE_BYTES // token_bytes, call.kernels.inference_tokens)

    def check(self, texts: Sequence[Text], which: Naming) -> None:
        self.prompting.check(texts, which)
        controls = self._tokenizer.controls
        if not controls or "control" in self._call.options or "wording" in self._call.description.settings:
            return
        words = self._tokenizer.control_words
        if bare := sum(next(iter(text[0].split(maxsplit=1)), "") not in words for text in texts):
            say(
                f"{self._name} writes poorly without a control code, and {_share(bare, len(texts), 'prompt')} "
                f"began with none. Pass --control with one of {', '.join(controls)}."
            )

    def write(self, texts: Sequence[Text]) -> list[str]:
        outputs, endings = [""] * len(texts), Counter[Ending]()
        with progress("Generating", len(texts)) as show:
            for index, text, ending, _ in self.updates(texts, in_pieces=False):
                outputs[index] += text
                if ending:
                    endings[ending] += 1
                    show(endings.total(), "")
        say(*self.limit_notes(endings))
        return outputs

    def requests(self, texts: Sequence[Text], in_pieces: bool = True) -> Iterator[Request]:
        repeats, waits = Counter[int](), not (in_pieces or self._settings.stops)
        for prompt in self.prompting.prompts(texts, numbered(len(texts))):
            stands_alone = prompt.source is not None or self.prompting.wording.separator
            detokenizer = self._tokenizer.stream(() if stands_alone else prompt.ids.tolist(), waits=waits)
            repeat = 0
            if self._settings.sampling:
                repeat = repeats[prompt_key := fingerprint(prompt)]
                repeats[prompt_key] += 1
            yield Request(prompt, self._settings, detokenizer, repeat)

    def updates(self, texts: Sequence[Text], in_pieces: bool = True) -> Iterator[Update]:
        """An update's ticket is the index of its text."""
        return self.generation().run(self.requests(texts, in_pieces))

    def generation(self) -> Generation:
        return Generation(Decoder(self._call.network, self._call.kernels), self._name, self.context, self.budget)

    def limit_notes(self, endings: Counter[Ending]) -> list[str]:
        notes, total = [], endings.total()
        options = self._call.options
        is_fixed = options.get("min_new_tokens", -1) == options.get("max_new_tokens")  # then it is no surprise
        if (cut := endings["length"]) and not is_fixed:
            notes.append(f"The length limit ended {_share(cut, total, 'output')}. Raise it with --max-new-tokens.")
        if cut := endings["context"]:
            notes.append(f"The context of {self.context:,} tokens filled up and ended {_share(cut, total, 'output')}.")
        return notes

    def _with_target(self, settings: Settings) -> Settings:
        tokenizer = self._tokenizer
        if tokenizer.target_language_token is not None:
            return replace(settings, forced_first=(tokenizer.target_language_token,))
        if tokenizer.needs_target_language and not settings.forced_first:
            raise language.no_target_language(self._name, tokenizer)
        return settings


def _share(count: int, total: int, noun: str) -> str:
    return f"the {noun}" if total == 1 else f"{count:,} of {total:,} {noun}s"
