"""python -m benchmarks.pretraining ROW: pre-training's speed and results."""

import argparse

from benchmarks.pretraining import memory, speed, worth

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=["throughput", "time-to-loss", "helps", "translates", "memory"])
    parser.add_argument("--objective", choices=speed.FAMILIES, action="append")
    parser.add_argument("--family", default="bert", help="for helps")
    parser.add_argument("--minutes", type=float, default=2, help="for each run")
    parser.add_argument("--depth", type=int)
    parser.add_argument("--width", type=int)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for throughput")
    given = parser.parse_args()
    shape = {name: value for name in ("depth", "width") if (value := getattr(given, name))}
    if given.row == "helps":
        worth.helps(given.family, given.minutes)
    elif given.row == "memory":
        memory.level()
    elif given.row == "translates":
        worth.translates(given.minutes, shape)
    else:
        for objective in given.objective or speed.FAMILIES:
            if given.row == "throughput":
                speed.throughput(objective, shape, given.device)
            else:
                speed.time_to_loss(objective, shape, 60 * given.minutes)
