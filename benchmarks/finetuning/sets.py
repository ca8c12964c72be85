"""The five sets, each with the checkpoint that `finetune` picks for it."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.tasks import scores, sets
from polyseme.catalog.defaults import BY_TASK, ENGLISH, MULTILINGUAL


class Set(NamedTuple):
    task: str
    read: Callable[[str], list[dict]]
    checkpoint: str
    rates: tuple[float, ...]  # that the peer tries

    def score(self, predictions):
        [score] = (scores.entities if self.task == "tag" else scores.classes)(self.read("test"), predictions).values()
        return score


SETS = {
    "sst2": Set("classify", sets.sst2, ENGLISH, (5e-5, 1e-4, 2e-4)),
    "trec": Set("classify", sets.trec, ENGLISH, (1e-4, 2e-4, 4e-4)),
    "rte": Set("classify", sets.rte, ENGLISH, (5e-5, 1e-4, 2e-4)),
    "wnut17": Set("tag", sets.wnut17, BY_TASK["tag"][0], (5e-5, 1e-4, 2e-4)),
    "nsmc": Set("classify", sets.nsmc, MULTILINGUAL, (5e-5, 1e-4, 2e-4)),
}
