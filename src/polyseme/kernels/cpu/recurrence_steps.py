"""An LSTM's whole loop over time, forward and backward. A thread takes a direction, or a share of its sequences.

The forward pass leaves every slope that the backward pass needs, so that one only multiplies. Where a width is not
a whole number of vectors, the last vector overlaps the one before it, and writes the same values there again.
"""

import math
from typing import NamedTuple

import numpy as np

from polyseme.kernels.cpu.elementwise import exp
from polyseme.kernels.cpu.launch import Array, Kernel, Lanes, called, compiled
from polyseme.kernels.cpu.tiles import multiply, sums_for
from polyseme.kernels.cpu.vectors import LANES, absolute, load, store, where

_RUN = 48  # rows of one step at once, so that their gates stay in cache


class Forward(NamedTuple):
    """Matrices are panels, and a missing projection has none. Without gradients, the last four have no rows."""

    x: Array
    input: Array
    bias: Array
    hidden: Array
    projection: Array
    cell_clip: float
    output_clip: float
    output: Array  # (sequences, width): the state, moved on in place
    memory: Array  # (sequences, cell)
    outputs: Array  # (rows, width)
    shown: Array  # (rows, cell), before the projection. Without gradients, a row for each sequence.
    earlier: Array  # (rows, width): the output that each row started from
    gates: Array  # (rows, 4 * cell): slopes. Of the memory by the first three gates, and of `shown` by the last.
    through: Array  # (rows, 2 * cell): of `shown` by the memory, then 1 minus that of the memory by the last one
    unclipped: Array  # (rows, width): 1 or 0


class Backward(NamedTuple):
    """Matrices are transposed panels. `gates` and `unclipped` are multiplied in place, and become gradients."""

    gradient: Array  # (rows, width)
    hidden: Array
    projection: Array
    gates: Array
    through: Array
    unclipped: Array


@called
def _plan(counts: Array, first: int, stride: int) -> tuple[Array, Array, Array, Array]:
    """For sequences `first::stride`: their rows, each row's sequence, and where each run starts, with its step."""
    total = 1
    for count in counts:
        total += len(range(first, count, stride))
    plan, size, runs, top = np.empty((4, total), np.int64), 0, 0, 0
    for step, count in enumerate(counts):
        own = len(range(first, count, stride))
        for place in range(own):
            if place % math.ceil(own / math.ceil(own / _RUN)) == 0:
                plan[2, runs], plan[3, runs], runs = size, step, runs + 1
            plan[0, size], plan[1, size], size = top + first + place * stride, first + place * stride, size + 1
        top += count
    plan[2, runs] = size
    return plan[0], plan[1], plan[2][: runs + 1], plan[3][:runs]


@compiled
def _shares(ways: int, parts: int, counts: Array) -> int:
    """Of each direction's sequences."""
    return min(parts if parts % ways else parts // ways, int(counts[0]))


@compiled
def _sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp(where(x < -30, 30, 0 - x)))


@compiled
def _tanh(x: Lanes) -> Lanes:
    return 2 * _sigmoid(x + x) - 1


@compiled
def _clipped(x: Lanes, limit: float) -> tuple[Lanes, Lanes]:
    """And its slope."""
    beyond = limit < absolute(x)
    return where(beyond, where(x < 0, -limit, limit), x), where(beyond, 0, 1)


@compiled
def _flushed(x: Lanes) -> Lanes:
    """A gradient that fades over the steps would end as slow subnormal numbers."""
    return where(absolute(x) < 1e-25, 0, x)


@Kernel
def forward(part: int, parts: int, counts: Array, walks: tuple[Forward, Forward], ways: int) -> None:
    shares = _shares(ways, parts, counts)
    for job in range(part, ways * shares, parts):
        walk = walks[job // shares]
        x, output, outputs, shown = walk.x, walk.output, walk.outputs, walk.shown
        earlier, unclipped = walk.earlier, walk.unclipped
        rows, sequences, starts, steps = _plan(counts, job % shares, shares)
        window = min(max(_RUN, x.shape[1] // 4), len(rows))  # more rows for a matrix that is slow to fetch
        sums, projected = sums_for(window, walk.input), sums_for(_RUN, walk.projection)
        width, learns, projects, base, ready = output.shape[1], len(earlier) > 0, len(walk.projection) > 0, 0, 0
        for run in range(len(steps)):
            first, end = starts[run], starts[run + 1]
            if run == ready:  # what enters does not wait for the state, so several short runs take it together
                base = first
                while ready < len(steps) and starts[ready + 1] <= base + window:
                    ready += 1
                multiply(x, rows[base : starts[ready]], walk.input, sums, 0, False)
            multiply(output, sequences[first:end], walk.hidden, sums, first - base, True)
            places = (rows if learns or not projects else sequences)[first:end]
            _open_gates(walk, sums[first - base :], places, sequences[first:end], shown if projects else outputs)
            if projects:
                multiply(shown, places, walk.projection, projected, 0, False)
            for index in range(first, end):
                row, sequence = rows[index], sequences[index]
                for start in range(0, width if learns else 0, LANES):
                    column = min(start, width - LANES)
                    store(earlier, (row, column), load(output, (sequence, column)))
                for start in range(0, width, LANES):
                    column = min(start, width - LANES)
                    if projects:
                        value, slope = _clipped(load(projected, (index - first, column)), walk.output_clip)
                        store(outputs, (row, column), value)
                        if learns:
                            store(unclipped, (row, column), slope)
                    store(output, (sequence, column), load(outputs, (row, column)))


@called
def _open_gates(walk: Forward, sums: Array, rows: Array, sequences: Array, shown: Array) -> None:
    bias, memories, gates, through, cell = walk.bias, walk.memory, walk.gates, walk.through, walk.memory.shape[1]
    for index in range(len(rows)):
        row, sequence = rows[index], sequences[index]
        last = load(memories, (sequence, cell - LANES))
        for start in range(0, cell, LANES):
            at = min(start, cell - LANES)
            before = load(memories, (sequence, at)) if at == start else last
            admit = _sigmoid(load(sums, (index, at)) + load(bias, at))
            keep = _sigmoid(load(sums, (index, cell + at)) + load(bias, cell + at))
            candidate = _tanh(load(sums, (index, 2 * cell + at)) + load(bias, 2 * cell + at))
            memory, passes = _clipped(keep * before + admit * candidate, walk.cell_clip)
            store(memories, (sequence, at), memory)
            if len(gates):
                admitted, kept = passes * admit, passes * keep
                store(gates, (row, at), admitted * (1 - admit) * candidate)
                store(gates, (row, cell + at), kept * (1 - keep) * before)
                store(gates, (row, 2 * cell + at), admitted * (1 - candidate * candidate))
                store(through, (row, cell + at), 1 - kept)  # bf16 is too coarse near 1, where a long memory lies
        for start in range(0, cell, LANES):  # a loop of its own, or one curve would wait for another
            at = min(start, cell - LANES)
            show = _sigmoid(load(sums, (index, 3 * cell + at)) + load(bias, 3 * cell + at))
            squashed = _tanh(load(memories, (sequence, at)))
            store(shown, (row, at), show * squashed)
            if len(gates):
                store(gates, (row, 3 * cell + at), show * (1 - show) * squashed)
                store(through, (row, at), show * (1 - squashed * squashed))


@Kernel
def backward(part: int, parts: int, counts: Array, walks: tuple[Backward, Backward], ways: int, every: int) -> None:
    """Gradients stop before each step that is a multiple of `every`."""
    shares = _shares(ways, parts, counts)
    for job in range(part, ways * shares, parts):
        gradient, hidden, projection, gates, through, unclipped = walks[job // shares]
        rows, sequences, starts, steps = _plan(counts, job % shares, shares)
        width, cell, own = gradient.shape[1], gates.shape[1] // 4, (counts[0] + shares - 1) // shares
        by_output, by_shown = sums_for(own, hidden), sums_for(_RUN, projection)
        by_memory = np.zeros((own, cell), np.float32)
        by_output[:] = 0
        for run in range(len(steps) - 1, -1, -1):
            some, top = rows[starts[run] : starts[run + 1]], sequences[starts[run]] // shares
            if len(projection):
                for index, row in enumerate(some):
                    last = load(unclipped, (row, width - LANES))
                    for start in range(0, width, LANES):
                        at = min(start, width - LANES)
                        total = load(gradient, (row, at)) + load(by_output, (top + index, at))
                        store(unclipped, (row, at), total * (load(unclipped, (row, at)) if at == start else last))
                multiply(unclipped, some, projection, by_shown, 0, False)
            for index, row in enumerate(some):
                tail = _slopes(gates, row, by_memory, top + index, cell - LANES)
                for start in range(0, cell, LANES):
                    at = min(start, cell - LANES)
                    admit, keep, candidate, show, later = (
                        _slopes(gates, row, by_memory, top + index, at) if at == start else tail
                    )
                    if len(projection):
                        outer = _flushed(load(by_shown, (index, at)))
                    else:
                        outer = _flushed(load(gradient, (row, at)) + load(by_output, (top + index, at)))
                    inner = _flushed(later + outer * load(through, (row, at)))
                    store(gates, (row, at), inner * admit)
                    store(gates, (row, cell + at), inner * keep)
                    store(gates, (row, 2 * cell + at), inner * candidate)
                    store(gates, (row, 3 * cell + at), outer * show)
                    store(by_memory, (top + index, at), inner * (1 - load(through, (row, cell + at))))
            if steps[run] % every:
                multiply(gates, some, hidden, by_output, top, False)
            else:
                by_output[top : top + len(some)] = 0
                by_memory[top : top + len(some)] = 0


@compiled
def _slopes(gates: Array, row: int, by_memory: Array, place: int, at: int) -> tuple[Lanes, ...]:
    """All that the backward pass reads and then overwrites."""
    cell = by_memory.shape[1]
    early = load(gates, (row, at)), load(gates, (row, cell + at)), load(gates, (row, 2 * cell + at))
    return (*early, load(gates, (row, 3 * cell + at)), load(by_memory, (place, at)))
