"""Each side's score on a set's test rows."""

from tempfile import TemporaryDirectory

from benchmarks.finetuning.peer import SETTINGS
from benchmarks.finetuning.sets import SETS
from benchmarks.tasks import peer
from benchmarks.tasks.ours import PREDICTED
from polyseme import load


def our_score(name, folder):
    chosen = SETS[name]
    return chosen.score(list(map(PREDICTED[chosen.task], load(folder).predict(chosen.read("test")))))


def their_score(name, rate):
    chosen = SETS[name]
    rows = chosen.read("train")
    with TemporaryDirectory() as folder:
        predict = peer.train(chosen.task, chosen.checkpoint, rows, folder, rate, grouped=True, **SETTINGS)
    return chosen.score(predict(chosen.read("test")))
