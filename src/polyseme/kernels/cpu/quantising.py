"""Rows as int8, with a scale for each piece.

A few large channels would leave no steps for the rest. Three changes to both factors, which keep their product, see to
that with no calibration data: the weights' mean row is multiplied apart in fp32; a channel that the weights make little
of is shrunk, and its weights grown; and each block of channels is rotated, which spreads every one over the block.
"""

import numpy as np
from torch import Tensor

from polyseme.kernels.cpu.launch import Array, Lanes, borrowing, compiled
from polyseme.kernels.cpu.tiles import OFFSET, PIECE, TRAILER
from polyseme.kernels.cpu.vectors import (
    LANES,
    absolute,
    count_from,
    greatest,
    hadamard,
    larger,
    load,
    load_part,
    nearest,
    splat,
    store,
    store_words,
    total,
    where,
)
from polyseme.kernels.noise import draw

BLOCK = 8 * LANES  # channels that are rotated together
CHANNELS = 4 * PIECE  # that share a scale
GAIN, SHIFT, MEAN = range(3)  # the rows of a frame
NO_FRAME = np.zeros((3, 0), np.float32)
_SAMPLE = 512  # rows of weights; any mean and any gains give the same product, so these need not be exact
_LEAST_GAIN = 1e-3


def words_for(depth: int) -> int:
    return -(-depth // BLOCK) * BLOCK // 4 + -(-depth // CHANNELS) * TRAILER


def frames(*matrices: Tensor) -> tuple[Array, Array]:
    """What each channel goes through before the rotation: in the rows, and in these weights."""
    step = len(matrices) * len(matrices[0]) // _SAMPLE | 1
    sample = np.nan_to_num(np.concatenate([matrix[::step].float().numpy() for matrix in matrices]))
    mean, spread, depth = sample.mean(0), sample.std(0), sample.shape[1]
    gains = np.clip(spread / (np.median(spread) or 1), _LEAST_GAIN, 1)
    # Without random signs, what a block's channels have in common would all land in one of them.
    signs = (draw(0, np.arange(depth)) % 2 * 2 - 1) / BLOCK**0.5
    rows, weights = np.zeros((2, 3, -(-depth // BLOCK) * BLOCK), np.float32)
    rows[GAIN, :depth], rows[MEAN, :depth] = signs * gains, mean
    weights[GAIN, :depth], weights[SHIFT, :depth] = signs / gains, -mean * signs / gains
    return rows, weights


@compiled
def _mixed(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return (a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)


@borrowing
def _rotate(rotated: Array, start: int) -> Lanes:
    """Across the vectors of one block. Returns each lane's greatest magnitude."""
    a, b = load(rotated, (0, start)), load(rotated, (0, start + LANES))
    c, d = load(rotated, (0, start + 2 * LANES)), load(rotated, (0, start + 3 * LANES))
    e, f = load(rotated, (0, start + 4 * LANES)), load(rotated, (0, start + 5 * LANES))
    g, h = load(rotated, (0, start + 6 * LANES)), load(rotated, (0, start + 7 * LANES))
    low, high, largest = _mixed(a, b, c, d), _mixed(e, f, g, h), splat(0)
    for vector in range(4):
        store(rotated, (0, start + vector * LANES), low[vector] + high[vector])
        store(rotated, (0, start + (vector + 4) * LANES), low[vector] - high[vector])
        largest = larger(largest, absolute(low[vector]) + absolute(high[vector]))
    return largest


@borrowing
def quantise(x: Array, row: int, frame: Array, is_weight: bool, words: Array, place: int, rotated: Array) -> None:
    """`x[row]` into `words[place]`, which has a vector to spare. `rotated` is room for a piece."""
    column, is_whole = 0, row < len(x) and x.shape[1] == frame.shape[1]
    for first in range(0, frame.shape[1], CHANNELS):
        channels, largest, sums = min(CHANNELS, frame.shape[1] - first), splat(1e-30), splat(0)
        for start in range(0, channels, LANES):
            at = first + start
            lanes = load(x, (row, at)) if is_whole else load_part(x, (row, at))
            store(rotated, (0, start), hadamard(lanes * load(frame, (GAIN, at)) + load(frame, (SHIFT, at))))
            sums += lanes * load(frame, (MEAN, at))  # also carries on what is not finite
        for start in range(0, channels, BLOCK):
            largest = larger(largest, _rotate(rotated, start))
        scale, apart = greatest(largest) * np.float32(1 / 127), total(sums)
        inverse, offset = splat(np.float32(1) / scale), splat(0 if is_weight else OFFSET)
        for start in range(0, channels, LANES):
            steps = nearest(load(rotated, (0, start)) * inverse)
            store(words, (place, column + start), steps + offset)
            sums += steps
        trailer = where(count_from(0) < 1, scale + np.float32(0) * apart, total(sums) if is_weight else apart)
        store_words(words, (place, column + channels), trailer)
        column += channels + 4 * TRAILER
