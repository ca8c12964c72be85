"""What is slow to make is kept in build/peers: exports, stand-in models, fp32 outputs and the peers' best settings."""

import hashlib
import pickle
import tempfile
from pathlib import Path

from benchmarks.race import apart

ROOT = Path(__file__).parents[1] / "build" / "peers"


def folder(name, make, *arguments):
    """The folder that `make(folder, *arguments)` fills, in a process of its own. It appears whole or not at all."""
    if not (place := ROOT / name).exists():
        place.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=ROOT) as scratch:
            (draft := Path(scratch) / "draft").mkdir()
            apart(make, draft, *arguments)
            draft.rename(place)
    return place


def remembered(kind, key, compute):
    file = ROOT / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:20]
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(compute()))
    return pickle.loads(file.read_bytes())
