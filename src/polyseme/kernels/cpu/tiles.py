"""The innermost loop of every matrix multiply: a few rows by a piece of one panel, with all the sums in registers.

A matrix is packed into panels: (outputs / PANEL, depth in words, PANEL words). A word is what a lane multiplies at
once: one fp32 number, two neighbours in bf16 or four in int8. A row's result does not depend on the rows beside it.

In int8, both factors follow each piece with two fp32 words. The first is its scale. The second is, in a panel, the sum
of its numbers, and in a row, a term to add to every output.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from polyseme.kernels.cpu.launch import Array, borrowing, called, compiled, on_cache_lines, whole
from polyseme.kernels.cpu.vectors import BFLOAT, FEATURES, FLOATS, LANES, WORDS, Code

_VECTORS = 4 if "avx512f" in FEATURES else 1
PANEL = _VECTORS * LANES
PIECE = 128  # words at once, so that this much of a panel stays in the first-level cache
TRAILER = 2
_HAS_VNNI = bool(FEATURES & {"avx512vnni", "avxvnni"})
OFFSET = 128 * _HAS_VNNI  # on the rows' int8 numbers, since that instruction takes one factor unsigned
_HEIGHT = 6  # a tile's sums fill three quarters of the registers
_INT8_HEIGHT = _HEIGHT if _HAS_VNNI else 4
_WORD = ir.IntType(32)


@called
def aligned(rows: int, columns: int, like: Array) -> Array:
    """Room whose rows start on cache lines, an odd number of lines apart so that they fall in different sets."""
    line = 64 // like.itemsize
    width = ((columns + line - 1) // line | 1) * line
    return on_cache_lines(rows * width, like).reshape(rows, width)


@compiled
def floats(rows: int, columns: int) -> Array:
    return aligned(whole(rows), whole(columns), np.empty(0, np.float32))


@compiled
def sums_for(rows: int, panels: Array) -> Array:
    return floats(rows, len(panels) * PANEL)


@borrowing
def multiply(x: Array, rows: Array, panels: Array, sums: Array, top: int, adds: bool) -> None:
    """Writes `x[rows]` times the matrix to `sums[top:]`, or adds it."""
    _multiply(x, rows, panels, sums, whole(top), np.bool_(adds))


@called
def _multiply(x: Array, rows: Array, panels: Array, sums: Array, top: Any, adds: Any) -> None:
    tallest, trailer = (_INT8_HEIGHT, TRAILER) if panels.itemsize == 1 else (_HEIGHT, 0)
    tiles = (len(rows) + tallest - 1) // tallest
    height, taller = divmod(len(rows), tiles)
    pace = (4 * PANEL + tiles - 1) // tiles  # bytes for each word: the tiles share fetching what lies a piece ahead
    for panel in range(len(panels)):
        for word in range(0, panels.shape[1], PIECE + trailer):
            depth, first = min(PIECE, panels.shape[1] - word - trailer), 0
            for tile in range(tiles):
                place = top + first, panel, word, depth, 4 * PANEL * PIECE + depth * tile * pace, pace
                _tile(x, rows, first, height + (tile < taller), panels, sums, place, adds or word > 0)
                first += height + (tile < taller)


@intrinsic  # type: ignore[untyped-decorator]
def _tile(_: Any, x: Any, rows: Any, first: Any, height: Any, panels: Any, sums: Any, place: Any, adds: Any) -> Any:
    """One loop is emitted for each height, so that all of its sums are registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for size in range(1, 1 + (_INT8_HEIGHT if x.dtype == types.int8 else _HEIGHT)):
            with builder.if_then(builder.icmp_signed("==", values[3], values[3].type(size))):
                _emit_tile(Code(context, builder), size, *zip(values, signature.args, strict=True))
        return context.get_dummy_value()

    return types.none(x, rows, types.intp, types.intp, panels, sums, place, types.boolean), generate


def _emit_tile(code: Code, height: int, *operands: Any) -> None:
    x, rows, (first, _), _, panels, sums, (place, _), (adds, _) = operands
    emit, integer, dtype = code.ir, first.type, x[1].dtype
    top, panel, word, depth, ahead, pace = cgutils.unpack_tuple(emit, place)
    weights = code.pointer(panels, [panel, word, integer(0)], WORDS)
    sources, targets = [], []
    for row in map(integer, range(height)):
        source = emit.load(code.pointer(rows, [emit.add(first, row)], integer))
        sources.append(emit.gep(code.pointer(x, [source, integer(0)], _WORD), [word]))
        targets.append(code.pointer(sums, [emit.add(top, row), emit.mul(panel, integer(PANEL))], FLOATS))

    def left(row: int, index: Any) -> Any:
        return code.spread(emit.load(emit.gep(sources[row], [index]), align=2))

    def right(vector: int, index: Any) -> Any:
        return emit.load(emit.gep(weights, [emit.add(emit.mul(index, integer(_VECTORS)), integer(vector))]), align=4)

    cells = list(product(range(height), range(_VECTORS)))
    totals = {cell: cgutils.alloca_once(emit, WORDS if dtype == types.int8 else FLOATS) for cell in cells}
    for row, vector in cells:
        start = FLOATS(0)
        if dtype == types.int8:  # takes back what the offset adds
            added = emit.bitcast(right(vector, emit.add(depth, integer(1))), FLOATS)
            start = emit.mul(emit.fptosi(added, WORDS), WORDS(-OFFSET))
        emit.store(start, totals[row, vector])
    with cgutils.for_range(emit, depth) as loop:
        coming = emit.gep(emit.bitcast(weights, cgutils.voidptr_t), [emit.add(ahead, emit.mul(loop.index, pace))])
        for line in range(_VECTORS):
            code.prefetch(emit.gep(coming, [integer(64 * line)]))
        rights = [right(vector, loop.index) for vector in range(_VECTORS)]
        for row in range(height):
            spread = left(row, loop.index)
            for vector, each in enumerate(rights):
                total = totals[row, vector]
                emit.store(ADD_PRODUCT[dtype](code, emit.load(total), spread, each), total)
    for row, vector in cells:
        total, target = emit.load(totals[row, vector]), emit.gep(targets[row], [integer(vector)])
        if dtype == types.int8:
            scale = emit.fmul(*(emit.bitcast(each, FLOATS) for each in (left(row, depth), right(vector, depth))))
            apart = emit.bitcast(left(row, emit.add(depth, integer(1))), FLOATS)
            total = code.call("fmuladd.v16f32", FLOATS, emit.sitofp(total, FLOATS), scale, apart)
        emit.store(emit.fadd(emit.select(adds, emit.load(target, align=4), FLOATS(0)), total), target, align=4)


def _add_singles(code: Code, total: Any, left: Any, right: Any) -> Any:
    return code.call("fmuladd.v16f32", FLOATS, *(code.ir.bitcast(each, FLOATS) for each in (left, right)), total)


def _add_pairs(code: Code, total: Any, left: Any, right: Any) -> Any:
    emit = code.ir
    if "avx512bf16" in FEATURES:
        pairs = (emit.bitcast(each, ir.VectorType(BFLOAT, 2 * LANES)) for each in (left, right))
        return code.call("x86.avx512bf16.dpbf16ps.512", FLOATS, total, *pairs)
    total = _add_singles(code, total, *(emit.shl(each, WORDS(16)) for each in (left, right)))
    return _add_singles(code, total, *(emit.and_(each, WORDS(0xFFFF0000)) for each in (left, right)))


def _add_quads(code: Code, total: Any, left: Any, right: Any) -> Any:
    """Exact by each instruction, so every CPU gets the same sums."""
    emit, lanes = code.ir, LANES if "avx512vnni" in FEATURES else LANES // 2
    words, octets = ir.VectorType(_WORD, lanes), ir.VectorType(ir.IntType(8), 4 * lanes)
    shorts, halves = ir.VectorType(ir.IntType(16), 2 * lanes), []
    for start in range(0, LANES, lanes):
        so_far, *factors = (code.shuffle(each, each, range(start, start + lanes)) for each in (total, left, right))
        rows, weights = (emit.bitcast(each, octets) for each in factors)
        if _HAS_VNNI:  # LLVM knows the operands as words in every version, and as bytes only in some
            halves.append(code.call(f"x86.avx512.vpdpbusd.{32 * lanes}", words, so_far, *factors))
        else:  # with the weights' signs moved to the rows, a pair of products fits in 16 bits
            sizes = code.call("abs.v32i8", octets, weights, cgutils.false_bit)
            pairs = code.call(
                "x86.avx2.pmadd.ub.sw", shorts, sizes, code.call("x86.avx2.psign.b", octets, rows, weights)
            )
            halves.append(emit.add(so_far, code.call("x86.avx2.pmadd.wd", words, pairs, shorts(1))))
    return code.shuffle(halves[0], halves[-1], range(LANES))


ADD_PRODUCT = {types.float32: _add_singles, types.int16: _add_pairs, types.int8: _add_quads}
