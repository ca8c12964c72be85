"""Writes docs/families.md: `make docs`."""

import json
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from polyseme.catalog import FAMILIES
from polyseme.catalog.guide.advice import ADVICE, recommend
from polyseme.catalog.guide.entries import ENTRIES
from polyseme.catalog.guide.overview import count_in_words, families, outline, sizes_in_words

TOLERANCE = 0.02

_PAGE = """\
<!-- `make docs` writes this page from src/polyseme/catalog/guide. Change it there. -->
# Families

```sh
polyseme families                                # every family
polyseme families --task classify --language ko  # a checkpoint, the reason, and a command
```

`polyseme.families(task=None, language=None)` returns what `--json` prints: a list of `families` and a list of
`recommendations`. Neither loads torch or uses the network.

{outlines}

Context is in tokens. Where the check is on real weights, at least one released checkpoint of the family was compared
with transformers. The others were compared as tiny random models, and none of their checkpoints has been run.
transformers lacks the static and recurrent families; [vectors.md](vectors.md) and [recurrent.md](recurrent.md) say how
each was checked.

## What to take

For a machine with no GPU. Either option works alone. A language is a code or a name (`ko`, `korean`, `한국어`); any but
English and Korean gets a multilingual model, whose model card lists the languages that it covers. Tasks take their
usual spellings too, such as `ner` and `translation`.

{advice}

## Each family

Every family also has a `tiny` size, for tests. A multilingual checkpoint reads both English and Korean. A config
option that is listed with one value is refused by name if it has another. A head that transformers has no class for
is saved in `head.safetensors`, and transformers loads the backbone alone. LayerDrop is never applied.

{sections}

## Parameter counts

A count is of the network under its language head, with tied weights counted once. `pytest tests/catalog` builds each
size on the meta device, and holds it to this page and to transformers' count for the same config. Of the {compared}
sizes with a count from their authors, these are more than {tolerance:.0%} from it:

{misses}
"""


def page() -> str:
    rows = families()["families"]
    return _PAGE.format(
        outlines=table(outline(row) | {"Checked on": row["checked_on"]} for row in rows),
        advice=table(map(_advice, ADVICE)),
        sections="\n\n".join(map(_section, rows)),
        compared=sum(len(gaps(name)) for name in ENTRIES),
        tolerance=TOLERANCE,
        misses=table(_misses()),
    )


def gaps(name: str) -> dict[str, float]:
    """By size: how far our count is from the published one, as a share of that, over the same weights."""
    family, entry, found = FAMILIES[name], ENTRIES[name], {}
    for size, (built, millions) in entry.counts.items():
        if millions:
            spec = family.spec(family.config(size))
            row = spec.backbone.token_width + spec.heads["language"].each_way  # ELMo's is its softmax, with a bias
            omitted = spec.backbone.vocabulary * row * entry.published_omits_tokens
            found[size] = (built - omitted) / (millions * 1e6) - 1
    return found


def _advice(task: str) -> dict[str, str]:
    picks = (each["checkpoint"] for each in recommend(task, None))
    return {"Task": f"`{task}`", **dict(zip(("English", "Korean", "Other languages"), picks, strict=True))}


def _section(row: dict[str, Any]) -> str:
    family, entry = FAMILIES[row["name"]], ENTRIES[row["name"]]
    heads = family.spec(family.config("tiny")).heads
    omission = " The authors' counts leave out the table with a row for each token." * entry.published_omits_tokens
    lists: dict[str, list[str]] = {
        "Sizes": sizes_in_words(row),
        "Try": [f"`{checkpoint}` ({languages})" for checkpoint, languages in entry.checkpoints.items()],
        "Only with": [f"`{option}={json.dumps(value)}`" for option, value in family.fixed.items()],
        "Heads in `head.safetensors`": [head for head in heads if family.heads and head not in family.heads],
    }
    about = f"`{family.name}`, {entry.paper}. {entry.good_for} {entry.note}{omission}"
    items = [_wrapped(f"- {label}: {', '.join(values)}", "  ") for label, values in lists.items() if values]
    return "\n".join([f"### {entry.title}", "", _wrapped(" ".join(about.split())), "", *items])


def _misses() -> Iterator[dict[str, str]]:
    for name, entry in ENTRIES.items():
        why = entry.count_note
        for size, gap in gaps(name).items():
            built, millions = entry.counts[size]
            if millions and abs(gap) > TOLERANCE:
                counts = {"Here": count_in_words(built), "Published": count_in_words(millions * 1e6)}
                yield {"Size": f"{name} {size}", **counts, "Gap": f"{gap:+.1%}", "Why": why}
                why = "See above."


def table(rows: Iterable[Mapping[str, str]]) -> str:
    first, *others = rows
    lines = [list(first), ["---"] * len(first), *(list(row.values()) for row in (first, *others))]
    return "\n".join(f"| {' | '.join(cell.replace('|', r'\|') for cell in cells)} |" for cells in lines)


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, subsequent_indent=indent, break_on_hyphens=False)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), encoding="utf-8")
