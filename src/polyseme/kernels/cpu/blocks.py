"""Small matrices in a thread's scratch space: multiplied as they lie, with no packing."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from polyseme.kernels.cpu.launch import Array, borrowing
from polyseme.kernels.cpu.tiles import ADD_PRODUCT
from polyseme.kernels.cpu.vectors import FEATURES, FLOATS, LANES, Code

_HAS_ROOM = "avx512f" in FEATURES  # in its registers, for sixteen vectors of sums
_TALL, _SHORT = 8 if _HAS_ROOM else 6, 4


@borrowing
def multiply(output: Array, left: Array, right: Array, add: bool) -> None:
    """`output (+)= left[:len(output), :len(right)] @ right`, in fp32.

    Where `left` is bf16, each row of `right` is words that hold two of its true rows, as in a panel.
    """
    is_wide = _HAS_ROOM and output.shape[1] % (2 * LANES) == 0
    for row in range(0, len(output), _TALL):
        for column in range(0, output.shape[1], LANES * (1 + is_wide)):
            _panel(output, left, right, (row, column), add, len(output) - row > _SHORT, is_wide)


@intrinsic  # type: ignore[untyped-decorator]
def _panel(_: Any, output: Any, left: Any, right: Any, corner: Any, add: Any, is_tall: Any, is_wide: Any) -> Any:
    """One loop is emitted for each shape, so that all of its sums are registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for tall, wide in product((False, True), {False, _HAS_ROOM}):
            matches = values[5] if tall else builder.not_(values[5]), values[6] if wide else builder.not_(values[6])
            with builder.if_then(builder.and_(*matches)):
                operands = zip(values[:5], signature.args, strict=False)
                _emit_panel(Code(context, builder), _TALL if tall else _SHORT, 1 + wide, *operands)
        return context.get_dummy_value()

    return types.none(output, left, right, corner, *[types.boolean] * 3), generate


def _emit_panel(code: Code, height: int, vectors: int, *operands: Any) -> None:
    """Rows past the end repeat the last one."""
    emit, (output, left, right, (corner, _), (add, _)) = code.ir, operands
    top, first = cgutils.unpack_tuple(emit, corner)
    integer, dtype = top.type, left[1].dtype
    in_word = integer(32 // dtype.bitwidth)
    last = emit.sub(code.shape(output)[0], integer(1))
    rows = [code.call("smin.i64", integer, emit.add(top, integer(row)), last) for row in range(height)]
    columns = [emit.add(first, integer(vector * LANES)) for vector in range(vectors)]
    targets = [code.pointer(output, [row, column], FLOATS) for row in rows for column in columns]
    totals = [cgutils.alloca_once(emit, FLOATS) for _ in targets]
    for total, target in zip(totals, targets, strict=True):
        emit.store(emit.select(add, emit.load(target, align=4), FLOATS(0)), total)
    with cgutils.for_range(emit, code.shape(right)[0]) as loop:
        places = (code.pointer(right, [loop.index, emit.mul(column, in_word)], FLOATS) for column in columns)
        rights = [code.widened(place, right[1].dtype if dtype == types.float32 else types.uint32) for place in places]
        for place, row in enumerate(rows):
            spread = code.spread(emit.load(code.pointer(left, [row, emit.mul(loop.index, in_word)], ir.IntType(32))))
            for total, each in zip(totals[place * vectors :], rights, strict=False):
                emit.store(ADD_PRODUCT[dtype](code, emit.load(total), spread, each), total)
    for total, target in zip(totals, targets, strict=True):
        emit.store(emit.load(total), target, align=4)
