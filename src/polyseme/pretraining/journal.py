"""A run's course while it goes on: in a metrics file, and perhaps in TensorBoard."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from polyseme.errors import OutputError
from polyseme.extras import needing
from polyseme.files import as_path, replacing, writing
from polyseme.reports.course import METRICS, lines_of, metrics_file
from polyseme.training.fitting import Course


def require_tensorboard(folder: Path) -> None:
    with needing("tensorboard", "--tensorboard"):
        import_module("tensorboard")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)


class Journal:
    """Called with the course after each check. `done` is the step that the run starts from."""

    def __init__(self, folder: Path, tensorboard: str | None, done: int) -> None:
        self._file, self._events, self._done = folder / METRICS, tensorboard and as_path(tensorboard), done

    def __call__(self, course: Course) -> None:
        lines = lines_of(course.losses, course.checks)
        with suppress(OutputError), replacing(self._file) as draft:  # a full disk need not end the run
            draft.write_bytes(metrics_file(lines))
        if self._events:
            from torch.utils.tensorboard import SummaryWriter

            # Purging hides what a killed run wrote after its last snapshot.
            with writing(self._events), SummaryWriter(self._events, purge_step=self._done + 1) as events:
                for line in (line for line in lines if line["step"] > self._done):
                    for name in line.keys() - {"step"}:
                        events.add_scalar(name, line[name], line["step"])
        self._done = course.step
