"""A linear probe on each layer, beside a control task and a guess that ignores the input."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from polyseme.analysis.places import vectors_at
from polyseme.analysis.probe_data import FEWEST_TEXTS, Item, ProbeData
from polyseme.errors import ModelError
from polyseme.metrics.assessment import Reals
from polyseme.networks.ridge import Ridge, standardised
from polyseme.packing import Ints
from polyseme.reports.insides import Estimate, Probe, Unit
from polyseme.reports.terminal import progress, say
from polyseme.tasks.call import Call
from polyseme.tasks.states import pooled_layers

MOST_ITEMS: dict[Unit, int] = {"words": 10_000, "word pairs": 3000, "texts": 3000, "pairs": 3000}
_FOLDS = 5
_MOST_CROSS_VALIDATED = 1000  # with more items, one fold is enough to score on
_RESAMPLINGS = 1000
_TINY = 1e-12  # where a resampling holds one score only, the guess is perfect


def probe(call: Call, probe_data: ProbeData, seed: int) -> Probe:
    random, unit = np.random.default_rng(seed), probe_data.unit
    items, groups = _sample(probe_data, random)
    targets, controls = _targets(items), _control_sources(items, random)
    present, layers = _features(call, unit, items)
    groups = np.unique(groups[present], return_inverse=True)[1]
    if groups.max(initial=0) < _FOLDS:
        raise ModelError(f"{call.name} has vectors for too few of the words in {probe_data.name} to fit a probe.")
    if missing := len(items) - len(present):
        say(f"{call.name} has no vector for {missing:,} of {len(items):,} {unit}, which the probe leaves out.")
    tasks = [_Task(targets[rows], groups, isinstance(items[0].target, float)) for rows in (present, controls[present])]
    real, control = tasks
    with progress("Probing", call.backbone.layers + 1) as show:
        for done, features in enumerate(layers, 1):
            for fold in real.folds:
                ridge = Ridge(features[~fold])
                for task in tasks:
                    task.record(fold, ridge.predict(task.targets[~fold], features[fold]))
            show(done, "")
    scores = real.scores(random)  # (1 + resamplings, 1 + layers)
    best = int(scores[0, 1:].argmax())
    leads = scores[1:, 1 + best, None] - scores[1:]  # the best layer's, on the same rows
    is_close = np.percentile(leads[:, 1:], 2.5, axis=0) <= 0
    baseline, *by_layer = _estimates(scores)
    return Probe(
        data=probe_data.name,
        unit=unit,
        metric="r2" if real.is_score else "accuracy",
        items=len(present),
        scored=sum(int(fold.sum()) for fold in real.folds),
        scores=by_layer,
        control=_estimates(control.scores(random))[1:],
        baseline=baseline,
        best_layer=best,
        beats_baseline=bool(np.percentile(leads[:, 0], 2.5 / len(by_layer)) > 0),  # each layer had its chance of luck
        close_layers=[layer for layer in np.flatnonzero(is_close).tolist() if layer != best],
        command=_command(call, probe_data, best),
    )


class _Task:
    """Targets, and the losses on held-out rows: first of a guess from the targets alone, then of each layer."""

    def __init__(self, targets: Tensor, groups: Ints, is_score: bool) -> None:
        self.targets, self.is_score = targets, is_score
        count = _FOLDS if len(groups) <= _MOST_CROSS_VALIDATED else 1
        self.folds = [torch.from_numpy(groups % _FOLDS == fold) for fold in range(count)]  # the rows held out
        held = torch.cat([fold.nonzero()[:, 0] for fold in self.folds])
        self._groups, self._losses = groups[held.numpy()], list[Tensor]()
        # One guess for all the folds: each fold's own would lean away from its rows, and be too easy to beat.
        self.record(held, targets[held].mean(0).expand(len(held), -1))

    def record(self, rows: Tensor, predicted: Tensor) -> None:
        expected = self.targets[rows]
        losses = (predicted - expected).square() if self.is_score else 1 - expected.gather(1, predicted.argmax(1, True))
        self._losses.append(losses[:, 0])

    def scores(self, random: np.random.Generator) -> Reals:
        """On the rows as they are, and then on resamplings of whole groups, since a text's words err together."""
        losses = torch.cat(self._losses).double().numpy().reshape(-1, len(self._groups))
        places = np.unique(self._groups, return_inverse=True)[1]
        sums = np.stack([np.bincount(places, each) for each in losses], axis=1)
        count = len(sums)
        weights = np.vstack([np.ones(count), random.multinomial(count, np.full(count, 1 / count), _RESAMPLINGS)])
        wholes = weights @ (sums[:, 0] if self.is_score else np.bincount(places))  # R² is 0 for the guess
        return np.asarray(1 - (weights @ sums + _TINY) / (wholes[:, None] + _TINY)).round(9)


def _estimates(scores: Reals) -> list[Estimate]:
    return list(map(Estimate, scores[0].tolist(), *np.percentile(scores[1:], [2.5, 97.5], axis=0).tolist()))


def _sample(data: ProbeData, random: np.random.Generator) -> tuple[list[Item], Ints]:
    """Groups in a random order up to the cap, and each item's group. No one text takes more than a small share."""
    most = MOST_ITEMS[data.unit]
    shuffled = (data.groups[at][: most // FEWEST_TEXTS] for at in random.permutation(len(data.groups)))
    taken = list(islice(((item, at) for at, group in enumerate(shuffled) for item in group), most))
    return [item for item, _ in taken], np.array([at for _, at in taken])


def _targets(items: Sequence[Item]) -> Tensor:
    """(items, 1) scores, or (items, labels) with 1 for each label that is right."""
    labelled = [item.target for item in items if isinstance(item.target, tuple)]
    if not labelled:
        scores = np.array([[item.target] for item in items])
        return torch.tensor((scores - scores.mean()) / (scores.std() or 1), dtype=torch.float32)
    columns = {label: at for at, label in enumerate(sorted({label for labels in labelled for label in labels}))}
    targets = np.zeros((len(items), len(columns)), np.float32)
    for row, labels in zip(targets, labelled, strict=True):
        row[[columns[label] for label in labels]] = 1
    return torch.from_numpy(targets)


def _control_sources(items: Sequence[Item], random: np.random.Generator) -> Ints:
    """The item whose target each takes in the control task: one at random for each word type, or else each text."""
    types: dict[object, int] = {}
    places = [types.setdefault(item.word or item.text, len(types)) for item in items]
    return random.permutation(len(items))[places]


def _features(call: Call, unit: Unit, items: Sequence[Item]) -> tuple[Ints, Iterator[Tensor]]:
    """The items that the model has vectors for, and each layer's features of those."""
    if unit in ("texts", "pairs"):
        pooled = pooled_layers(call, [item.text for item in items], range(call.backbone.layers + 1))
        return np.arange(len(items)), (standardised(torch.from_numpy(layer)) for layer in pooled)
    places = [(text, *bounds) for item in items for text, bounds in zip(item.text, item.bounds, strict=True)]
    found, layers = vectors_at(call, places)
    sides = np.arange(len(places)).reshape(len(items), -1)
    present = np.flatnonzero(found[sides].all(axis=1))
    if unit == "words":
        return present, (standardised(layer[present]) for layer in layers)
    return present, (_compared(layer[sides[present].ravel()]) for layer in layers)


def _compared(vectors: Tensor) -> Tensor:
    """Of alternate rows: each channel's product, and their sum, the cosine, which weighs as much as they all do."""
    unit = functional.normalize(standardised(vectors))
    products = unit[0::2] * unit[1::2]
    return torch.cat([standardised(products), standardised(products.sum(1, True)) * products.shape[1] ** 0.5], dim=1)


def _command(call: Call, data: ProbeData, layer: int) -> str:
    texts = [data.name, *data.flags] if data.flags and Path(data.name).exists() else ["TEXTS"]
    return shlex.join(["polyseme", "embed", call.name, *texts, "--out", "vectors.npy", "--layer", str(layer)])
