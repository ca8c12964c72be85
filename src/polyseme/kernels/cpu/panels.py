"""Laying out a multiply's two factors as its tiles read them: one as rows of words, the other as panels."""

import numpy as np
import torch
from torch import Tensor

from polyseme.kernels.cpu import quantising
from polyseme.kernels.cpu.launch import TRUE, Array, Kernel, Lanes, borrowing, share, whole
from polyseme.kernels.cpu.tiles import PANEL, aligned, floats
from polyseme.kernels.cpu.vectors import LANES, load, load_part, load_words, paired, store, store_words, transpose

_WORDS = {torch.float32: np.float32, torch.bfloat16: np.int16, torch.int8: np.int8}


def pack(dtype: torch.dtype, *matrices: Tensor, frame: Array = quantising.NO_FRAME) -> Array:
    """For `x @ matrix.T`. Several of one shape follow each other, each from the start of a panel."""
    outputs, depth = matrices[0].shape
    words = quantising.words_for(depth) if dtype == torch.int8 else -(-depth * dtype.itemsize // 4)
    room = torch.empty(len(matrices), -(-outputs // PANEL), words, 4 * PANEL, dtype=torch.uint8)  # on cache lines
    panels = room.numpy().view(_WORDS[dtype])
    for matrix, own in zip(matrices, panels, strict=True):
        stored, is_transposed = as_stored(matrix, may_transpose=dtype != torch.int8)
        _pack(stored, is_transposed, frame, own, work=own.size)
    return panels.reshape(len(panels) * panels.shape[1], *panels.shape[2:])


def as_stored(matrix: Tensor, may_transpose: bool = True) -> tuple[Tensor, bool]:
    """It or its transpose, whichever is contiguous."""
    if may_transpose and not matrix.is_contiguous() and (turned := matrix.T).is_contiguous():
        return turned, True
    return matrix.contiguous(), False


@borrowing
def stage_rows(x: Array, first: int, count: int, frame: Array, is_weight: bool, rows: Array, rotated: Array) -> None:
    """Rows past the last are zeros."""
    for place in range(count):
        if rows.itemsize == 1:
            quantising.quantise(x, first + place, frame, is_weight, rows, place, rotated)
            continue
        inside = x.shape[1] // LANES * LANES if first + place < len(x) else 0
        for column in range(0, inside, LANES):
            store(rows, (place, column), load(x, (first + place, column)))
        for column in range(inside, x.shape[1], LANES):
            store(rows, (place, column), load_part(x, (first + place, column)))


@borrowing
def _words_down(x: Array, word: int, column: int, like: Array) -> Lanes:
    """A word from each of a vector of columns, in the precision of `like`."""
    if like.itemsize == 4:
        return load_part(x, (word, column))
    return paired(load_part(x, (2 * word, column)), load_part(x, (2 * word + 1, column)))


@borrowing
def stage_columns(x: Array, first: int, count: int, rows: Array, square: Array) -> None:
    """As rows. There must be room for whole vectors both ways."""
    each = 4 // rows.itemsize
    for word in range(0, (len(x) + each - 1) // each, LANES):
        for place in range(0, count, LANES):
            for lane in range(LANES):
                store(square, (lane, 0), _words_down(x, word + lane, first + place, rows))
            transpose(square)
            for lane in range(LANES):
                store_words(rows, (place + lane, word * each), load(square, (lane, 0)))


@Kernel
def _pack(part: int, parts: int, matrix: Array, is_transposed: bool, frame: Array, panels: Array) -> None:
    each, words, own = 4 // panels.itemsize, panels.shape[1], share(len(panels), part, parts)
    if is_transposed:
        for first in range(0, words, 8):  # a few rows at a time, each read straight through
            for panel in own:
                for word in range(first, min(first + 8, words)):
                    for output in range(0, PANEL, LANES):
                        column = panel * PANEL + output
                        store_words(panels, (panel, word, output * each), _words_down(matrix, word, column, panels))
        return
    rows, square = aligned(whole(LANES), (words + LANES) * each, panels), floats(LANES, LANES)
    rotated = floats(1, quantising.CHANNELS)
    for panel in own:
        for output in range(0, PANEL, LANES):
            stage_rows(matrix, panel * PANEL + output, LANES, frame, TRUE, rows, rotated)
            for word in range(0, words, LANES):
                for lane in range(LANES):
                    store(square, (lane, 0), load_words(rows, (lane, word * each)))
                transpose(square)
                for lane in range(min(LANES, words - word)):
                    store_words(panels, (panel, word + lane, output * each), load(square, (lane, 0)))
