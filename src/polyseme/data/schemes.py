"""From a tag for each word to entities, whichever scheme the tags follow."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_PREFIXED = re.compile(r"(?P<place>[BIESLUM])(?:[-_](?P<kind>.+))?", re.IGNORECASE)
_SUFFIXED = re.compile(r"(?P<kind>.+)[-_](?P<place>[BIESLUM])", re.IGNORECASE)
FORMS = _PREFIXED, _SUFFIXED
_OUTSIDE = frozenset("Oo0-_")
_OPENS, _CLOSES = "BSU", "ELSU"
_UNTYPED = "ENTITY"


@dataclass(frozen=True)
class Scheme:
    entities: bool
    form: re.Pattern[str] | None = None
    """How a tag spells its place in an entity. None where tags are bare types."""

    @classmethod
    def of(cls, tags: Iterable[str]) -> "Scheme":
        counts = Counter(tags)
        inside = Counter({tag: count for tag, count in counts.items() if tag not in _OUTSIDE})
        for form in FORMS:
            if sum(count for tag, count in inside.items() if form.fullmatch(tag)) > inside.total() / 2:
                return cls(True, form)
        # Some tag sets have an O for pronouns, but few words get it.
        return cls(counts["O"] + counts["o"] > counts.total() / 5)

    def stranger(self, tags: Iterable[str]) -> str | None:
        """A tag that does not follow the scheme."""
        odd = (tag for tag in tags if not tag or (self.form and tag not in _OUTSIDE and not self.form.fullmatch(tag)))
        return next(odd, None)

    def runs(self, tags: Sequence[str]) -> list[tuple[int, int, str]]:
        """Each entity's first word, last word and type. An inside tag with nothing to go on from starts one."""
        if not self.entities:
            return [(at, at, tag) for at, tag in enumerate(tags)]
        runs: list[tuple[int, int, str]] = []
        open_kind = None
        for at, tag in enumerate(tags):
            if tag in _OUTSIDE:
                open_kind = None
                continue
            parts = self.form.fullmatch(tag) if self.form else None
            place, kind = (parts["place"].upper(), parts["kind"]) if parts else ("I", tag)
            if open_kind and place not in _OPENS and kind in (open_kind, None):
                runs[-1] = (runs[-1][0], at, open_kind)
            else:
                runs.append((at, at, kind or _UNTYPED))
            open_kind = None if place in _CLOSES else runs[-1][2]
        return runs
