"""Sets rows aside for validation."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from polyseme.data.examples import Examples
from polyseme.data.labels import fold
from polyseme.data.targets import labels_in
from polyseme.errors import DataError

FEW_ROWS = 200  # of fewer, a fifth is held out, and of more a tenth
_FEWEST_CONTEXTS = 5  # one of fewer would be over a fifth of the data


def hold_out(
    examples: Examples, seed: int, barred: Iterable[object] | None = None, most: int = 1000
) -> tuple[Examples, Examples]:
    """Training and validation rows. Copies of a text stay together, and every class keeps a row to train on.

    `barred` is true for each row that must not be held out. It is ignored if that is every row.
    """
    closed = set() if barred is None else {at for at, is_barred in enumerate(barred) if is_barred}
    if len(closed) == len(examples):
        closed = set()
    classes = _classes(examples)
    for groups in _groupings(examples):
        if held := _held([group for group in groups if closed.isdisjoint(group)], classes, seed, most):
            return examples.take(at for at in range(len(examples)) if at not in held), examples.take(sorted(held))
    raise DataError(
        f"{examples.name} has too few {'new' if closed else 'different'} texts to set any aside for validation. "
        f"Add rows{' to each class' * (examples.task == 'classify')}, or pass --valid."
    )


def _classes(examples: Examples) -> list[list[str]]:
    """Each row's, the rarest first. Rows that have none make a class of their own."""
    if examples.task == "answer":
        return [["answered" if answers else ""] for answers in examples.labels]
    rows = [set(labels_in(examples.task, target)) or {""} for target in examples.labels]
    sizes = Counter(label for row in rows for label in row)
    return [sorted(row, key=lambda label: (sizes[label], label)) for row in rows]


def _groupings(examples: Examples) -> Iterable[list[list[int]]]:
    """Ways to keep rows together, the strictest first."""
    if examples.task == "answer":
        by_context = _grouped(fold(context) for _, context in examples.texts)
        if len(by_context) >= _FEWEST_CONTEXTS:
            yield by_context
    yield _grouped(tuple(map(fold, text)) for text in examples.identities())


def _grouped(keys: Iterable[Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for at, key in enumerate(keys):
        groups[key].append(at)
    return list(groups.values())


def _held(groups: list[list[int]], classes: Sequence[Sequence[str]], seed: int, most: int) -> set[int]:
    free = sum(map(len, groups))
    usual = round((0.2 if len(classes) < FEW_ROWS else 0.1) * len(classes))
    wanted = max(1, min(most, usual, free // 2))  # the rows that may be held out are also the new ones to learn from
    left = Counter(label for row in classes for label in row)
    held: set[int] = set()
    for group in _stratified(groups, [row[0] for row in classes], wanted / max(1, free), seed):
        taken = Counter(label for at in group for label in classes[at])
        if len(held) + len(group) <= most and all(count < left[label] for label, count in taken.items()):
            held.update(group)
            left.subtract(taken)
        if len(held) >= wanted:
            break
    return held


def _stratified(groups: list[list[int]], strata: Sequence[str], share: float, seed: int) -> list[list[int]]:
    """The groups, in a random order whose every beginning has the strata in proportion."""
    random.Random(int(seed)).shuffle(groups)
    sizes = Counter(strata[group[0]] for group in groups for _ in group)
    # A text that is repeated very often would be its class's whole share, so it comes last.
    groups.sort(key=lambda group: len(group) > max(1, share * sizes[strata[group[0]]] / 2))
    before: Counter[str] = Counter()
    depths = {}
    for group in groups:
        stratum = strata[group[0]]
        depths[group[0]] = (before[stratum] + len(group) / 2) / sizes[stratum]
        before[stratum] += len(group)
    return sorted(groups, key=lambda group: depths[group[0]])
