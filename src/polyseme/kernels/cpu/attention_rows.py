"""Attention for sequences with very few queries, as in decoding. It reads keys and values where they lie."""

import numpy as np

from polyseme.kernels.cpu.attention_tiles import bias_row, numerator, row_of
from polyseme.kernels.cpu.elementwise import add_to
from polyseme.kernels.cpu.launch import Array, Kernel, borrowing
from polyseme.kernels.cpu.vectors import LANES, load, prefetch, splat, store, total

QUERY_ROW, POSITION, FIRST_KEY, FIRST_POSITION, KEYS = range(5)  # the columns of `jobs`, which has a row for each query


@borrowing
def _softmax(scores: Array, keys: int) -> None:
    largest, sums = np.float32(-np.inf), splat(0)
    for key in range(keys):
        largest = max(largest, scores[key])
    store(scores, keys, -np.inf)  # fills the last vector
    for key in range(0, keys, LANES):
        weights = numerator(load(scores, key) - largest)
        store(scores, key, weights)
        sums += weights
    inverse = 1 / total(sums)
    for key in range(0, keys, LANES):
        store(scores, key, load(scores, key) * inverse)


@Kernel
def forward(
    part: int, parts: int, key: Array, value: Array, query: Array, bias: Array, output: Array, slots: Array,
    jobs: Array, heads: int, scale: float,
) -> None:  # fmt: skip
    """The work, in order of query and head, is cut into parts with equal numbers of keys."""
    head_width, work, longest = query.shape[1] // heads, 0, 0
    for job in range(len(jobs)):
        work, longest = work + heads * jobs[job, KEYS], max(longest, jobs[job, KEYS])
    weights, vector = np.empty((heads, longest + LANES), np.float32), np.empty(query.shape[1], np.float32)
    low, high = work * part // parts, work * (part + 1) // parts
    for job in range(len(jobs)):
        query_row, first, keys = jobs[job, QUERY_ROW], jobs[job, FIRST_KEY], jobs[job, KEYS]
        start, stop = max(low // keys, 0), min(high // keys, heads)
        low, high = low - heads * keys, high - heads * keys
        if start >= stop:
            continue
        columns = range(start * head_width, stop * head_width, LANES)
        for column in columns:
            store(vector, column, load(query, (query_row, column)) * scale)
        for each in range(keys):
            row, coming = row_of(slots, first + each), row_of(slots, first + min(each + 2, keys - 1))
            for column in range(start * head_width, stop * head_width, 64 // key.itemsize):  # beams scatter the rows
                prefetch(key, (coming, column))
                prefetch(value, (row, column))
            distance = jobs[job, FIRST_POSITION] + each - jobs[job, POSITION]
            for head in range(start, stop):
                products = splat(0)
                for channel in range(0, head_width, LANES):
                    column = head * head_width + channel
                    products += load(vector, column) * load(key, (row, column))
                weights[head, each] = total(products)
            for head in range(start, stop if len(bias) else start):
                weights[head, each] += bias[bias_row(bias, distance), head]
        for head in range(start, stop):
            _softmax(weights[head], keys)
        for column in columns:
            store(vector, column, 0)
        for each in range(keys):
            row = row_of(slots, first + each)
            for head in range(start, stop):
                weight = weights[head, each]
                for channel in range(0, head_width, LANES):
                    column = head * head_width + channel
                    add_to(vector, column, weight * load(value, (row, column)))
        for column in columns:
            store(output, (query_row, column), load(vector, column))
