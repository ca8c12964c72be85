"""Names for what a run leaves on disk."""

import hashlib
import json
import re
from pathlib import Path


def key_of(*facts: object) -> str:
    """The same for the same facts, on every machine."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def stem_of(model: str) -> str:
    """The last part of its name, as any file system takes it."""
    return re.sub(r"[^\w.-]+", "-", Path(model).name).strip(".-") or "model"
