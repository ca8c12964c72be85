"""python -m benchmarks.width [ROW...]: Polyseme beside tuned transformers, as a Markdown table."""

import argparse
import sys
import traceback
from pathlib import Path

from benchmarks import checkpoints, machine
from benchmarks.race import kept_process
from benchmarks.width import measuring
from benchmarks.width.rows import COMMANDS, GROUPS, IN_PYTHON

ROWS = IN_PYTHON | COMMANDS
COLUMNS = [
    *("Row", "Work", "Polyseme, s", "transformers, s", "Ratio", "Of the limit"),
    *("Ratio in int8", "int8 against fp32", "transformers against fp32"),
]


def cells(name, job, line):
    model = Path(job.model).name + " (random)" * checkpoints.is_random(job.model)
    work = f"{job.verb}, {model}, {len(job.texts):,} × {job.lengths.mean():.0f} tokens"
    peer = f"{line.peer_seconds:#.3g}" + " (extrapolated)" * (len(job.texts) > measuring.PEER_ROWS)
    own, int8 = (_ratio(line.peer_seconds / each) if each else "" for each in (line.seconds, line.int8_seconds))
    share = f"{line.share_of_limit:.0%}" if line.share_of_limit else ""
    return name, work, f"{line.seconds:#.3g}", peer, own, share, int8, line.int8_fidelity, line.peer_fidelity


def _ratio(ratio):
    return f"{ratio:.2f}" if ratio >= 1 else f"**{ratio:.2f}, slower**"


def _print(row):
    print(f"| {' | '.join(row)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join([*GROUPS, *ROWS])}; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--texts", type=int, help="at most this many in a row")
    parser.add_argument(
        "--prepare", action="store_true", help="time nothing: make the random models and fp32's outputs"
    )
    given, failures = parser.parse_args(), []
    names = [name for each in given.rows or ROWS for name in GROUPS.get(each, [each])]
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; --help lists them")
    machine.share_threads()
    if not given.prepare:
        print(f"{machine.description()}, {machine.precisions()[0]}\n")
        _print(COLUMNS)
        _print(["---"] * len(COLUMNS))
    for name in names:
        try:
            job = ROWS[name]()
            job = job.part(range(len(job.texts))[: given.texts])
            if not given.prepare:
                measure = measuring.as_command if name in COMMANDS else measuring.in_python
                _print(cells(name, job, measure(job, given.rounds)))
            elif name in IN_PYTHON and len(job.texts) <= measuring.PEER_ROWS:
                measuring.reference(job)
        except Exception:  # the other rows are still worth their minutes
            traceback.print_exc()
            failures.append(name)
            kept_process.cache_clear()  # one may have died
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
