"""What a folder's numbers may be. One that is absurd is refused before anything is built to its size."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

from polyseme.catalog.family import Config, Family
from polyseme.checkpoint.forms import refusal, require_form
from polyseme.spec import (
    AttentionSpec,
    BucketedPositions,
    CharactersSpec,
    DisentangledPositions,
    FeaturesSpec,
    Rotation,
    Spec,
    TransformerSpec,
)

MOST_LAYERS = 1000
MOST_ROWS = 100_000_000  # of a table of tokens or n-grams
MOST = 2**20  # of anything else: channels, heads, positions, labels

_REPEATING = re.compile(".*layers?|highways|attention_types|num_hidden_groups")  # config fields that count modules
_LARGEST = {
    **dict.fromkeys(["vocabulary", "buckets", "start_token", "end_mask"], MOST_ROWS),
    **dict.fromkeys(["longest", "shortest", "random"], 1000),
    "base": 1e12,
}
_NEVER_ZERO = {
    *["vocabulary", "rows", "buckets", "token_limit", "max_distance", "size", "groups", "blocks", "base", "scale"],
    *["width", "heads", "head_width", "narrow_tokens", "cell", "channels", "byte_width", "longest"],
    *["attentions", "cells", "filters", "layers"],
}


def require_plausible(family: Family, config: Config) -> None:
    """Before the family reads the config. Raises a ValueError that names the field."""
    for name, usual in {"num_labels": 2, "id2label": {}, "architectures": [], **family.defaults}.items():
        if (value := config.get(name)) is None:
            continue
        if usual is not None:
            require_form(name, value, float if type(usual) is int else type(usual))
        most = MOST_LAYERS if _REPEATING.fullmatch(name) else MOST if name == "num_labels" else MOST_ROWS
        if any(not abs(number) <= most for _, number in _parts(name, value) if isinstance(number, int | float)):
            raise ValueError(f"{name} is {value!r:.60}, and the limit is {most:,}")


def require_buildable(spec: Spec) -> None:
    require_form("the model", spec, Spec)
    for name, value in _parts("the model", spec):
        most = math.nextafter(1, 0) if name.endswith("dropout") else _LARGEST.get(name, MOST)
        is_outside = type(value) in (int, float) and not 0 <= value <= most
        if is_outside or (name in _NEVER_ZERO and value in (0, ())):
            raise refusal(f"the model's {name.replace('_', ' ')}", value)
    for _, part in _parts("the model", spec):
        if conflict := _conflict(part):
            raise ValueError(conflict)


def _conflict(part: object) -> str | None:
    """Between numbers that no tensor's shape would show to be wrong."""
    match part:
        case Spec(backbone, _, FeaturesSpec(layers)) if max(layers) > backbone.layers:
            return "its features are of a layer that the model lacks"
        case TransformerSpec() if part.start_token >= part.vocabulary:
            return "its decoder_start_token_id is not in the vocabulary"
        case TransformerSpec() if (part.end_mask or 0) >= part.vocabulary:
            return "its mask_index is not in the vocabulary"
        case AttentionSpec(rotation=Rotation(width)) if width % 2 or width > part.head_width:
            return f"a head of {part.head_width} channels cannot rotate {width}"
        case BucketedPositions(buckets, reach) if buckets < 4 or reach <= buckets // 2:
            return f"{buckets} buckets of positions do not go with a distance of {reach}"
        case DisentangledPositions(buckets=1):
            return "its positions need more than one bucket"
        case CharactersSpec() if part.longest < max(3, *(span for span, _ in part.filters)):
            return "its longest_word is shorter than a filter"
    return None


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The value and everything in it, each under the name of its field."""
    yield name, value
    if is_dataclass(value) or isinstance(value, Mapping):
        for field, each in (value if isinstance(value, Mapping) else vars(value)).items():
            yield from _parts(field, each)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _parts(f"{name} entry", each)
