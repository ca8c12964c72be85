"""Attention for many queries, straight from packed rows, forward and backward.

A thread copies out one head of one sequence, and takes its queries a tile at a time: scores are (keys, LANES), a query
to a lane, so softmax needs no sums across lanes and stays in cache. Backward computes the weights again.
"""

from typing import Any, NamedTuple

import numpy as np

from polyseme.kernels.cpu.blocks import multiply
from polyseme.kernels.cpu.elementwise import exp, kept
from polyseme.kernels.cpu.launch import FALSE, TRUE, Array, Kernel, Lanes, borrowing, compiled, on_cache_lines, whole
from polyseme.kernels.cpu.vectors import (
    LANES,
    larger,
    load,
    load_words,
    prefetch,
    splat,
    store,
    store_words,
    transpose,
    where,
)

_KEYS_AT_ONCE = 64  # their rows stay in the first cache while each query passes over them
_FEWEST_TILES_TO_SPLIT = 16  # a head with fewer goes whole to one thread

# numba's threads accept no tuple as an argument, so named fields travel in records.
TILE = np.dtype([("first_row", "i8"), ("height", "i8"), ("boost", "f4"), ("droppable", "?")], align=True)
SETTINGS = np.dtype(
    [(name, "i8") for name in ("heads", "before", "after", "longest", "threshold")] + [("gain", "f4"), ("scale", "f4")]
)
Record = Any


class Plan(NamedTuple):
    """Tiles as the kernels take them."""

    tiles: Array  # of `TILE`
    key_ranges: Array  # `Tiles.ranges`
    costs: Array  # (tiles + 1,): of the tiles before each
    sequences: Array  # (sequences that have tiles, 4): first tile, last tile + 1, first key, keys
    positions: Array  # fp32, per query row, with room to load past the end
    longest: int  # of the sequences, in keys


class _Scratch(NamedTuple):
    """One thread's. The first four are in the inputs' precision. Spare lanes repeat the last query."""

    k: Array  # (the sequence's keys, head width)
    v: Array
    q: Array  # (LANES, head width)
    turned: Array  # (head width in words, LANES words)
    mixed: Array  # (LANES, head width)
    weights: Array  # (the tile's keys, LANES)
    seen: Array  # the position of each of the tile's keys


@borrowing
def _gather(block: Array, source: Array, first_row: int, rows: int, first_column: int) -> None:
    for row in range(rows):
        for column in range(0, block.shape[1], LANES):
            prefetch(source, (first_row + row, first_column + column + block.shape[1]))  # the next head's
            store(block, (row, column), load(source, (first_row + row, first_column + column)))


@borrowing
def _scatter(block: Array, target: Array, first_row: int, rows: int, first_column: int) -> None:
    for row in range(rows):
        for column in range(0, block.shape[1], LANES):
            prefetch(target, (first_row + row, first_column + column + block.shape[1]))
            store(target, (first_row + row, first_column + column), load(block, (row, column)))


@borrowing
def row_of(slots: Array, place: int) -> int:
    return slots[place] if len(slots) else place


@borrowing
def _gather_keys(scratch: _Scratch, key: Array, value: Array, slots: Array, first: int, keys: int, head: int) -> None:
    k, v, head_width = scratch.k, scratch.v, scratch.k.shape[1]
    for position in range(keys):
        row = row_of(slots, first + position)
        for column in range(0, head_width, LANES):
            prefetch(key, (row, (head + 1) * head_width + column))
            prefetch(value, (row, (head + 1) * head_width + column))
            store(k, (position, column), load(key, (row, head * head_width + column)))
            store(v, (position, column), load(value, (row, head * head_width + column)))


@borrowing
def _dots(output: Array, per_key: Array, per_query: Array, turned: Array, ranges: Array) -> None:
    """`output[the tile's key, query] = per_key[key] . per_query[query]`."""
    done, words = 0, per_query.shape[1] * per_query.itemsize // 4
    for word in range(0, words, LANES):
        for query in range(LANES):
            place = min(query, len(per_query) - 1), word * 4 // per_query.itemsize
            store_words(turned, (word + query, 0), load_words(per_query, place))
        transpose(turned[word:])
    for each in range(len(ranges)):
        first, count = ranges[each, 0], ranges[each, 1]
        multiply(output[done : done + count], per_key[first : first + count], turned[:words], FALSE)
        done += count


@borrowing
def _mix(per_query: Array, weights: Array, per_key: Array, ranges: Array) -> None:
    """`per_query[query] = the sum over the tile's keys of weights[key, query] * per_key[key]`."""
    done = 0
    for each in range(len(ranges)):
        stop = ranges[each, 0] + ranges[each, 1]
        for first in range(ranges[each, 0], stop, _KEYS_AT_ONCE):
            count = min(_KEYS_AT_ONCE, stop - first)
            multiply(per_query, weights[done : done + count].T, per_key[first : first + count], done > 0)
            done += count


@borrowing
def _spread(per_key: Array, weights: Array, per_query: Array, ranges: Array) -> None:
    """`per_key[key] += the sum over queries of weights[the tile's key, query] * per_query[query]`."""
    done = 0
    for each in range(len(ranges)):
        first, count = ranges[each, 0], ranges[each, 1]
        multiply(per_key[first : first + count], weights[done : done + count], per_query, TRUE)
        done += count


@borrowing
def bias_row(bias: Array, distance: int) -> int:
    return max(0, min(distance + len(bias) // 2, len(bias) - 1))


@compiled
def numerator(behind: Lanes) -> Lanes:
    """Softmax's, from a score less the largest. It is exactly 0 for a masked key, where `exp` alone would level off."""
    return where(behind < -50, 0, exp(behind))


@borrowing
def _weigh(
    scratch: _Scratch, query: Array, bias: Array, positions: Array, tile: Record, ranges: Array, head: int,
    settings: Record,
) -> int:  # fmt: skip
    """Fills the scratch space with a tile's queries and attention weights. Returns the number of its keys."""
    weights, seen = scratch.weights, scratch.seen
    row, rows, keys, unscaled = tile.first_row, tile.height, 0, np.float32(1) / settings.scale  # softmax scales them
    _gather(scratch.q, query, row, rows, head * scratch.q.shape[1])
    _dots(weights, scratch.k, scratch.q[:rows], scratch.turned, ranges)
    for each in range(len(ranges)):
        for step in range(ranges[each, 1]):
            seen[keys + step] = ranges[each, 0] + step
        keys += ranges[each, 1]
    for key in range(ranges[0, 1] if tile.boost else 0):
        store(weights, (key, 0), load(weights, (key, 0)) + tile.boost / settings.scale)
    for lane in range(rows if len(bias) else 0):
        position = int(positions[row + lane])
        for key in range(keys):
            weights[key, lane] += bias[bias_row(bias, seen[key] - position), head] * unscaled

    lanes, largest, sums = load(positions, row), splat(-np.inf), splat(0)
    all_from, all_to = int(positions[row + rows - 1]) - settings.before, int(positions[row]) + settings.after
    for key in range(keys):
        score = load(weights, (key, 0))
        if not all_from <= seen[key] <= all_to:  # a corner of the band
            score = where(lanes < seen[key] - settings.after, -np.inf, score)
            score = where(seen[key] + settings.before < lanes, -np.inf, score)
            store(weights, (key, 0), score)
        largest = larger(score, largest)
    for key in range(keys):
        weight = numerator((load(weights, (key, 0)) - largest) * settings.scale)
        store(weights, (key, 0), weight)
        sums += weight
    inverse = 1 / sums
    for key in range(keys):
        store(weights, (key, 0), load(weights, (key, 0)) * inverse)
    return keys


@borrowing
def _drop(output: Array, scratch: _Scratch, keys: int, drop_keys: Lanes, head: int, settings: Record) -> None:
    for key in range(keys):
        channel = scratch.seen[key] * settings.heads + head
        factor = kept(drop_keys, channel, settings.threshold, settings.gain)
        store(output, (key, 0), load(scratch.weights, (key, 0)) * factor)


@compiled
def _block(rows: int, columns: int, like: Array) -> Array:
    """With room to load a vector past its end."""
    return on_cache_lines(rows * columns + LANES, like)[: rows * columns].reshape(rows, columns)


@compiled
def _floats(rows: int, columns: int) -> Array:
    return _block(whole(rows), whole(columns), np.empty(0, np.float32))


@borrowing
def _clear(block: Array) -> None:
    for row in range(len(block)):
        for column in range(0, block.shape[1], LANES):
            store(block, (row, column), 0)


@compiled
def _scratch(longest: int, head_width: int, like: Array) -> _Scratch:
    k, v, q = _block(longest, head_width, like), _block(longest, head_width, like), _block(LANES, head_width, like)
    turned, seen = _block(head_width, LANES * 4 // like.itemsize, like), np.empty(longest, np.int64)
    return _Scratch(k, v, q, turned, _floats(LANES, head_width), _floats(longest, LANES), seen)


@borrowing
def _own_tiles(costs: Array, first: int, stop: int, head: int, heads: int, part: int, parts: int) -> tuple[int, int]:
    """Of one head of one sequence. The work, in order of sequence, head and tile, is cut into parts of equal cost."""
    earlier = heads * costs[first] + head * (costs[stop] - costs[first])
    low, high = heads * costs[-1] * part // parts, heads * costs[-1] * (part + 1) // parts
    if stop - first < _FEWEST_TILES_TO_SPLIT:
        return first, stop if low <= earlier < high else first
    start = end = first
    for tile in range(first, stop):
        start += earlier + costs[tile] - costs[first] < low
        end += earlier + costs[tile] - costs[first] < high
    return start, end


@Kernel
def forward(
    part: int, parts: int, key: Array, value: Array, query: Array, bias: Array, output: Array, slots: Array,
    tiles: Array, key_ranges: Array, costs: Array, sequences: Array, positions: Array, drop_keys: Array,
    only_settings: Array,
) -> None:  # fmt: skip
    settings = only_settings[0]
    head_width = query.shape[1] // settings.heads
    scratch = _scratch(settings.longest, head_width, query)
    for item in range(len(sequences) * settings.heads):
        sequence, head = sequences[item // settings.heads], item % settings.heads
        start, stop = _own_tiles(costs, sequence[0], sequence[1], head, settings.heads, part, parts)
        if start == stop:
            continue
        _gather_keys(scratch, key, value, slots, sequence[2], sequence[3], head)
        for index in range(start, stop):
            tile, ranges = tiles[index], key_ranges[index]
            row, rows = tile.first_row, tile.height
            keys = _weigh(scratch, query, bias, positions, tile, ranges, head, settings)
            if settings.threshold and tile.droppable:
                _drop(scratch.weights, scratch, keys, load(drop_keys, row), head, settings)
            _mix(scratch.mixed[:rows], scratch.weights, scratch.v, ranges)
            _scatter(scratch.mixed, output, row, rows, head * head_width)


@Kernel
def backward(
    part: int, parts: int, key: Array, value: Array, query: Array, bias: Array, gradient: Array, to_key: Array,
    to_value: Array, to_query: Array, to_bias: Array, extras: Array, extra_items: Array, slots: Array,
    tiles: Array, key_ranges: Array, costs: Array, sequences: Array, positions: Array, drop_keys: Array,
    only_settings: Array,
) -> None:  # fmt: skip
    """`to_bias` has a table for each part. A part that starts in the middle of a head leaves its share of that head's
    key and value gradients in `extras[part]`, and says which sequence and head in `extra_items[part]`."""
    settings = only_settings[0]
    head_width = query.shape[1] // settings.heads
    scratch = _scratch(settings.longest, head_width, query)
    weights, incoming = scratch.weights, _block(LANES, head_width, query)
    own_to_k, own_to_v = _floats(settings.longest, head_width), _floats(settings.longest, head_width)
    to_scores, dropped_weights = _floats(settings.longest, LANES), _floats(settings.longest, LANES)
    for item in range(len(sequences) * settings.heads):
        sequence, head = sequences[item // settings.heads], item % settings.heads
        start, stop = _own_tiles(costs, sequence[0], sequence[1], head, settings.heads, part, parts)
        if start == stop:
            continue
        _gather_keys(scratch, key, value, slots, sequence[2], sequence[3], head)
        to_k, to_v = own_to_k, own_to_v
        if start > sequence[0]:
            to_k, to_v, extra_items[part] = extras[part, 0], extras[part, 1], item
        _clear(to_k[: sequence[3]])
        _clear(to_v[: sequence[3]])
        for index in range(start, stop):
            tile, ranges = tiles[index], key_ranges[index]
            row, rows = tile.first_row, tile.height
            keys, used = _weigh(scratch, query, bias, positions, tile, ranges, head, settings), weights
            if settings.threshold and tile.droppable:
                _drop(used := dropped_weights, scratch, keys, load(drop_keys, row), head, settings)
            _gather(incoming, gradient, row, rows, head * head_width)
            _dots(to_scores, scratch.v, incoming[:rows], scratch.turned, ranges)
            expected = splat(0)
            for each in range(keys):
                expected += load(used, (each, 0)) * load(to_scores, (each, 0))
            for each in range(keys):
                direct = load(used, (each, 0)) * load(to_scores, (each, 0))
                store(to_scores, (each, 0), (direct - load(weights, (each, 0)) * expected) * settings.scale)
            for lane in range(rows if len(bias) else 0):
                position = int(positions[row + lane])
                for each in range(keys):
                    distance = scratch.seen[each] - position
                    to_bias[part, bias_row(bias, distance), head] += to_scores[each, lane] / settings.scale
            _spread(to_v, used, incoming[:rows], ranges)
            _spread(to_k, to_scores, scratch.q[:rows], ranges)
            _mix(scratch.mixed[:rows], to_scores, scratch.k, ranges)
            _scatter(scratch.mixed, to_query, row, rows, head * head_width)
        if start == sequence[0]:
            _scatter(to_k, to_key, sequence[2], sequence[3], head * head_width)
            _scatter(to_v, to_value, sequence[2], sequence[3], head * head_width)
