"""Our own matrix multiply. Casting or quantising comes before it, and the bias and activation after, all in cache."""

import numpy as np

from polyseme.kernels.cpu.elementwise import activate
from polyseme.kernels.cpu.launch import FALSE, Array, Kernel, borrowing, share
from polyseme.kernels.cpu.panels import stage_columns, stage_rows
from polyseme.kernels.cpu.quantising import CHANNELS
from polyseme.kernels.cpu.tiles import PANEL, aligned, floats, multiply
from polyseme.kernels.cpu.vectors import LANES, load, splat, store, store_part

_BLOCK_BYTES = 3 << 17  # of rows at once, which stay in the second-level cache while the panels pass
_MOST_ROWS = 240
_STRIP = 64 // PANEL  # panels at once, so that each row of the output is written some lines at a time


@Kernel
def product(
    part: int, parts: int, panels: Array, frame: Array, bias: Array, x: Array, is_transposed: bool, activation: int,
    outputs: Array, layers: int,
) -> None:  # fmt: skip
    """`outputs` is each layer's rows in turn. `bias` is as long as the panels are wide, or empty."""
    count, each, per_layer = len(outputs) // layers, 4 // panels.itemsize, len(panels) // layers
    words, strips = panels.shape[1], (per_layer + _STRIP - 1) // _STRIP
    tallest = max(2 * LANES, min(_MOST_ROWS, _BLOCK_BYTES // (4 * words)))
    blocks = (count + tallest - 1) // tallest
    if blocks > parts:  # so that no two threads stage the same rows
        blocks += -blocks % parts
    room = (count + blocks - 1) // blocks + LANES
    rows, sums = aligned(room, (words + LANES) * each, panels), floats(room, _STRIP * PANEL)
    order, square, rotated, staged = np.arange(room), floats(LANES, LANES), floats(1, CHANNELS), -1
    for item in share(blocks * layers * strips, part, parts):
        block, layer, strip = item // (layers * strips), item // strips % layers, item % strips
        own = share(count, block, blocks)
        if block != staged and is_transposed:
            stage_columns(x, own.start, len(own), rows, square)
        elif block != staged:
            stage_rows(x, own.start, len(own), frame, FALSE, rows, rotated)
        staged, first = block, layer * per_layer + strip * _STRIP
        multiply(rows, order[: len(own)], panels[first : min(first + _STRIP, (layer + 1) * per_layer)], sums, 0, False)
        top, column = layer * count + own.start, strip * _STRIP * PANEL
        _finish(sums, bias[first * PANEL :], activation, outputs, top, len(own), column)


@borrowing
def _finish(sums: Array, bias: Array, activation: int, output: Array, first: int, count: int, column: int) -> None:
    width = min(_STRIP * PANEL, output.shape[1] - column)
    is_whole, is_rough = width % LANES == 0, output.itemsize < 4
    for row in range(count):
        for lane in range(0, width, LANES):
            x = activate(load(sums, (row, lane)) + (load(bias, lane) if len(bias) else splat(0)), activation, is_rough)
            if is_whole:
                store(output, (first + row, column + lane), x)
            else:
                store_part(output, (first + row, column + lane), x)
