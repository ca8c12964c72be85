"""The rows for `embed`, `predict` and `generate`. Each takes the command's arguments, and gives its results."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import checkpoints, limit, machine, ours, store
from benchmarks.data import sentences
from benchmarks.fidelity import Fidelity, judge
from benchmarks.job import Job, texts_of_length
from benchmarks.peers import ctranslate2, onnxruntime, openvino, sentence_transformers, transformers
from benchmarks.race import kept_process, race
from benchmarks.standings import LIMIT, OURS, STOCK, Contender, Result, chosen, compare, show
from polyseme.checkpoint.description import Description

ENGINES = {"openvino": openvino, "onnxruntime": onnxruntime, "ctranslate2": ctranslate2}
ENTRIES = {
    OURS: ours.entry,
    "transformers": transformers.entry,
    STOCK: transformers.stock,
    "sentence-transformers": sentence_transformers.entry,
    **{name: engine.entry for name, engine in ENGINES.items()},
    LIMIT: limit.entry,
}
GPU_TIMES = 16  # as many texts
PERPLEXITY_TEXTS, PERPLEXITY_TOKENS = 16, 192


def encode(model, verb, kind, count, given, one_by_one=False):
    count = given.texts or count * (1 if given.device == "cpu" or one_by_one else GPU_TIMES)
    job = Job(verb, given.model or model, sentences(kind, count), one_by_one, given.device)
    default, *_ = precisions = machine.precisions(job.device)
    field = {OURS: precisions, "transformers": [default], STOCK: ["fp32"]}
    field |= {"sentence-transformers": [default]} if verb == "embed" else {}
    field |= {"openvino": dict.fromkeys([default, "fp32", "int8"]), "onnxruntime": ["fp32", "int8"]}
    limits = [each for each in precisions if not one_by_one and (each != "int8" or machine.has_vnni())]
    field |= {"ctranslate2": ["fp32", "int8"], LIMIT: limits}
    results = _contest(job, _contenders(field, given), given, replace(job, texts=sentences(kind)))
    show(results)
    if one_by_one:
        for precision in precisions:
            wanted = {"peer_precision": "fp32"} if precision == "fp32" else {"faithful": True}
            compare(results, precision, "the fastest peer at equal fidelity", 1.2, **wanted)
    else:
        compare(results, "int8", "the fastest faithful peer", 2, faithful=True)
        compare(results, "int8", "the fastest int8 peer", 1.2, peer_precision="int8")
        target = 1.2 if job.device == "cpu" else 2
        compare(results, default, "the fastest peer at that precision", target, peer_precision=default)
    compare(results, default, "tuned transformers", library="transformers")
    compare(results, default, "stock transformers", library=STOCK)
    return results


def generate(model, count, given, beams=1):
    job = Job("generate", given.model or model, sentences("sst2", given.texts or count), False, given.device, beams)
    default, *_ = precisions = machine.precisions(job.device)
    precisions = [each for each in precisions if each in (default, "int8")]
    contenders = _contenders({OURS: precisions, "transformers": [default], "ctranslate2": ["int8"]}, given)
    results, scoring = _contest(job, contenders, given, job), _scoring(job)
    reference = _reference(scoring)
    for each in results:
        if each.library == OURS:
            lane = kept_process(Contender(OURS, each.precision))
            perplexity = judge("logprob", reference, lane.submit(ours.output, scoring, each.precision).result())
            each.quality, each.faithful = f"{each.quality}, {perplexity.text}", perplexity.faithful
        elif each.library == "transformers":
            each.precision = each.setting.split(",")[0]  # the faster of the two
    show(results)
    compare(results, "int8", "transformers", 3, library="transformers")
    compare(results, "int8", "CTranslate2", 1.2, library="ctranslate2")
    compare(results, default, "transformers", None if job.device == "cpu" else 2, library="transformers")
    return results


def sparse(given):
    """BigBird-base on one long text."""
    model, default, results = checkpoints.stand_in("bigbird"), machine.precisions(given.device)[0], []
    for tokens in 1024, 4096:
        job = Job("embed", model, texts_of_length(model, tokens, 1), device=given.device)
        print(f"  {tokens:,} tokens")
        show(own := _contest(job, _contenders({OURS: [default], "transformers": [default]}, given), given, job))
        compare(own, default, "transformers")
        results += own
    return results


def _contenders(field, given):
    barred = {*ENGINES, LIMIT} if given.device != "cpu" else machine.CANNOT_BE_CAPPED if given.isa else ()
    field = [Contender(library, each) for library in field if library not in barred for each in field[library]]
    return chosen(field, given.only)


def _contest(job, contenders, given, calibration):
    for library, precision in contenders:
        if library in ENGINES:
            ENGINES[library].export(calibration, precision)
    reference = _reference(job)
    if given.prepare:
        return []
    rows, results = {each: _rows(job, each) for each in contenders}, []
    set_ups = {each: partial(ENTRIES[each.library], job.part(rows[each]), each.precision) for each in contenders}
    for each, outcome in race(set_ups, given.rounds, reuse=True).items():
        expected = [reference[row] for row in rows[each]]
        fidelity = Fidelity() if each.library == LIMIT else judge(job.verb, expected, outcome.output)
        milliseconds = 1000 * outcome.seconds / len(expected) if job.one_by_one else None
        results.append(Result.of(each, outcome, fidelity, milliseconds))
    return results


def _rows(job, contender):
    """Where it is not the default, fp32 is slow and decides no target, so it is timed on a third of the texts."""
    if job.device == "cpu" and job.verb != "generate" and not job.one_by_one:
        if contender.library == STOCK:
            return job.thinned(1)
        if contender.precision == "fp32" != machine.precisions()[0]:
            return job.thinned(16)
    return np.arange(len(job.texts))


def _reference(job):
    return store.remembered("fp32", job.key, partial(transformers.reference, job))


def _scoring(job):
    """Wikipedia. An encoder-decoder scores each stretch after the one before it."""
    texts = texts_of_length(job.model, PERPLEXITY_TOKENS, PERPLEXITY_TEXTS)
    if Description.read(job.model).spec.backbone.decoder:
        texts = list(zip(texts[::2], texts[1::2], strict=True))
    return Job("logprob", job.model, texts, device=job.device)
