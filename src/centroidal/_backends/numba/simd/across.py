"""Operations across the lines or the lanes of a vector."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils

from .emitter import I1, I32, Emitter, Value, Vector, lowering, primitive


@primitive
def sum_lines(_: Any, vector: Any) -> Any:
    result = Vector(vector.dtype, vector.lanes)
    return result(vector), lowering(lambda e, v: [reduce(e.ir.fadd, e.lines(v))])


@primitive
def max_lines(_: Any, vector: Any) -> Any:
    def emit(e: Emitter, vector: Value) -> Any:
        return [reduce(lambda a, b: e.pick(">", a, b), e.lines(vector))]

    return Vector(vector.dtype, vector.lanes)(vector), lowering(emit)


def _across_lanes(join: Callable[..., Any]) -> Any:
    def emit(e: Emitter, vector: Value) -> Any:
        (total,) = e.lines(vector)
        lanes = range(vector.type.lanes)
        for level in range(len(lanes).bit_length() - 1):
            total = join(e, total, e.shuffle(total, total, [i ^ (1 << level) for i in lanes]))
        return e.ir.extract_element(total, I32(0))

    return lowering(emit)


@primitive
def sum_lanes(_: Any, vector: Any) -> Any:
    """Add neighbours until one is left: ((0+1)+(2+3))+((4+5)+(6+7)) for eight lanes."""
    return vector.dtype(vector), _across_lanes(lambda e, a, b: e.ir.fadd(a, b))


@primitive
def max_lanes(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), _across_lanes(lambda e, a, b: e.pick(">", a, b))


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
