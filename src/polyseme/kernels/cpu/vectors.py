"""A 16-lane vector for compiled kernels, which LLVM maps to AVX-512, AVX2 or NEON registers.

Left to itself, the compiler vectorises neither attention's short loops nor bf16 conversions. With this type a kernel
is ordinary arithmetic between `load` and `store`, the same source for fp32 and bf16. Scalars broadcast. Nothing checks
bounds, so the last axis of every array must be contiguous and, except for `load_part` and `store_part`, a multiple of
`LANES` long.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
FLOATS, WORDS, _HALVES = (ir.VectorType(lane, LANES) for lane in (ir.FloatType(), ir.IntType(32), ir.IntType(16)))
_BF16, _FP16 = types.int16, types.uint16  # numba has neither, so such a tensor arrives as its bits
_NAMED = codegen.get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
FEATURES = {each[1:] for each in _NAMED.split(",") if each.startswith("+")}  # of the CPU that kernels are compiled for


class _Bfloat(ir.Type):  # type: ignore[misc]
    """llvmlite has no name for it."""

    def _to_string(self) -> str:
        return "bfloat"


BFLOAT = _Bfloat()


class Vector(types.Type):
    def __init__(self, lane: Any) -> None:
        self.lane = lane
        super().__init__(f"Vector({lane})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, FLOATS if vector.lane == types.float32 else WORDS)


_OF_FLOATS, _OF_WORDS = Vector(types.float32), Vector(types.uint32)


def _instruction(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(code, *operands)` callable in kernels. `result` maps the operands' types to the type it returns."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(Code(context, builder), *zip(values, signature.args, strict=True))

        typers = {
            1: lambda _, a: (result(a)(a), generate),
            2: lambda _, a, b: (result(a, b)(a, b), generate),
            3: lambda _, a, b, c: (result(a, b, c)(a, b, c), generate),
        }
        return intrinsic(typers[emit.__code__.co_argcount - 1])

    return decorate


class Code:
    """Emits LLVM instructions. An operand is a value and its numba type."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.ir = context, builder

    def vector(self, operand: Any, wanted: Vector = _OF_FLOATS) -> Any:
        value, kind = operand
        if isinstance(kind, Vector):
            return value
        return self.spread(self.context.cast(self.ir, value, kind, wanted.lane))

    def spread(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        first = self.ir.insert_element(empty, scalar, ir.IntType(32)(0))
        return self.ir.shuffle_vector(first, empty, WORDS(0))

    def address(self, array: Any, index: Any, vector_type: Any) -> Any:
        indices = cgutils.unpack_tuple(self.ir, index[0]) if array[1].ndim > 1 else [index[0]]
        return self.pointer(array, indices, vector_type)

    def pointer(self, array: Any, indices: Any, pointee: Any) -> Any:
        view = self.context.make_array(array[1])(self.context, self.ir, array[0])
        pointer = cgutils.get_item_pointer(self.context, self.ir, array[1], view, indices)
        return self.ir.bitcast(pointer, pointee.as_pointer())

    def prefetch(self, pointer: Any) -> None:
        word, address = ir.IntType(32), self.ir.bitcast(pointer, ir.IntType(8).as_pointer())
        self.call("prefetch.p0", ir.VoidType(), address, word(0), word(2), word(1))  # to read, into the second level

    def call(self, name: str, result: Any, *values: Any, fastmath: tuple[str, ...] = ()) -> Any:
        signature = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.ir.module, signature, f"llvm.{name}")
        return self.ir.call(function, values, fastmath=fastmath)

    def shuffle(self, first: Any, second: Any, lanes: Any) -> Any:
        lanes = list(lanes)
        return self.ir.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    def widened(self, pointer: Any, dtype: Any) -> Any:
        """Loads a vector of this type, as floats or as words."""
        stored = {_BF16: _HALVES, _FP16: ir.VectorType(ir.HalfType(), LANES), types.uint32: WORDS}.get(dtype, FLOATS)
        value = self.ir.load(self.ir.bitcast(pointer, stored.as_pointer()), align=2)
        if dtype == _BF16:
            return self.ir.bitcast(self.ir.shl(self.ir.zext(value, WORDS), WORDS(16)), FLOATS)
        return self.ir.fpext(value, FLOATS) if dtype == _FP16 else value

    def narrowed(self, value: Any, dtype: Any) -> Any:
        """Floats as this type stores them: to nearest, ties to even. An int8 wraps around."""
        emit = self.ir
        if dtype == types.int8:
            shifted = emit.fadd(value, FLOATS(1.5 * 2**23))  # leaves the whole number in the lowest bits
            return emit.trunc(emit.bitcast(shifted, WORDS), ir.VectorType(ir.IntType(8), LANES))
        if dtype != _BF16:
            return value
        if "avx512bf16" in FEATURES:
            halves = self.call("x86.avx512bf16.cvtneps2bf16.512", ir.VectorType(BFLOAT, LANES), value)
            return emit.bitcast(halves, _HALVES)
        bits = emit.bitcast(value, WORDS)
        half = emit.add(emit.and_(emit.lshr(bits, WORDS(16)), WORDS(1)), WORDS(0x7FFF))
        return emit.trunc(emit.lshr(emit.add(bits, half), WORDS(16)), _HALVES)

    def shape(self, array: Any) -> Any:
        return cgutils.unpack_tuple(self.ir, self.context.make_array(array[1])(self.context, self.ir, array[0]).shape)

    def bytes_left(self, array: Any, index: Any) -> tuple[Any, Any]:
        """In a matrix's row from this index on, and whether they make a whole vector. There are none past its end."""
        emit, (rows, columns), (row, column) = self.ir, self.shape(array), cgutils.unpack_tuple(self.ir, index[0])
        is_inside = emit.and_(emit.icmp_signed("<", row, rows), emit.icmp_signed("<", column, columns))
        left = emit.select(is_inside, emit.sub(columns, column), column.type(0))
        return emit.mul(left, left.type(array[1].dtype.bitwidth // 8)), emit.icmp_signed(">=", left, left.type(LANES))


def _floats(*_: Any) -> Vector:
    return _OF_FLOATS


def _widest(*kinds: Any) -> Vector:
    return _OF_WORDS if _OF_WORDS in kinds else _OF_FLOATS


@_instruction(lambda array, _: _OF_WORDS if array.dtype == types.uint32 else _OF_FLOATS)
def load(code: Code, array: Any, index: Any) -> Any:
    return code.widened(code.address(array, index, FLOATS), array[1].dtype)


@_instruction(lambda *_: types.none)
def store(code: Code, array: Any, index: Any, vector: Any) -> Any:
    value = code.narrowed(code.vector(vector), array[1].dtype)
    code.ir.store(value, code.address(array, index, value.type), align=1)
    return code.context.get_dummy_value()


@_instruction(_floats)
def load_part(code: Code, matrix: Any, index: Any) -> Any:
    """With zeros for what lies past the matrix's last row or column."""
    source, room = code.address(matrix, index, FLOATS), cgutils.alloca_once(code.ir, FLOATS)
    size, is_whole = code.bytes_left(matrix, index)
    with code.ir.if_then(code.ir.not_(is_whole), likely=False):
        code.ir.store(FLOATS(0), room)
        cgutils.raw_memcpy(code.ir, room, source, size, 1)
    return code.widened(code.ir.select(is_whole, source, room), matrix[1].dtype)


@_instruction(lambda *_: types.none)
def store_part(code: Code, matrix: Any, index: Any, vector: Any) -> Any:
    """Without what would lie past the matrix's last row or column."""
    value = code.narrowed(code.vector(vector), matrix[1].dtype)
    target, room = code.address(matrix, index, value.type), cgutils.alloca_once(code.ir, value.type)
    size, is_whole = code.bytes_left(matrix, index)
    code.ir.store(value, code.ir.select(is_whole, target, room), align=1)
    with code.ir.if_then(code.ir.not_(is_whole), likely=False):
        cgutils.raw_memcpy(code.ir, target, room, size, 1)
    return code.context.get_dummy_value()


@_instruction(_floats)
def load_words(code: Code, array: Any, index: Any) -> Any:
    """Four bytes to a lane, whatever they hold."""
    return code.ir.load(code.address(array, index, FLOATS), align=1)


@_instruction(lambda *_: types.none)
def store_words(code: Code, array: Any, index: Any, vector: Any) -> Any:
    code.ir.store(vector[0], code.address(array, index, FLOATS), align=1)
    return code.context.get_dummy_value()


@_instruction(_floats)
def paired(code: Code, first: Any, second: Any) -> Any:
    """Words of two bf16 numbers, one from each."""
    low, high = (code.ir.zext(code.narrowed(each[0], _BF16), WORDS) for each in (first, second))
    return code.ir.bitcast(code.ir.or_(low, code.ir.shl(high, WORDS(16))), FLOATS)


@_instruction(lambda _: types.none)
def transpose(code: Code, square: Any) -> Any:
    """A (LANES, LANES) array of words, in place. Four riffles of its two halves do it."""
    whole, half = code.context.get_value_type(types.intp), LANES // 2
    places = [code.pointer(square, [whole(row), whole(0)], FLOATS) for row in range(LANES)]
    rows = [code.ir.load(place, align=4) for place in places]
    riffles = [[start + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for start in (0, half)]
    for _ in range(4):
        rows = [code.shuffle(rows[row], rows[row + half], riffle) for row in range(half) for riffle in riffles]
    for row, place in zip(rows, places, strict=True):
        code.ir.store(row, place, align=4)
    return code.context.get_dummy_value()


@_instruction(_floats)
def hadamard(code: Code, vector: Any) -> Any:
    """The Walsh-Hadamard transform of its lanes, unscaled."""
    value = vector[0]
    for bit in (1, 2, 4, 8):
        signs = FLOATS([-1.0 if lane & bit else 1.0 for lane in range(LANES)])
        partners = code.shuffle(value, value, (lane ^ bit for lane in range(LANES)))
        value = code.call("fmuladd.v16f32", FLOATS, value, signs, partners)
    return value


@_instruction(lambda *_: types.none)
def prefetch(code: Code, array: Any, index: Any) -> Any:
    """Asks for an element's line of memory. The index may lie outside the array."""
    code.prefetch(code.address(array, index, ir.IntType(8)))
    return code.context.get_dummy_value()


@_instruction(_floats)
def splat(code: Code, scalar: Any) -> Any:
    return code.vector(scalar)


@_instruction(lambda _: _OF_WORDS)
def count_from(code: Code, first: Any) -> Any:
    return code.ir.add(code.vector(first, _OF_WORDS), WORDS(list(range(LANES))))


@_instruction(lambda _: types.float32)
def total(code: Code, vector: Any) -> Any:
    return code.call("vector.reduce.fadd.v16f32", ir.FloatType(), ir.FloatType()(0), vector[0], fastmath=("reassoc",))


@_instruction(lambda _: types.float32)
def greatest(code: Code, vector: Any) -> Any:
    return code.call("vector.reduce.fmax.v16f32", ir.FloatType(), vector[0], fastmath=("nnan",))


@_instruction(_floats)
def larger(code: Code, first: Any, second: Any) -> Any:
    return code.ir.select(code.ir.fcmp_ordered(">", first[0], second[0]), first[0], second[0])


@_instruction(_floats)
def sqrt(code: Code, vector: Any) -> Any:
    return code.call("sqrt.v16f32", FLOATS, vector[0])


@_instruction(_floats)
def absolute(code: Code, vector: Any) -> Any:
    return code.call("fabs.v16f32", FLOATS, vector[0])


@_instruction(_floats)
def nearest(code: Code, vector: Any) -> Any:
    return code.call("rint.v16f32", FLOATS, vector[0])


@_instruction(_floats)
def power_of_two(code: Code, whole: Any) -> Any:
    shifted = code.ir.fadd(whole[0], FLOATS(2.0**23 + 127))  # leaves the biased exponent in the lowest bits
    return code.ir.bitcast(code.ir.shl(code.ir.bitcast(shifted, WORDS), WORDS(23)), FLOATS)


@_instruction(_floats)
def where(code: Code, condition: Any, then: Any, otherwise: Any) -> Any:
    return code.ir.select(
        code.ir.trunc(condition[0], ir.VectorType(ir.IntType(1), LANES)), *map(code.vector, (then, otherwise))
    )


@_instruction(lambda *_: _OF_WORDS)
def _less(code: Code, left: Any, right: Any) -> Any:
    kind = _widest(left[1], right[1])
    compare = code.ir.icmp_unsigned if kind == _OF_WORDS else code.ir.fcmp_ordered
    return code.ir.sext(compare("<", code.vector(left, kind), code.vector(right, kind)), WORDS)


def _arithmetic(on_floats: str, on_words: str) -> Any:
    @_instruction(_widest)
    def apply(code: Code, left: Any, right: Any) -> Any:
        kind = _widest(left[1], right[1])
        name, flags = (on_words, ()) if kind == _OF_WORDS else (on_floats, ("contract",))  # allows fused multiply-adds
        return getattr(code.ir, name)(code.vector(left, kind), code.vector(right, kind), flags=flags)

    return apply


def _bind(instruction: Any, *operators: Any) -> None:
    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: instruction(left, right)
        return None

    for each in operators:
        overload(each, strict=False)(choose)


_bind(_less, operator.lt)
_bind(_arithmetic("fadd", "add"), operator.add, operator.iadd)
_bind(_arithmetic("fsub", "sub"), operator.sub)
_bind(_arithmetic("fmul", "mul"), operator.mul, operator.imul)
_bind(_arithmetic("fdiv", "udiv"), operator.truediv)
_bind(_arithmetic("", "xor"), operator.xor)
_bind(_arithmetic("", "and_"), operator.and_)
_bind(_arithmetic("", "lshr"), operator.rshift)
