"""Entities and parts of speech."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples, Text
from polyseme.data.targets import Tagging
from polyseme.errors import DataError, OptionError
from polyseme.networks.crf import viterbi
from polyseme.objectives.tagging import TokenTagging
from polyseme.options import FinetuneOptions, LabelOptions
from polyseme.packing import Encoded, Floats, Ints, offsets
from polyseme.results import Span, Tags
from polyseme.tasks.tag_schemes import TagScheme
from polyseme.tasks.tag_units import Units, piece_units, word_units
from polyseme.tasks.token_task import TokenTask, cuts_for
from polyseme.text.words import find_words, learn_joined

# In tokens. A tagger that learned from sentences misses names that lie far past a sentence's length.
_LEAST_WINDOW, _READY_WINDOW = 128, 256
_MOST_CRF_TAGS = 1000


class Tag(TokenTask):
    """Its settings: `entities`, `window`, `crf`; `pieces` and `cuts` if it tags tokens, `joined` if words."""

    doing = "tags the words of a text"
    options = LabelOptions
    columns = {  # noqa: RUF012
        "prediction": lambda tags: "; ".join(f"{span.text} ({span.label})" for span in tags.spans),
        "score": lambda tags: min((span.score for span in tags.spans), default=None),
        "spans": lambda tags: list(map(vars, tags.spans)),
    }

    @classmethod
    def describe(cls, start: Description, training: Examples, options: FinetuneOptions) -> Description:
        texts, targets = [text for text, *_ in training.texts], training.labels
        if not (kinds := {span.label for target in targets for span in target.spans}):
            raise DataError(f"Nothing in {training.name} is tagged. Name the column of tags with --label.")
        entities = any(target.entities for target in targets)
        is_tagger = start.task == "tag" and start.labels[0] != "LABEL_0"
        scheme = TagScheme.covering(kinds, entities=entities, earlier=_scheme(start) if is_tagger else None)
        settings: dict[str, Any] = {"entities": entities, "crf": options.get("crf", bool(start.settings.get("crf")))}
        if settings["crf"] and len(scheme.labels) > _MOST_CRF_TAGS:
            raise OptionError(
                f"{training.name} needs {len(scheme.labels):,} tags. A CRF scores every pair of them, "
                f"and its limit is {_MOST_CRF_TAGS:,}. Pass --no-crf."
            )
        longest = max(len(ids) for ids in start.tokenizer.pieces(sorted(texts, key=len)[-100:]))
        settings["window"] = max(_LEAST_WINDOW, longest + sum(map(len, start.tokenizer.frame())))
        if (words := _file_words(targets)) is None:
            cuts = cuts_for(start.tokenizer, texts, [target.spans for target in targets])
            settings |= {"pieces": True, "cuts": sorted(dict([*start.settings.get("cuts", ()), *cuts]).items())}
        else:
            sentences = ([text[first:last] for first, last in each] for text, each in zip(texts, words, strict=True))
            settings["joined"] = learn_joined(sentences)
        return start.for_task("tag", "token", scheme.labels, **settings)

    @cached_property
    def scheme(self) -> TagScheme:
        return _scheme(self.call.description)

    def objective(self, training: Examples) -> TokenTagging:
        units = self._units(training.texts, _file_words(training.labels), whole=False)
        encoded, rows, units = self._encode(units)
        self.note_shortened(len(training))
        bounds = np.split(units.bounds, offsets(units.counts)[1:])
        tags = self.scheme.tags(zip(bounds, (row.spans for row in training.labels), strict=True))
        return TokenTagging(self.network, encoded, rows, tags)

    @torch.no_grad()
    def begin(self, objective: TokenTagging, start: Description) -> None:
        """A new head starts from how common each tag is, rather than spend its first steps on learning `O`."""
        assert self.network.head
        if start.task != "tag" and (bias := self.network.head.output.bias) is not None:
            counts = np.bincount(objective.tags[objective.tags >= 0], minlength=len(self.labels)) + 1
            bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))

    def predict(self, texts: Sequence[Text]) -> list[Tags]:
        return self._tag(texts, None)

    def answer(self, examples: Examples) -> list[Tags]:
        return self._tag(examples.texts, _file_words(examples.labels))

    def _tag(self, texts: Sequence[Text], words: Sequence[Ints] | None) -> list[Tags]:
        moves = self.network.crf.moves().plus(self.scheme.moves) if self.network.crf else self.scheme.moves
        results: list[Tags] = []
        for group in self.groups(texts):
            encoded, rows, units = self._encode(self._units(texts[group], words and words[group], whole=bool(words)))
            logits = self.call.finite(self.logits(encoded, rows))
            tags = viterbi(logits, units.counts, moves)
            scores = torch.from_numpy(logits).softmax(1).numpy()[np.arange(len(tags)), tags]
            results += map(Tags, self._spans(texts[group], units, tags, scores), texts[group])
        return results

    def _spans(self, texts: Sequence[Text], units: Units, tags: Ints, scores: Floats) -> list[list[Span]]:
        """Each text's."""
        spans, least = [list[Span]() for _ in texts], self.call.options.get("min_score", 0)
        firsts, afters = self.scheme.spans(tags, units.owners).T
        starts, ends, kinds = units.bounds[firsts, 0], units.bounds[afters - 1, 1], self.scheme.kinds[tags[firsts]]
        facts = (each.tolist() for each in (firsts, afters, units.owners[firsts], starts, ends, kinds))
        for first, after, owner, start, end, kind in zip(*facts, strict=True):
            if (score := float(scores[first:after].sum() / (after - first))) >= least:
                spans[owner].append(Span(start, end, texts[owner][0][start:end], kind, score))
        return spans

    def _units(self, texts: Sequence[Text], words: Sequence[Ints] | None, *, whole: bool) -> Units:
        """`words` are a file's own. With `whole`, each is one unit whatever its script."""
        strings, tokenizer = self.call.single(texts, "tags"), self.call.tokenizer
        if (by_piece := self.settings.get("pieces")) and not whole:
            return piece_units(tokenizer, strings, self.cuts)
        words = words or [find_words(text, self.settings.get("joined", ())) for text in strings]
        blanks_lead = not by_piece and not self.call.backbone.causal  # which has seen nothing of the word there
        opens = self.scheme.entities and not whole
        return word_units(tokenizer, strings, words, opens_unspaced=opens, blanks_lead=blanks_lead)

    def _encode(self, units: Units) -> tuple[Encoded, Ints, Units]:
        """The windows, each unit's row in the window that speaks for it, and the units that --max-length leaves."""
        tokenizer, window = self.call.tokenizer, self.settings.get("window", _READY_WINDOW)
        encoded, runs = tokenizer.assemble([(ids,) for ids in units.ids], self.call.max_length, window=window)
        self.shortened += encoded.cut
        left = units.tokens < runs[units.owners, 1]
        units = Units(units.ids, units.owners[left], units.tokens[left], units.bounds[left])
        places = (offsets(runs.sum(axis=1)) + runs[:, 0])[units.owners] + units.tokens
        owned = np.flatnonzero(encoded.places >= 0)  # of single texts, so in the order of their places
        return encoded, owned[places], units


def _scheme(tagger: Description) -> TagScheme:
    return _scheme_of(tagger.labels, tagger.settings.get("entities"))


@lru_cache(maxsize=16)
def _scheme_of(labels: tuple[str, ...], entities: bool | None) -> TagScheme:
    """Only our own taggers say whether they mark `entities`, and they never learned IOB1."""
    return TagScheme(labels, entities=entities, strict=bool(entities))


def _file_words(targets: Sequence[Tagging]) -> list[Ints] | None:
    """Each row's (words, 2) bounds. None where the file tags characters, or gives spans."""
    if any(target.units is None for target in targets):
        return None
    words = [np.array([unit[:2] for unit in target.units or ()], dtype=np.int64).reshape(-1, 2) for target in targets]
    return words if any((np.diff(bounds) > 1).any() for bounds in words) else None
