"""A row's contenders, their results, and the ratios that the targets are set in."""

from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.fidelity import Fidelity

OURS, STOCK, LIMIT = "polyseme", "stock", "limit"  # stock transformers; the multiplies alone


class Contender(NamedTuple):
    library: str
    precision: str

    def __str__(self):
        return "-".join(self)


@dataclass
class Result:
    library: str
    precision: str
    setting: str
    tokens_per_second: float
    quality: str
    faithful: bool | None
    milliseconds: float | None = None  # per text, where they come one by one

    @classmethod
    def of(cls, contender, outcome, fidelity, milliseconds=None):
        return cls(*contender, outcome.setting, outcome.tokens_per_second, *fidelity, milliseconds)

    @property
    def name(self):
        return str(Contender(self.library, self.precision))


def chosen(contenders, only):
    """Those whose library, precision or whole name is among `only`."""
    return [each for each in contenders if not only or {*each, str(each)} & set(only)]


def show(results):
    limits = {each.precision: each.tokens_per_second for each in results if each.library == LIMIT}
    for each in results:
        speed = f"{each.milliseconds:8.2f} ms" if each.milliseconds else f"{each.tokens_per_second:8,.0f} tokens/s"
        limit = each.library != LIMIT and limits.get(each.precision)
        share = f"{each.tokens_per_second / limit:4.0%} of limit" if limit else ""
        print(f"  {each.name:27}{each.setting:32}{speed}  {share:15}{Fidelity(each.quality, each.faithful)}".rstrip())


def compare(results, precision, title, target=None, **wanted):
    """Ours at that precision against the fastest peer whose fields are as `wanted`. Silent if either did not run."""
    wanted = {field.removeprefix("peer_"): value for field, value in wanted.items()}
    ours = next((each for each in results if (each.library, each.precision) == (OURS, precision)), None)
    peers = [each for each in results if each.library not in (OURS, LIMIT) and wanted.items() <= vars(each).items()]
    if ours and peers:
        peer = max(peers, key=lambda each: each.tokens_per_second)
        ratio = ours.tokens_per_second / peer.tokens_per_second
        verdict = f", target {target}x {'met' if ratio >= target else 'MISSED'}" if target else ""
        warning = "; ours is NOT FAITHFUL" if ours.faithful is False else ""
        print(f"  {precision} against {title} ({peer.name}): {ratio:.2f}x{verdict}{warning}")
