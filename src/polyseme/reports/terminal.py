"""Notes and progress, on stderr."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_LOG_SECONDS = 30
_showing = threading.local()
_muted = threading.Event()


def printable(text: str) -> str:
    """Control characters spelled out, so that a user's text can neither drive the terminal nor break a line."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(*messages: str) -> None:
    for message in () if _muted.is_set() else messages:
        print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)


@contextmanager
def muted(mutes: bool) -> Iterator[None]:
    """No notes and no progress from this process, where another speaks for it."""
    if mutes:
        _muted.set()
    try:
        yield
    finally:
        _muted.clear()


def with_and(items: Iterable[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days:,} {'day' if days == 1 else 'days'} {hours} h"
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


@contextmanager
def progress(verb: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields `show(done, detail)`. A terminal gets a bar; a log gets a line now and then. Quick work gets neither."""
    is_nested = getattr(_showing, "progress", False)  # a step of some longer work, such as validation in training
    if is_nested or _muted.is_set():
        yield lambda done, detail: None
        return
    due, first, bar = 0.0, None, None

    def show(done: int, detail: str) -> None:
        nonlocal due, first, bar
        now = time.monotonic()
        first = first or (now, done)  # the first stretch may include compiling, so the pace is taken after it
        if now < max(due, first[0] + 2):
            return
        left = duration((now - first[0]) * (total - done) / max(1, done - first[1]))
        status = ", ".join(filter(None, [f"{done:,} of {total:,}", detail, f"{left} left"]))
        if sys.stderr.isatty():
            bar = bar or _started_bar(verb, total)
            bar.update(bar.task_ids[0], completed=done, description=status, refresh=True)
            due = now + 0.2
        else:
            say(f"{verb}: {status}")
            due = now + _LOG_SECONDS

    _showing.progress = True
    try:
        yield show
    finally:
        _showing.progress = False
        if bar:
            bar.stop()


def _started_bar(verb: str, total: int) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    before, after = (TextColumn(field, markup=False) for field in ("{task.fields[verb]}", "{task.description}"))
    columns = before, BarColumn(), after
    bar = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
    bar.add_task("", total=total, verb=printable(verb))  # it may hold a name of the user's
    bar.start()
    return bar
