"""The models that cells start from. Each is known by its content or its recipe, and made when first needed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from polyseme.checkpoint.publishing import MANIFEST
from polyseme.checkpoint.source import TRAINED_ROWS, locate
from polyseme.data.folders import files_in
from polyseme.errors import Error, ModelError
from polyseme.files import as_path, file_digest, read_bytes
from polyseme.options import REFERENCES, HardwareOptions, ReadOptions
from polyseme.options.checking import only
from polyseme.reports.terminal import say
from polyseme.workflows.compare.material import corpus_content, local
from polyseme.workflows.compare.plan import Options, Pretrained
from polyseme.workflows.compare.sections import blaming
from polyseme.workflows.compare.store import Store
from polyseme.workflows.naming import key_of
from polyseme.workflows.pretrain import pretrain
from polyseme.workflows.pretrain.checkpoints import checkpoint_folder

Start = Pretrained | str


class Starts:
    def __init__(self, store: Store, hardware: HardwareOptions) -> None:
        self.store, self.hardware = store, hardware
        self.trained_rows: dict[str, bytes] = {}  # of each ready model that records them, once it has a key
        self._keys: dict[Start, str] = {}
        self._failures: dict[Start, str] = {}  # so that each is tried once in a run

    def key(self, start: Start) -> str:
        if start not in self._keys:
            self._keys[start] = self._ready_key(start) if isinstance(start, str) else self._recipe_key(start)
        return self._keys[start]

    def keyed(self, options: Options) -> dict[str, Any]:
        """With content in place of names."""
        facts = {name: self.key(value) if name in REFERENCES else value for name, value in options.items()}
        return facts | ({"examples": _content(as_path(local([options["examples"]])[0]))} if "examples" in facts else {})

    def located(self, options: Options) -> Any:
        """As `finetune`, `pretrain` and `evaluate` take them."""
        given = {name: self.folder(value) if name in REFERENCES else value for name, value in options.items()}
        return given | ({"examples": local([options["examples"]])[0]} if "examples" in given else {})

    def folder(self, start: Start, step: int | None = None) -> str:
        if start in self._failures:
            raise ModelError(self._failures[start])
        if isinstance(start, str):
            return start
        out = self.store.model_folder("pretrained", start.options.get("family", "model"), self.key(start))
        wanted = out if step is None else checkpoint_folder(out, step)
        try:
            with self.store.turn(self.key(start)):
                if not ((out / MANIFEST).exists() and (wanted / MANIFEST).exists()):
                    options = for_training(self.hardware) | self.located(start.options)
                    say(f"Pre-training {start.name} into {out}.")
                    pretrain(*local(start.corpus), out=out, overwrite=True, **options)
        except Exception as error:
            self._failures[start] = f"{start.name} could not be pre-trained: {explained(error)}"
            raise ModelError(self._failures[start]) from error
        return str(wanted)

    def _recipe_key(self, start: Pretrained) -> str:
        with blaming(start.place):
            corpus = corpus_content(start.corpus, only(start.options, ReadOptions))
        usual = {"seed": 0, "precision": for_training(self.hardware).get("precision", "auto")}
        return key_of(corpus, usual | self.keyed(start.options))

    def _ready_key(self, name: str) -> str:
        """A model that cannot be had fails its own cells, and no others."""
        try:
            folder, path = locate(name), as_path(name)
            if (folder / TRAINED_ROWS).exists():
                self.trained_rows[name] = read_bytes(folder / TRAINED_ROWS)
            return _content(path) if path.exists() else key_of(name, folder.name)  # the hub's commit
        except (Error, OSError) as error:
            self._failures[name] = str(error)
            say(f"{error} The cells that need it will fail.")
            return key_of(name)


def for_training(options: Mapping[str, Any]) -> dict[str, Any]:
    """int8 is only for running the result."""
    return {name: value for name, value in options.items() if (name, value) != ("precision", "int8")}


def explained(error: Exception) -> str:
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def _content(path: Path) -> str:
    files = sorted(files_in(path)) if path.is_dir() else [path]
    return key_of([(file.relative_to(path).as_posix(), file_digest(file)) for file in files])
