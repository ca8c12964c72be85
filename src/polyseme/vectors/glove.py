"""GloVe (Pennington et al. 2014): a word's vector times a context's, plus two biases, fits their count's logarithm.

The paper leaves out the pairs that never occur, since zero has no logarithm. In a small corpus nearly every other pair
occurs once, which leaves little to fit. So each count is smoothed with the one that chance would give, and pairs that
never occur are sampled too. The logarithm of chance's count is a sum of two biases, so it is taken out of the target.
"""

import math
from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import torch

from polyseme.checkpoint.vectors import Vectors
from polyseme.kernels.cpu.glove import BIAS, descend, mark
from polyseme.kernels.cpu.vectors import LANES
from polyseme.packing import Floats
from polyseme.reports.terminal import progress
from polyseme.vectors.cooccurrence import CELL, Cells, cooccurrences
from polyseme.vectors.corpus import Stretch, WordCorpus
from polyseme.vectors.plan import Cost, Pace, Plan

_CEILING, _PAPERS_CEILING = 10.0, 100.0  # x_max: the count from which a pair has its full weight
_SMOOTHING = 0.1  # times the count that chance would give
_ABSENT_WEIGHT = 0.2  # of a sampled pair that never occurs
_PAIRS_AT_ONCE = 1 << 22  # in counting
_MOST_CELLS, _FEWEST_CALLS = 1 << 18, 16  # in one call of the kernel, and in an epoch
_SAMPLE = 1 << 20  # pairs, from which the number of cells is guessed
_FLOPS_PER_SECOND, _PAIRS_PER_SECOND = 2e10, 1e7  # of a core


def cost(corpus: WordCorpus, plan: Plan) -> Cost:
    """New pairs grow as a power of the text's length, which two samples tell."""
    sample = list(islice(_stretches(corpus, plan, np.random.default_rng(0), _SAMPLE // 2), 2))
    few, more = (len(cooccurrences(part, len(corpus.words), plan.window)) + 1 for part in (sample[:1], sample))
    read = sum(stretch.read for stretch in sample)
    power = math.log(more / few) / math.log(read / sample[0].read) if len(sample) > 1 else 1
    cells = min(more * (len(corpus.ids) / read) ** min(power, 1), len(corpus.words) ** 2 / 2)
    updates = 2 * cells * plan.epochs
    flops, tables = 10 * updates * plan.width, 4 * 4 * len(corpus.words) * plan.width
    seconds = flops / _FLOPS_PER_SECOND + len(corpus.ids) * plan.window / _PAIRS_PER_SECOND
    return Cost(round(updates), flops, round(2 * CELL.itemsize * cells + tables), seconds)


def learn(corpus: WordCorpus, plan: Plan, pace: Pace) -> Vectors:
    random, words = np.random.default_rng(plan.seed), len(corpus.words)
    cells = cooccurrences(_with_progress(corpus, plan, random), words, plan.window)
    random.shuffle(cells)
    vectors = np.zeros((words, 2, -(-plan.width // LANES) * LANES), np.float32)  # the spare channels stay zero
    vectors[..., : plan.width] = (random.random((words, 2, plan.width), np.float32) - 0.5) / plan.width
    if len(cells):
        _fit(torch.from_numpy(vectors), cells, plan, pace, random)
    table = vectors[..., : plan.width].sum(1)
    table -= table.mean(0)
    return Vectors(corpus.words, table)


def _stretches(corpus: WordCorpus, plan: Plan, random: np.random.Generator, pairs: int) -> Iterator[Stretch]:
    size = pairs // plan.window
    return corpus.stretches(size, size, np.maximum(corpus.chances(), plan.as_published), random)


def _with_progress(corpus: WordCorpus, plan: Plan, random: np.random.Generator) -> Iterator[Stretch]:
    with progress("Counting pairs", len(corpus.ids)) as show:
        read = 0
        for stretch in _stretches(corpus, plan, random, _PAIRS_AT_ONCE):
            yield stretch
            show(read := read + stretch.read, "")


def _fit(vectors: torch.Tensor, cells: Cells, plan: Plan, pace: Pace, random: np.random.Generator) -> None:
    numbers, priors = np.ones((len(vectors), 2, 3), np.float32), _priors(cells, len(vectors))
    numbers[..., BIAS] = 0
    seen = torch.zeros(1 << len(cells).bit_length(), dtype=torch.uint8)  # 8 to 16 bits for each cell
    mark(seen, cells, work=1)
    size, total = min(_MOST_CELLS, -(-len(cells) // _FEWEST_CALLS)), round(plan.epochs * len(cells))
    starts = ((epoch, start) for epoch in count() for start in size * random.permutation(-(-len(cells) // size)))
    with progress("Training", total) as show:
        for epoch, start in starts:
            if (share := pace.share) == 1:
                break
            own = cells[start : start + size]
            strangers = cells[random.integers(len(cells) - len(own) + 1) :][: len(own)]
            settings = epoch, plan.lr, *((_PAPERS_CEILING, 0.0) if plan.as_published else (_CEILING, _ABSENT_WEIGHT))
            descend(vectors, numbers, priors, own, strangers, seen, *settings, work=len(own) * plan.width)
            pace.advance(len(own) / len(cells))
            show(round(share * total), "")


def _priors(cells: Cells, words: int) -> Floats:
    """Per word. The product of two words' is what smooths their count."""
    totals = np.zeros(words)
    for start in range(0, len(cells), _PAIRS_AT_ONCE):
        some = cells[start : start + _PAIRS_AT_ONCE]
        totals += np.bincount(some["first"], some["count"], words) + np.bincount(some["second"], some["count"], words)
    return np.asarray(totals * math.sqrt(_SMOOTHING / totals.sum()), np.float32)
