"""Operators and functions that work lane by lane."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from .emitter import (
    I1,
    I64,
    Emitter,
    Value,
    Vector,
    common,
    lanewise,
    lowering,
    primitive,
)


def _define_operator(function: Any, result: Callable[..., Any], lower: Any) -> None:
    def typer(a: Any, b: Any) -> Any:
        return result(a, b) if isinstance(a, Vector) or isinstance(b, Vector) else None

    type_callable(function)(lambda context: typer)
    for operands in [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]:
        lower_builtin(function, *operands)(lower)


def _arithmetic(instruction: str) -> Any:
    def operation(e: Emitter, a: Any, b: Any) -> Any:
        prefix = "" if isinstance(a.type.element, ir.IntType) else "f"
        return getattr(e.ir, prefix + instruction)(a, b)

    return lanewise(operation)


def _comparison(relation: str) -> Any:
    def emit(e: Emitter, a: Value, b: Value) -> Any:
        like = common(a.type, b.type)
        (left,), (right,) = e.lines(a, like), e.lines(b, like)
        flags = e.compare(relation, left, right)
        return e.ir.zext(e.ir.bitcast(flags, ir.IntType(like.lanes)), I64)

    return lowering(emit)


for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _define_operator(getattr(operator, _name), common, _arithmetic(_name))
_define_operator(operator.truediv, common, _arithmetic("div"))
_define_operator(operator.lshift, common, _arithmetic("shl"))
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), lambda a, b: types.int64, _comparison(_relation))


@primitive
def sqrt(_: Any, a: Any) -> Any:
    return a(a), lanewise(lambda e, line: e.math("sqrt", line))


@primitive
def magnitude(_: Any, a: Any) -> Any:
    return a(a), lanewise(lambda e, line: e.math("fabs", line))


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once where the CPU can and twice elsewhere."""
    return common(a, b, c)(a, b, c), lanewise(lambda e, *lines: e.math("fmuladd", *lines))


@primitive
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The lesser; `b` if either is NaN."""
    return common(a, b)(a, b), lanewise(lambda e, *lines: e.pick("<", *lines))


@primitive
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The greater; `b` if either is NaN."""
    return common(a, b)(a, b), lanewise(lambda e, *lines: e.pick(">", *lines))


@primitive
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    like = common(a, b)

    def emit(e: Emitter, mask: Value, a: Value, b: Value) -> Any:
        bits = e.ir.trunc(e.scalar(mask), ir.IntType(like.lanes))
        flags = e.ir.bitcast(bits, ir.VectorType(I1, like.lanes))
        pairs = zip(e.lines(a, like), e.lines(b, like), strict=True)
        return [e.ir.select(flags, *pair) for pair in pairs]

    return like(mask, a, b), lowering(emit)


@primitive
def convert(_: Any, vector: Any, to: Any) -> Any:
    """The same values as `to`, which is np.float32, np.float64 or, from int32, any integer."""
    result = vector.of(to.instance_type)

    def emit(e: Emitter, vector: Value, _: Value) -> Any:
        line = e.context.get_value_type(result).element
        cast = e.ir.fpext if result.dtype == types.float64 else e.ir.fptrunc
        if isinstance(vector.type.dtype, types.Integer):
            cast = e.ir.sext if result.dtype == types.int64 else e.ir.trunc
            cast = cast if isinstance(result.dtype, types.Integer) else e.ir.sitofp
        return [cast(source, line) for source in e.lines(vector)]

    return result(vector, to), lowering(emit)


@primitive
def reinterpret(_: Any, vector: Any, to: Any) -> Any:
    """The same bits as the scalar type `to`, of the same width."""
    result = vector.of(to.instance_type)

    def emit(e: Emitter, vector: Value, _: Value) -> Any:
        line = e.context.get_value_type(result).element
        return [e.ir.bitcast(source, line) for source in e.lines(vector)]

    return result(vector, to), lowering(emit)


@primitive
def full(_: Any, value: Any, lanes: Any, depth: Any) -> Any:
    result = Vector(types.unliteral(value), lanes.literal_value, depth.literal_value)
    return result(value, lanes, depth), lowering(lambda e, value, *_: e.lines(value, result))
