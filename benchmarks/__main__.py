"""python -m benchmarks [ROW...]: times Polyseme and each peer in alternation, and prints the ratios."""

import argparse
import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks import machine, training
from benchmarks.checkpoints import BERT, FLAN, GPT2, MINILM, MULTILINGUAL, SENTIMENT
from benchmarks.fidelity import Fidelity
from benchmarks.inference import ENTRIES, encode, generate, sparse
from benchmarks.limit import DTYPES, multiplies
from benchmarks.race import race
from benchmarks.standings import LIMIT, OURS, STOCK, Contender, Result, chosen, compare, show
from benchmarks.start_up import start_up


def train(model, given):
    if given.prepare:
        return []
    model, device, default = given.model or model, given.device, machine.precisions(given.device)[0]
    job = model, *training.length_grouped()
    peer = partial(training.transformers, *job, bf16=default == "bf16", device=device)
    field = {
        Contender(OURS, default): partial(training.polyseme, *job, device=device),
        Contender("transformers", default): partial(peer, tuned=True),
        Contender(STOCK, "fp32"): partial(peer, tuned=False),
    }
    if device == "cpu":
        field[Contender(LIMIT, default)] = partial(multiplies, model, default, passes=3)
    outcomes = race({each: field[each] for each in chosen(field, given.only)}, given.rounds)
    results = [
        Result.of(each, outcome, Fidelity("" if each.library == LIMIT else f"last round's loss {outcome.output:.3f}"))
        for each, outcome in outcomes.items()
    ]
    show(results)
    compare(results, default, "tuned transformers", None if device == "cpu" else 2, library="transformers")
    compare(results, default, "stock transformers", library=STOCK)
    return results


ROWS = {
    "train": partial(train, BERT),
    "train-small": partial(train, MINILM),
    "embed": partial(encode, BERT, "embed", "sst2", 240),
    "predict": partial(encode, SENTIMENT, "predict", "sst2", 480),
    "embed-long": partial(encode, MINILM, "embed", "enwiki", 96),
    "embed-korean": partial(encode, MULTILINGUAL, "embed", "nsmc", 624),
    "embed-one": partial(encode, BERT, "embed", "sst2", 48, one_by_one=True),
    "predict-one": partial(encode, SENTIMENT, "predict", "sst2", 100, one_by_one=True),
    "generate-one": partial(generate, GPT2, 1),
    "generate-32": partial(generate, GPT2, 32),
    "generate-beams": partial(generate, GPT2, 1, beams=4),
    "seq2seq-one": partial(generate, FLAN, 1),
    "seq2seq-32": partial(generate, FLAN, 32),
    "seq2seq-beams": partial(generate, FLAN, 1, beams=4),
    "sparse": sparse,
    "start-up": start_up,
}


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only",
        type=lambda names: names.split(","),
        default=[],
        help=f"with commas between: any of {', '.join(ENTRIES)}; a precision; or both, as in openvino-int8",
    )
    parser.add_argument("--prepare", action="store_true", help="time nothing: make the exports and fp32's outputs")
    parser.add_argument("--isa", choices=machine.CAPS, help="hold every library to these instructions")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--model", help="in place of each row's own")
    parser.add_argument("--texts", type=int, help="in place of each inference row's own count")
    parser.add_argument("--results", type=Path, metavar="FILE.jsonl", help="append them here, for benchmarks.chart")
    given = parser.parse_args()
    names = {*ENTRIES, *DTYPES, *(str(Contender(library, each)) for library in ENTRIES for each in DTYPES)}
    if unknown := [*(set(given.rows) - set(ROWS)), *(set(given.only) - names)]:
        parser.error(f"there is no row or contender {unknown[0]}; --help lists them")
    return given


if __name__ == "__main__":
    given = arguments()
    if given.isa:
        machine.cap(given.isa)
        print(f"Left out, as it cannot be held to {given.isa}: {', '.join(machine.CANNOT_BE_CAPPED)}")
    machine.share_threads()
    print(hardware := machine.description(given.device))
    for row in given.rows or ROWS:
        print(row, flush=True)
        if (results := ROWS[row](given)) and given.results:
            with given.results.open("a", encoding="utf-8") as file:
                print(json.dumps({"row": row, "machine": hardware, "results": list(map(asdict, results))}), file=file)
