"""Operations across the lines or the lanes of a vector."""

from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils

from .emitter import I1, I32, Emitter, Value, Vector, lowering, primitive


@primitive
def sum_lines(_: Any, vector: Any) -> Any:
    """Add neighbours until one is left: ((0+1)+(2+3))+((4+5)+(6+7)) for eight lines."""

    def emit(e: Emitter, vector: Value) -> Any:
        lines = e.lines(vector)
        while len(lines) > 1:
            lines = list(map(e.ir.fadd, lines[::2], lines[1::2]))
        return lines

    return Vector(vector.dtype, vector.lanes)(vector), lowering(emit)


@primitive
def max_lines(_: Any, vector: Any) -> Any:
    def emit(e: Emitter, vector: Value) -> Any:
        return [reduce(lambda a, b: e.pick(">", a, b), e.lines(vector))]

    return Vector(vector.dtype, vector.lanes)(vector), lowering(emit)


@primitive
def max_lanes(_: Any, vector: Any) -> Any:
    def emit(e: Emitter, vector: Value) -> Any:
        (most,) = e.lines(vector)
        lanes = range(vector.type.lanes)
        for level in range(len(lanes).bit_length() - 1):
            most = e.pick(">", most, e.shuffle(most, most, [i ^ (1 << level) for i in lanes]))
        return e.ir.extract_element(most, I32(0))

    return vector.dtype(vector), lowering(emit)


@primitive
def transpose(_: Any, square: Any) -> Any:
    def emit(e: Emitter, square: Value) -> Any:
        lines = e.lines(square)
        size = len(lines)
        for bit in (1 << level for level in range(size.bit_length() - 1)):
            # Exchange this bit of the line's number with that of the lane's.
            lines = [
                e.shuffle(
                    lines[i & ~bit],
                    lines[i | bit],
                    [(j & ~bit | i & bit) + size * bool(j & bit) for j in range(size)],
                )
                for i in range(size)
            ]
        return lines

    return square(square), lowering(emit)


@primitive
def sift(_: Any, least: Any, block: Any) -> Any:
    """Per lane, the least of `least` and the lines of `block`, and a block of all the others."""
    result = types.Tuple([least, block])

    def emit(e: Emitter, least: Value, block: Value) -> Any:
        (low,), others = e.lines(least), []
        for candidate in e.lines(block):
            others.append(e.pick(">", low, candidate))
            low = e.pick("<", low, candidate)
        parts = [cgutils.pack_array(e.ir, lines) for lines in ([low], others)]
        return e.context.make_tuple(e.ir, result, parts)

    return result(least, block), lowering(emit)


@primitive
def first_lane(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lowering(lambda e, mask: e.ir.cttz(mask.llvm, I1(1)))


@primitive
def count_lanes(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lowering(lambda e, mask: e.ir.ctpop(mask.llvm))
