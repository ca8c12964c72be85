"""What a careful user puts around any engine: tokenising at once, sorting by length, padding and pooling."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np


class Batch(NamedTuple):
    texts: list
    encodings: list

    def inputs(self, left=False):
        return padded([each.ids for each in self.encodings], left)


def batched(job, forward, streams=1, by_length=True):
    """From `forward(batch)` to `call(texts, size)`. Each gives a result for each text."""
    each = ThreadPoolExecutor(streams).map if streams > 1 else map

    def call(texts, size):
        encodings = job.encode(texts)
        order = np.argsort([-len(one) for one in encodings]) if by_length else np.arange(len(texts))
        groups = (order[first : first + size] for first in range(0, len(texts), size))
        batches = (Batch([texts[row] for row in rows], [encodings[row] for row in rows]) for rows in groups)
        results = [result for outputs in each(forward, batches) for result in outputs]
        return [results[place] for place in np.argsort(order)]

    return call


def padded(rows, left=False):
    lengths = np.array(list(map(len, rows)))
    mask = (np.arange(lengths.max()) < lengths[:, None])[:, :: -1 if left else 1]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(rows)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def finished(verb, output, mask):
    """Mean states, or labels from logits. Arrays and tensors both work, and `mask` is of floats."""
    return (output * mask[..., None]).sum(1) / mask.sum(1)[:, None] if verb == "embed" else output.argmax(1)


def on_arrays(job, infer):
    """The `forward` of an exported graph, which `infer` runs on a dict of arrays."""

    def forward(batch):
        inputs = batch.inputs()
        return finished(job.verb, infer(inputs), inputs["attention_mask"].astype(np.float32))

    return forward
