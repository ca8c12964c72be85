"""One run of a static family, from the checks on its options to the saved folder."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from polyseme.catalog import FAMILIES
from polyseme.catalog.family import Family
from polyseme.catalog.static import FASTTEXT, GLOVE, WORD2VEC
from polyseme.checkpoint.description import Description
from polyseme.checkpoint.publishing import check_destination, publishing
from polyseme.checkpoint.vectors import Vectors, write_vectors_model
from polyseme.data.corpora import read_corpus
from polyseme.data.table import Data
from polyseme.errors import ModelError, OptionError
from polyseme.files import Place, as_path
from polyseme.kernels.capacity import bytes_available
from polyseme.kernels.hardware import is_launched
from polyseme.kernels.threads import use_threads
from polyseme.model import Model, load
from polyseme.options import HardwareOptions, PretrainOptions, ReadOptions
from polyseme.options.checking import flag, only
from polyseme.reports.terminal import say
from polyseme.results import Forecast, VectorsForecast, VectorsReport
from polyseme.spec import NgramsSpec
from polyseme.vectors import glove, predicting
from polyseme.vectors.corpus import WordCorpus
from polyseme.vectors.plan import Cost, Pace, Plan
from polyseme.workflows.pretrain.design import size_of

_COMMON_OPTIONS = {"family", "size", "width", "vocab_size", "window", "min_count", "cased", "epochs", "minutes", "lr"}
_COMMON_OPTIONS |= {"seed", "overwrite", *ReadOptions.__annotations__, *HardwareOptions.__annotations__}
_OWN_OPTIONS = {WORD2VEC.name: {"objective"}, GLOVE.name: {"recipe"}, FASTTEXT.name: {"objective", "jamo"}}
_OBJECTIVES = ("skip-gram", "cbow")
_RATES = {"skip-gram": 0.05, "cbow": 0.05, "glove": 0.8}
_EPOCH_FACTORS = {"skip-gram": 1, "cbow": 2, "glove": 3}  # the cheaper an epoch, the more are needed
_WINDOWS = {WORD2VEC.name: 10, GLOVE.name: 15, FASTTEXT.name: 5}
_MIN_COUNT, _WIDEST_WINDOW = 5, 1000
_BUCKETS_PER_WORD, _BUCKETS = 8, range(1000, 2_000_000)  # words have about 6 different n-grams each
_SAVING_SHARE = 0.05  # of --minutes
_FEW_TOKENS = 200_000


def is_meant(options: PretrainOptions) -> bool:
    return options.get("family", "").lower() in _OWN_OPTIONS


def pretrain_vectors(
    corpus: Sequence[Data],
    out: Place | None,
    valid: Data | tuple[Data, ...] | None,
    dry_run: bool,
    options: PretrainOptions,
    began: float,
) -> Model | Forecast:
    """`options` have been checked, and `began` is from `time.monotonic`."""
    family, out, overwrite = FAMILIES[options["family"].lower()], as_path(out or "model"), options.get("overwrite")
    _require_meaning(family, options, has_valid=bool(valid) if isinstance(valid, tuple) else valid is not None)
    learner = glove if family is GLOVE else predicting
    if not dry_run:
        if learner is predicting:
            predicting.require_gensim(family.name)
        check_destination(out, bool(overwrite))
    use_threads(options.get("threads"))
    sources = read_corpus(corpus, only(options, ReadOptions))
    say(*(note for source in sources for note in source.notes()))
    min_count = options.get("min_count", _MIN_COUNT)
    words = WordCorpus.of(sources, bool(options.get("cased")), min_count, options.get("vocab_size"))
    plan = _plan(family, words, options)
    cost = learner.cost(words, plan)
    if dry_run:
        return _forecast(words, plan, cost, options)
    _require_room(cost)
    say(
        f"Training vectors of {plan.width:,} for {len(words.words):,} words with {plan.objective}: {plan.epochs:.3g} "
        f"epochs of {words.tokens:,} tokens, in a window of {plan.window:,} at rate {plan.lr:.2g}."
    )
    pace = Pace(plan.epochs, began + 60 * options.get("minutes", math.inf) * (1 - _SAVING_SHARE))
    with np.errstate(invalid="ignore", over="ignore"):
        vectors = learner.learn(words, plan, pace)
        if not np.isfinite(np.square(vectors.table).sum()):
            raise ModelError("The vectors' numbers are not finite. Try a lower --lr.")
    report = VectorsReport(
        objective=plan.objective,
        words=len(words.words),
        width=plan.width,
        buckets=plan.ngrams.buckets if plan.ngrams else 0,
        parameters=_parameters(words, plan),
        corpus_tokens=words.tokens,
        coverage=len(words.ids) / words.tokens,
        window=plan.window,
        min_count=min_count,
        cased=bool(options.get("cased")),
        jamo=bool(options.get("jamo")),
        epochs=round(min(pace.epochs_done, plan.epochs), 3),
        lr=plan.lr,
        seed=plan.seed,
        threads=plan.threads,
        seconds=round(time.monotonic() - began, 1),
        warnings=_warnings(words, plan, pace),
    )
    _save(out, bool(overwrite), family, vectors, report)
    return load(out, **only(options, HardwareOptions))


def _require_meaning(family: Family, options: PretrainOptions, has_valid: bool) -> None:
    name = family.name
    if strays := sorted(options.keys() - _COMMON_OPTIONS - _OWN_OPTIONS[name]) + ["valid"] * has_valid:
        raise OptionError(f"{flag(strays[0])} has no meaning for {name}. Leave it out.")
    if is_launched():
        raise OptionError(f"{name} trains in one process, on all its cores. Start it without torchrun.")
    for option, usable in (("device", "cpu"), ("precision", "fp32")):
        if (value := options.get(option, "auto")) not in ("auto", usable):
            raise OptionError(f"{name} trains on the CPU in fp32. Leave out {flag(option)} {value}.")
    if options.get("objective", _OBJECTIVES[0]).lower() not in _OBJECTIVES:
        raise OptionError(f"For {name}, --objective is {' or '.join(_OBJECTIVES)}, not {options['objective']!r}.")
    size_of(family, options)  # refuses one that there is not
    if options.get("window", 1) > _WIDEST_WINDOW:
        raise OptionError(f"--window can be at most {_WIDEST_WINDOW:,}. From 2 to 15 is usual.")
    if options.get("vocab_size") == 1:
        raise OptionError("--vocab-size is the most words to keep, and at least 2 are needed.")


def _plan(family: Family, corpus: WordCorpus, options: PretrainOptions) -> Plan:
    objective = "glove" if family is GLOVE else options.get("objective", _OBJECTIVES[0]).lower()
    buckets = min(max(_BUCKETS_PER_WORD * len(corpus.words), _BUCKETS.start), _BUCKETS.stop)
    ngrams = NgramsSpec(buckets, lower_case=not options.get("cased"), jamo=bool(options.get("jamo")))
    return Plan(
        objective=objective,
        width=options.get("width", family.config(size_of(family, options))["hidden_size"]),
        window=options.get("window", _WINDOWS[family.name]),
        epochs=options.get("epochs", _usual_epochs(objective, len(corpus.ids))),
        lr=options.get("lr", _RATES[objective]),
        seed=options.get("seed", 0),
        threads=torch.get_num_threads(),
        ngrams=ngrams if family is FASTTEXT else None,
        as_published="recipe" in options,
    )


def _usual_epochs(objective: str, tokens: int) -> float:
    """More for a small corpus. A very large one needs fewer than the usual five."""
    epochs = min(_EPOCH_FACTORS[objective] * max(math.ceil(10e6 / tokens), 5), 50)
    return epochs if objective == "glove" else min(epochs, math.ceil(1e9 / tokens))


def _parameters(corpus: WordCorpus, plan: Plan) -> int:
    return (len(corpus.words) + 1 + (plan.ngrams.buckets if plan.ngrams else 0)) * plan.width


def _forecast(corpus: WordCorpus, plan: Plan, cost: Cost, options: PretrainOptions) -> VectorsForecast:
    seconds = cost.core_seconds / plan.threads
    share = min(1.0, 60 * options.get("minutes", math.inf) / max(seconds, 1e-9))
    return VectorsForecast(
        parameters=_parameters(corpus, plan),
        steps=round(share * cost.updates),
        batch_size=1,
        tokens=round(share * plan.epochs * corpus.tokens),
        flops=share * cost.flops,
        devices=1,
        bytes_per_device=cost.bytes,
        bytes_available=bytes_available(torch.device("cpu")),
        seconds=round(share * seconds, 1),
        words=len(corpus.words),
        epochs=round(share * plan.epochs, 3),
    )


def _require_room(cost: Cost) -> None:
    if cost.bytes > (available := bytes_available(torch.device("cpu"))):
        raise ModelError(
            f"These vectors need about {cost.bytes / 1e9:,.1f} GB to train, and this machine has "
            f"{available / 1e9:,.1f} GB. Pass a lower --vocab-size or --width. --dry-run gives the figures."
        )


def _warnings(corpus: WordCorpus, plan: Plan, pace: Pace) -> list[str]:
    if pace.epochs_done < min(1, plan.epochs) * 0.99:
        return [f"The time ran out {pace.epochs_done:.0%} of the way through the first epoch. Pass more --minutes."]
    if corpus.tokens < _FEW_TOKENS:
        return [f"{corpus.tokens:,} tokens give only rough vectors. Good ones take a million or more."]
    return []


def _save(out: Path, overwrite: bool, family: Family, vectors: Vectors, report: VectorsReport) -> None:
    with publishing(out, overwrite) as folder:
        write_vectors_model(folder, family, vectors)
        replace(Description.read(folder), vectors=report).write(folder)
