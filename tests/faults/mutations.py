"""Damage to a model's folder: each file cut or changed, and each JSON field given a wrong value."""

import json
from contextlib import contextmanager
from copy import deepcopy

GONE = object()
VALUES = [GONE, None, True, -1, 0, 1, 3, 10**6, 10**9, 10**30, 0.5, float("nan"), "", "x", [], [[1]], {}, {"a": []}]


def mutations(folder, chance):
    """(file, what is done, a function that gives its new bytes)."""
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        whole = file.read_bytes()
        for kept in (0, chance.randrange(len(whole)), len(whole) - 2):
            yield file, f"cut at {kept}", lambda whole=whole, kept=kept: whole[:kept]
        for at in chance.choices(range(len(whole)), k=4):
            yield file, f"byte {at}", lambda whole=whole, at=at: flipped(whole, at)
        if file.suffix == ".json":
            content = json.loads(whole)
            for path in _paths(content, chance):
                for value in VALUES:
                    name = f"{path} = {'nothing' if value is GONE else repr(value)}"
                    yield file, name, lambda c=content, p=path, v=value: json.dumps(_changed(c, p, v)).encode()


def flipped(content, at):
    changed = bytearray(content)
    changed[at] ^= 1
    return bytes(changed)


@contextmanager
def holding(file, content):
    whole = file.read_bytes()
    file.unlink()  # a loaded model may still map it
    file.write_bytes(content)
    try:
        yield
    finally:
        file.unlink()
        file.write_bytes(whole)


def _paths(value, chance):
    keys = list(value) if isinstance(value, dict) else list(range(len(value))) if isinstance(value, list) else []
    is_table = isinstance(value, list) or len(keys) > 60
    for key in chance.sample(keys, min(len(keys), 2)) if is_table else keys:
        yield (key,)
        yield from ((key, *rest) for rest in _paths(value[key], chance))


def _changed(content, path, value):
    owner = content = deepcopy(content)
    for key in path[:-1]:
        owner = owner[key]
    if value is GONE:
        del owner[path[-1]]
    else:
        owner[path[-1]] = value
    return content
