"""Sets rows aside for validation."""

import random
from collections import Counter, defaultdict

from polyseme.data.examples import Examples
from polyseme.data.labels import fold
from polyseme.errors import DataError

_MOST = 1000


def hold_out(examples: Examples, seed: int) -> tuple[Examples, Examples]:
    """Training and validation rows. Copies of a text stay together, and every class keeps a row to train on."""
    share = 0.2 if len(examples) < 200 else 0.1
    wanted = min(_MOST, max(1, round(share * len(examples))))
    left = Counter(examples.labels)
    held: set[int] = set()
    for group in _stratified(examples, wanted / max(1, len(examples)), seed):
        taken = Counter(examples.labels[at] for at in group)
        if len(held) + len(group) <= _MOST and all(count < left[label] for label, count in taken.items()):
            held.update(group)
            left.subtract(taken)
        if len(held) >= wanted:
            break
    if not held:
        raise DataError(
            f"{examples.name} has too few different texts to set any aside for validation. "
            "Add rows to each class, or pass --valid."
        )
    return examples.take(at for at in range(len(examples)) if at not in held), examples.take(sorted(held))


def _stratified(examples: Examples, share: float, seed: int) -> list[list[int]]:
    """Groups of copies, in a random order whose every beginning has the classes in proportion."""
    copies = defaultdict(list)
    for at, text in enumerate(examples.texts):
        copies[tuple(map(fold, text))].append(at)
    groups = list(copies.values())
    random.Random(int(seed)).shuffle(groups)
    sizes = Counter(examples.labels)
    # A text that is repeated very often would be its class's whole share, so it comes last.
    groups.sort(key=lambda group: len(group) > max(1, share * sizes[examples.labels[group[0]]] / 2))
    before: Counter[str] = Counter()
    depths = {}
    for group in groups:
        label = examples.labels[group[0]]
        depths[group[0]] = (before[label] + len(group) / 2) / sizes[label]
        before[label] += len(group)
    return sorted(groups, key=lambda group: depths[group[0]])
