"""Pre-train, fine-tune and run language models on the machine you have."""

import gc
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from polyseme.errors import Error

if TYPE_CHECKING:
    from polyseme.catalog.guide.overview import families
    from polyseme.data.inspection import inspect
    from polyseme.model import Model, load
    from polyseme.workflows.analyze import analyze
    from polyseme.workflows.compare import compare
    from polyseme.workflows.finetune import finetune
    from polyseme.workflows.pretrain import pretrain

__all__ = ["Error", "Model", "analyze", "compare", "families", "finetune", "inspect", "load", "pretrain"]

# Imported on first use, so that `--help` and `inspect` never wait for torch.
_HOMES = {
    "inspect": "data.inspection",
    "Model": "model",
    "load": "model",
    "finetune": "workflows.finetune",
    "pretrain": "workflows.pretrain",
    "analyze": "workflows.analyze",
    "compare": "workflows.compare",
    "families": "catalog.guide.overview",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'polyseme' has no attribute {name!r}")
    globals()[name] = found = getattr(_imported(f"polyseme.{_HOMES[name]}"), name)
    return found


def _imported(name: str) -> ModuleType:
    """With the collector paused: importing torch makes half a million lasting objects, which it would visit often."""
    if not gc.isenabled() or gc.get_freeze_count():  # the program has its own plans for it
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()  # these two move every object to the oldest generation, unvisited
        gc.unfreeze()
        gc.enable()


def __dir__() -> list[str]:
    return __all__
