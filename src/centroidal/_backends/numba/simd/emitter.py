"""The vector type, and the IR idioms that its primitives share."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from ..cpu import CONVERTS_HALVES

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F32 = ir.FloatType()


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int, depth: int = 1) -> None:
        self.dtype, self.lanes, self.depth = dtype, lanes, depth
        super().__init__(f"Vector({dtype}, {lanes}, {depth})")

    def of(self, dtype: Any) -> "Vector":
        return Vector(dtype, self.lanes, self.depth)


@register_model(Vector)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        line = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(line, vector.depth))


class Value(NamedTuple):
    type: Any
    llvm: Any


class Emitter:
    """The IR idioms that the primitives below share."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.ir = context, builder

    def scalar(self, value: Value, dtype: Any = types.intp) -> Any:
        return self.context.cast(self.ir, value.llvm, value.type, dtype)

    def shuffle(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        return self.ir.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(list(lanes)))

    def splat(self, scalar: Any, lanes: int) -> Any:
        empty = ir.VectorType(scalar.type, lanes)(None)
        return self.shuffle(self.ir.insert_element(empty, scalar, I32(0)), empty, [0] * lanes)

    def join(self, parts: list[Any]) -> Any:
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [self.shuffle(parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)]
        return parts[0]

    def lines(self, value: Value, like: Vector | None = None) -> list[Any]:
        """The value's lines, broadcast to the shape of `like`."""
        like = like or value.type
        if not isinstance(value.type, Vector):
            return [self.splat(self.scalar(value, like.dtype), like.lanes)] * like.depth
        lines = [self.ir.extract_value(value.llvm, i) for i in range(value.type.depth)]
        return lines * (like.depth // len(lines))

    def call(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, signature, name), args)

    def math(self, name: str, *args: Any) -> Any:
        line = args[0].type
        return self.call(f"llvm.{name}.v{line.count}{line.element.intrinsic_name}", line, *args)

    def offset(self, array: Value, index: Value) -> Any:
        shape = cgutils.unpack_tuple(self.ir, self._struct(array).shape)
        parts = [index]
        if isinstance(index.type, types.BaseTuple):
            parts = list(map(Value, index.type, cgutils.unpack_tuple(self.ir, index.llvm)))
        offset = I64(0)
        for axis, size in enumerate(shape):
            offset = self.ir.mul(offset, size)
            if axis < len(parts):
                offset = self.ir.add(offset, self.scalar(parts[axis]))
        return offset

    def address(self, array: Value, pointee: Any, *offsets: Any, checked: bool = True) -> Any:
        """A pointer to the item at the sum of `offsets`."""
        struct = self._struct(array)
        if checked and config.BOUNDSCHECK:
            items = self.context.get_abi_sizeof(pointee) // (array.type.dtype.bitwidth // 8)
            for extra in (0, max(items - 1, 0)):
                item = reduce(self.ir.add, offsets, I64(extra))
                cgutils.do_boundscheck(self.context, self.ir, item, struct.nitems)
        pointer = reduce(lambda base, offset: self.ir.gep(base, [offset]), offsets, struct.data)
        return self.ir.bitcast(pointer, pointee.as_pointer())

    def read(self, array: Value, lanes: int, *offsets: Any) -> Any:
        line = ir.VectorType(self.context.get_data_type(array.type.dtype), lanes)
        return self.ir.load(self.address(array, line, *offsets), align=1)

    def widen(self, line: Any, dtype: Any) -> Any:
        """Turn a line as stored into the type that `loaded` names, exactly."""
        floats, ints = (ir.VectorType(kind, line.type.count) for kind in (F32, I32))
        if dtype in (types.int8, types.uint8):
            return (self.ir.sitofp if dtype.signed else self.ir.uitofp)(line, floats)
        if dtype != types.uint16:
            return line
        if CONVERTS_HALVES:
            halves = ir.VectorType(ir.HalfType(), line.type.count)
            return self.ir.fpext(self.ir.bitcast(line, halves), floats)
        # LLVM would call a runtime library that Numba does not link: move the bits by hand.
        bits = self.ir.zext(line, ints)
        size = self.ir.and_(bits, ints(0x7FFF))
        moved = self.ir.shl(size, ints(13))
        value = self.ir.add(moved, ints(112 << 23))  # the exponents' biases differ by 112
        # No float32 on the way is subnormal, which would be slow, or flushed to zero.
        small = self.ir.bitcast(self.ir.fmul(self.ir.sitofp(size, floats), floats(2.0**-24)), ints)
        value = self.ir.select(self.compare("<", size, ints(0x400)), small, value)
        not_finite = self.ir.or_(moved, ints(0x7F800000))
        value = self.ir.select(self.compare(">=", size, ints(0x7C00)), not_finite, value)
        sign = self.ir.shl(self.ir.xor(bits, size), ints(16))
        return self.ir.bitcast(self.ir.or_(value, sign), floats)

    def compare(self, relation: str, a: Any, b: Any) -> Any:
        integers = isinstance(a.type.element, ir.IntType)
        return (self.ir.icmp_signed if integers else self.ir.fcmp_ordered)(relation, a, b)

    def pick(self, relation: str, a: Any, b: Any) -> Any:
        return self.ir.select(self.compare(relation, a, b), a, b)

    def _struct(self, array: Value) -> Any:
        return self.context.make_array(array.type)(self.context, self.ir, array.llvm)


def lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt `emit(emitter, *values)`, which may return a vector as a list of lines."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = emit(Emitter(context, builder), *map(Value, signature.args, args))
        return cgutils.pack_array(builder, result) if isinstance(result, list) else result

    return lower


def primitive(define: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(define)


def loaded(array: Any) -> Any:
    return types.float32 if array.dtype.bitwidth < 32 else array.dtype


def common(*operands: Any) -> Vector:
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    if len({(vector.dtype, vector.lanes) for vector in vectors}) != 1:
        raise TypeError(f"mismatched vectors: {operands}")
    return max(vectors, key=lambda vector: vector.depth)


def lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    def emit(e: Emitter, *values: Value) -> Any:
        like = common(*(value.type for value in values))
        return [
            operation(e, *line) for line in zip(*(e.lines(v, like) for v in values), strict=True)
        ]

    return lowering(emit)
