"""word2vec and fastText, which learn by predicting nearby words. gensim does the arithmetic.

Its compiled routines get batches straight from the token cache. Its own loops would need the text in a file or in
Python's hands, and could be neither stopped nor timed within an epoch.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np

from polyseme.checkpoint.vectors import Vectors
from polyseme.errors import OptionError
from polyseme.reports.terminal import progress
from polyseme.text.ngrams import as_hashed
from polyseme.vectors.corpus import Stretch, WordCorpus
from polyseme.vectors.plan import Cost, Pace, Plan

_NEGATIVES = 5
_BATCH = 9000  # words. With one passage more it stays within 10,000, past which gensim silently drops them.
_PASSAGE = 1000  # words: a batch that mixes several topics trains better
_LEAST_RATE = 0.004  # of the first
_USUAL_NGRAMS = 20  # in a word
_FLOPS_PER_SECOND = 5e9  # of a core


def require_gensim(family: str) -> None:
    if not find_spec("gensim"):
        raise OptionError(f"Training {family} needs gensim. Install it: conda install -c conda-forge gensim")


def cost(corpus: WordCorpus, plan: Plan) -> Cost:
    kept, contexts = plan.epochs * float(corpus.counts @ corpus.chances()), plan.window + 1  # windows shrink at random
    updates, inputs = (kept * contexts, 1) if plan.objective == "skip-gram" else (kept, contexts)
    rows_read = 3 * (_NEGATIVES + 1) + 2 * inputs * (_USUAL_NGRAMS if plan.ngrams else 1)
    rows = 3 * len(corpus.words) + (len(corpus.words) + plan.ngrams.buckets if plan.ngrams else 0)
    flops = 2 * updates * rows_read * plan.width
    return Cost(round(updates), flops, 4 * rows * plan.width, flops / _FLOPS_PER_SECOND)


def learn(corpus: WordCorpus, plan: Plan, pace: Pace) -> Vectors:
    learned = trained(corpus, plan, pace).wv
    return Vectors(corpus.words, learned.vectors, (plan.ngrams, learned.vectors_ngrams) if plan.ngrams else None)


def trained(corpus: WordCorpus, plan: Plan, pace: Pace) -> Any:
    """gensim's model. Its threads share the weights with no lock, so only a single one repeats a run."""
    keys = [as_hashed(word, plan.ngrams) for word in corpus.words] if plan.ngrams else corpus.words
    model, spellings = _untrained(dict(zip(keys, corpus.counts.tolist(), strict=True)), plan), np.array(keys, object)
    step, total = _stepper(model, plan), round(plan.epochs * len(corpus.ids))
    under_way: deque[Future[None]] = deque()
    with ThreadPoolExecutor(plan.threads) as pool, progress("Training", total) as show:
        for stretch in _stretches(corpus, plan):
            if (share := pace.share) == 1:
                break
            words, borders = spellings[stretch.ids].tolist(), np.flatnonzero(np.diff(stretch.passages)) + 1
            passages = [words[start:end] for start, end in pairwise([0, *borders.tolist(), len(words)])]
            under_way.append(pool.submit(step, passages, plan.lr * max(1 - share, _LEAST_RATE)))
            if len(under_way) >= 2 * plan.threads:
                under_way.popleft().result()
            pace.advance(stretch.read / len(corpus.ids))
            show(round(share * total), "")
        for future in under_way:
            future.result()
    _finish(model.wv, plan)
    return model


def _finish(learned: Any, plan: Plan) -> None:
    """Takes away the mean, which all words share and which blurs their cosines."""
    if plan.ngrams:
        learned.adjust_vectors()  # adds each word's n-grams to it
        learned.vectors_ngrams -= learned.vectors.mean(0)
    learned.vectors -= learned.vectors.mean(0)


def _stretches(corpus: WordCorpus, plan: Plan) -> Iterator[Stretch]:
    random, chances = np.random.default_rng(plan.seed), corpus.chances()
    while True:
        yield from corpus.stretches(_BATCH, _PASSAGE, chances, random)


def _untrained(counts: dict[str, int], plan: Plan) -> Any:
    from gensim.models import FastText, Word2Vec

    settings = {"vector_size": plan.width, "window": plan.window, "sg": int(plan.objective == "skip-gram")}
    settings |= {"negative": _NEGATIVES, "seed": plan.seed % 2**32}
    settings |= {"min_count": 1, "sample": 0, "sorted_vocab": 0}  # the corpus has seen to these
    if spec := plan.ngrams:
        model = FastText(**settings, bucket=spec.buckets, min_n=spec.shortest, max_n=spec.longest)
    else:
        model = Word2Vec(**settings)
    model.build_vocab_from_freq(counts)
    return model


def _stepper(model: Any, plan: Plan) -> Callable[[list[list[str]], float], None]:
    from gensim.models.fasttext_inner import train_batch_any
    from gensim.models.word2vec_inner import train_batch_cbow, train_batch_sg

    def step(passages: list[list[str]], rate: float) -> None:
        gradient, hidden = np.zeros(plan.width, np.float32), np.zeros(plan.width, np.float32)
        if plan.ngrams:
            train_batch_any(model, passages, rate, gradient, hidden)
        elif plan.objective == "skip-gram":
            train_batch_sg(model, passages, rate, gradient, False)
        else:
            train_batch_cbow(model, passages, rate, gradient, hidden, False)

    return step
