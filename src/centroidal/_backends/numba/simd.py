"""Explicit vectors for jitted Python. This is the only module that writes LLVM IR.

A `Vector` is `depth` lines of `lanes` numbers, held in registers. Operators work lane by lane
and broadcast scalars and single lines; a comparison gives an integer with one bit per lane.
Nothing is reassociated, and only `fma` may fuse, so results are those of IEEE arithmetic.

Arrays are C-contiguous. An index is an integer or a tuple, and missing trailing entries are 0.
Numba has no float16, so uint16 arrays stand for it. `NUMBA_BOUNDSCHECK=1` checks every access.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .target import CONVERTS_HALVES, LANES, VNNI, X86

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
            parts = [self.shuffle(*parts[i : i + 2], both) for i in range(0, len(parts), 2)]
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
        """Turn a line as stored into the type that `_loaded` names, exactly."""
        floats, ints = (ir.VectorType(kind, line.type.count) for kind in (F32, I32))
        if dtype in (types.int8, types.uint8):
            return (self.ir.sitofp if dtype.signed else self.ir.uitofp)(line, floats)
        if dtype != types.uint16:
            return line
        if CONVERTS_HALVES:
            halves = ir.VectorType(ir.HalfType(), line.type.count)
            return self.ir.fpext(self.ir.bitcast(line, halves), floats)
        # LLVM would call a runtime library that Numba does not link: move the bits by hand.
        bits = self.ir.shl(self.ir.sext(line, ints), ints(13))
        value = self.ir.bitcast(self.ir.and_(bits, ints(-0x70000001)), floats)
        special = self.ir.icmp_signed("==", self.ir.and_(bits, ints(0xF800000)), ints(0xF800000))
        not_finite = self.ir.bitcast(self.ir.or_(bits, ints(0x7F800000)), floats)
        return self.ir.select(special, not_finite, self.ir.fmul(value, floats(2.0**112)))

    def compare(self, relation: str, a: Any, b: Any) -> Any:
        integers = isinstance(a.type.element, ir.IntType)
        return (self.ir.icmp_signed if integers else self.ir.fcmp_ordered)(relation, a, b)

    def pick(self, relation: str, a: Any, b: Any) -> Any:
        return self.ir.select(self.compare(relation, a, b), a, b)

    def _struct(self, array: Value) -> Any:
        return self.context.make_array(array.type)(self.context, self.ir, array.llvm)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt `emit(emitter, *values)`, which may return a vector as a list of lines."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = emit(Emitter(context, builder), *map(Value, signature.args, args))
        return cgutils.pack_array(builder, result) if isinstance(result, list) else result

    return lower


def _primitive(define: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(define)


def _loaded(array: Any) -> Any:
    return types.float32 if array.dtype.bitwidth < 32 else array.dtype


def _common(*operands: Any) -> Vector:
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    if len({(vector.dtype, vector.lanes) for vector in vectors}) != 1:
        raise TypeError(f"mismatched vectors: {operands}")
    return max(vectors, key=lambda vector: vector.depth)


def _lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    def emit(e: Emitter, *values: Value) -> Any:
        like = _common(*(value.type for value in values))
        return [operation(e, *line) for line in zip(*(e.lines(v, like) for v in values), strict=True)]

    return _lowering(emit)


# ---- operators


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

    return _lanewise(operation)


def _comparison(relation: str) -> Any:
    def emit(e: Emitter, a: Value, b: Value) -> Any:
        like = _common(a.type, b.type)
        (left,), (right,) = e.lines(a, like), e.lines(b, like)
        flags = e.compare(relation, left, right)
        return e.ir.zext(e.ir.bitcast(flags, ir.IntType(like.lanes)), I64)

    return _lowering(emit)


for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _define_operator(getattr(operator, _name), _common, _arithmetic(_name))
_define_operator(operator.truediv, _common, _arithmetic("div"))
_define_operator(operator.lshift, _common, _arithmetic("shl"))
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), lambda a, b: types.int64, _comparison(_relation))


@_primitive
def sqrt(_: Any, a: Any) -> Any:
    return a(a), _lanewise(lambda e, line: e.math("sqrt", line))


@_primitive
def magnitude(_: Any, a: Any) -> Any:
    return a(a), _lanewise(lambda e, line: e.math("fabs", line))


@_primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once where the CPU can and twice elsewhere."""
    return _common(a, b, c)(a, b, c), _lanewise(lambda e, *lines: e.math("fmuladd", *lines))


@_primitive
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The lesser; `b` if either is NaN."""
    return _common(a, b)(a, b), _lanewise(lambda e, *lines: e.pick("<", *lines))


@_primitive
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The greater; `b` if either is NaN."""
    return _common(a, b)(a, b), _lanewise(lambda e, *lines: e.pick(">", *lines))


@_primitive
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    like = _common(a, b)

    def emit(e: Emitter, mask: Value, a: Value, b: Value) -> Any:
        bits = e.ir.trunc(e.scalar(mask), ir.IntType(like.lanes))
        flags = e.ir.bitcast(bits, ir.VectorType(I1, like.lanes))
        pairs = zip(e.lines(a, like), e.lines(b, like), strict=True)
        return [e.ir.select(flags, *pair) for pair in pairs]

    return like(mask, a, b), _lowering(emit)


@_primitive
def convert(_: Any, vector: Any, to: Any) -> Any:
    """The same values as `to`, which is np.float32, np.float64 or, from int32, np.int64."""
    result = vector.of(to.instance_type)

    def emit(e: Emitter, vector: Value, _: Value) -> Any:
        line = e.context.get_value_type(result).element
        cast = e.ir.fpext if result.dtype == types.float64 else e.ir.fptrunc
        if isinstance(vector.type.dtype, types.Integer):
            cast = e.ir.sext if result.dtype == types.int64 else e.ir.sitofp
        return [cast(source, line) for source in e.lines(vector)]

    return result(vector, to), _lowering(emit)


@_primitive
def reinterpret(_: Any, vector: Any, to: Any) -> Any:
    """The same bits as the scalar type `to`, of the same width."""
    result = vector.of(to.instance_type)

    def emit(e: Emitter, vector: Value, _: Value) -> Any:
        line = e.context.get_value_type(result).element
        return [e.ir.bitcast(source, line) for source in e.lines(vector)]

    return result(vector, to), _lowering(emit)


@_primitive
def full(_: Any, value: Any, lanes: Any, depth: Any) -> Any:
    result = Vector(types.unliteral(value), lanes.literal_value, depth.literal_value)
    return result(value, lanes, depth), _lowering(lambda e, value, *_: e.lines(value, result))


# ---- across lines and lanes


@_primitive
def sum_lines(_: Any, vector: Any) -> Any:
    result = Vector(vector.dtype, vector.lanes)
    return result(vector), _lowering(lambda e, v: [reduce(e.ir.fadd, e.lines(v))])


@_primitive
def max_lines(_: Any, vector: Any) -> Any:
    def emit(e: Emitter, vector: Value) -> Any:
        return [reduce(lambda a, b: e.pick(">", a, b), e.lines(vector))]

    return Vector(vector.dtype, vector.lanes)(vector), _lowering(emit)


def _across_lanes(join: Callable[..., Any]) -> Any:
    def emit(e: Emitter, vector: Value) -> Any:
        (total,) = e.lines(vector)
        lanes = range(vector.type.lanes)
        for level in range(len(lanes).bit_length() - 1):
            total = join(e, total, e.shuffle(total, total, [i ^ (1 << level) for i in lanes]))
        return e.ir.extract_element(total, I32(0))

    return _lowering(emit)


@_primitive
def sum_lanes(_: Any, vector: Any) -> Any:
    """Add neighbours until one is left: ((0+1)+(2+3))+((4+5)+(6+7)) for eight lanes."""
    return vector.dtype(vector), _across_lanes(lambda e, a, b: e.ir.fadd(a, b))


@_primitive
def max_lanes(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), _across_lanes(lambda e, a, b: e.pick(">", a, b))


@_primitive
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

    return result(least, block), _lowering(emit)


@_primitive
def first_lane(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), _lowering(lambda e, mask: e.ir.cttz(mask.llvm, I1(1)))


# ---- memory


@_primitive
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """One line of consecutive items. Those under 32 bits wide arrive as float32."""
    result = Vector(_loaded(array), lanes.literal_value)

    def emit(e: Emitter, array: Value, index: Value, _: Value) -> Any:
        return [e.widen(e.read(array, result.lanes, e.offset(array, index)), array.type.dtype)]

    return result(array, index, lanes), _lowering(emit)


@_primitive
def load_block(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Consecutive lines, as many and as long as those of `like`."""

    def emit(e: Emitter, array: Value, index: Value, _: Value) -> Any:
        start = e.offset(array, index)
        return [e.read(array, like.lanes, start, I64(i * like.lanes)) for i in range(like.depth)]

    return like.of(array.dtype)(array, index, like), _lowering(emit)


@_primitive
def item(_: Any, array: Any, index: Any) -> Any:
    """One item, typed as `load` types it. Unlike `array[index]`, the index may not be negative."""

    def emit(e: Emitter, array: Value, index: Value) -> Any:
        one = e.widen(e.read(array, 1, e.offset(array, index)), array.type.dtype)
        return e.ir.extract_element(one, I32(0))

    return _loaded(array)(array, index), _lowering(emit)


@_primitive
def look_up(_: Any, table: Any, positions: Any) -> Any:
    """`table[position]` in each lane."""

    def emit(e: Emitter, table: Value, positions: Value) -> Any:
        (line,) = e.lines(positions)
        offsets = [e.ir.extract_element(line, I32(lane)) for lane in range(line.type.count)]
        return [e.join([e.read(table, 1, e.ir.sext(offset, I64)) for offset in offsets])]

    return positions.of(table.dtype)(table, positions), _lowering(emit)


@_primitive
def spread(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Consecutive items, each filling one line of a vector shaped as `like`."""

    def emit(e: Emitter, array: Value, index: Value, _: Value) -> Any:
        start = e.offset(array, index)
        items = [e.read(array, 1, start, I64(i)) for i in range(like.depth)]
        return [e.shuffle(one, one, [0] * like.lanes) for one in items]

    return like.of(array.dtype)(array, index, like), _lowering(emit)


@_primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the vector's bits, line after line."""

    def emit(e: Emitter, array: Value, index: Value, vector: Value) -> Any:
        start = e.offset(array, index)
        items = vector.type.lanes * vector.type.dtype.bitwidth // array.type.dtype.bitwidth
        for i, source in enumerate(e.lines(vector)):
            e.ir.store(source, e.address(array, source.type, start, I64(i * items)), align=1)
        return e.context.get_dummy_value()

    return types.none(array, index, vector), _lowering(emit)


@_primitive
def store_integer(_: Any, raw: Any, position: Any, value: Any, size: Any) -> Any:
    """Write into bytes that hold integers of `size` (2, 4 or 8) bytes: one kernel serves all."""

    def emit(e: Emitter, raw: Value, position: Value, value: Value, size: Value) -> Any:
        for kind in (I16, I32, I64):
            width = I64(kind.width // 8)
            with e.ir.if_then(e.ir.icmp_signed("==", e.scalar(size), width)):
                address = e.address(raw, kind, e.ir.mul(e.scalar(position), width))
                e.ir.store(e.ir.trunc(e.scalar(value), kind), address, align=1)
        return e.context.get_dummy_value()

    return types.none(raw, position, value, size), _lowering(emit)


@_primitive
def load_columns(_: Any, rows: Any, starts: Any, column: Any, lanes: Any, depth: Any) -> Any:
    """`depth` (1 or 4) columns as lines. Lane `i` reads the row that begins at `starts[i]`."""
    result = Vector(_loaded(rows), lanes.literal_value, depth.literal_value)

    def emit(e: Emitter, rows: Value, starts: Value, column: Value, *_: Value) -> Any:
        pieces = []
        for lane in range(result.lanes):
            start = e.ir.extract_element(e.read(starts, 1, I64(lane)), I32(0))
            pieces.append(e.read(rows, result.depth, e.scalar(column), start))
        depth = result.depth
        lines = [e.widen(e.join(pieces[i::depth]), rows.type.dtype) for i in range(depth)]
        if depth == 1:
            return lines

        def interleave(a: Any, b: Any, pattern: tuple[int, ...]) -> Any:
            picks = [p % 4 + p // 4 * result.lanes for p in pattern]
            return e.shuffle(a, b, [at + p for at in range(0, result.lanes, 4) for p in picks])

        # A 4 x 4 transpose inside every group of four lanes.
        halves = [(0, 4, 1, 5), (2, 6, 3, 7)]
        pairs = [[interleave(*lines[i : i + 2], half) for i in (0, 2)] for half in halves]
        return [interleave(*pair, p) for pair in pairs for p in [(0, 1, 4, 5), (2, 3, 6, 7)]]

    return result(rows, starts, column, lanes, depth), _lowering(emit)


@_primitive
def spread_column(_: Any, rows: Any, starts: Any, column: Any, like: Any) -> Any:
    """Fill line `i` of a vector shaped as `like` from the row that begins at lane `i` of `starts`."""

    def emit(e: Emitter, rows: Value, starts: Value, column: Value, _: Value) -> Any:
        offsets = [e.ir.extract_element(e.lines(starts)[0], I32(i)) for i in range(like.depth)]
        items = [e.read(rows, 1, e.scalar(column), offset) for offset in offsets]
        return [e.widen(e.shuffle(one, one, [0] * like.lanes), rows.type.dtype) for one in items]

    return like.of(_loaded(rows))(rows, starts, column, like), _lowering(emit)


@_primitive
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at a flat offset. CPUs drop long bursts of these, so pace them.

    It never faults, so any offset will do.
    """

    def emit(e: Emitter, array: Value, offset: Value) -> Any:
        address = e.address(array, I8, e.scalar(offset), checked=False)
        e.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))
        return e.context.get_dummy_value()

    return types.none(array, offset), _lowering(emit)


@_primitive
def item_bytes(_: Any, array: Any) -> Any:
    """The item size as a constant, so that branches on it cost nothing."""
    return types.intp(array), _lowering(lambda e, _: I64(array.dtype.bitwidth // 8))


# ---- dot products of 32-bit words: one float32, two int16 or four 8-bit integers


@_primitive
def as_sums(_: Any, vector: Any, words: Any) -> Any:
    """The vector's bits, typed as an accumulator for `words`: float32 or int32."""
    result = vector.of(types.float32 if words.dtype == types.float32 else types.int32)

    def emit(e: Emitter, vector: Value, _: Value) -> Any:
        line = e.context.get_value_type(result).element
        return [e.ir.bitcast(source, line) for source in e.lines(vector)]

    return result(vector, words), _lowering(emit)


@_primitive
def dot_words(_: Any, sums: Any, row_words: Any, words: Any, index: Any) -> Any:
    """Add to line `i` of `sums` each lane's word times the `i`-th word at `index`.

    The dtype of `words` says how to read a word. With int8, the lanes' bytes are unsigned.
    """
    per_word = 32 // words.dtype.bitwidth

    def emit(e: Emitter, sums: Value, row_words: Value, words: Value, index: Value) -> Any:
        start, totals = e.offset(words, index), e.lines(sums)
        left = e.ir.bitcast(e.lines(row_words)[0], totals[0].type)
        result = []
        for i, total in enumerate(totals):
            address = e.address(words, total.type.element, start, I64(i * per_word))
            right = e.splat(e.ir.load(address, align=1), sums.type.lanes)
            if per_word == 1:
                result.append(e.math("fmuladd", left, right, total))
                continue
            registers = [
                [e.shuffle(v, v, range(at, at + LANES)) for v in (total, left, right)]
                for at in range(0, sums.type.lanes, LANES)
            ]
            result.append(e.join([_integer_dot(e, per_word, *parts) for parts in registers]))
        return result

    return sums(sums, row_words, words, index), _lowering(emit)


@_primitive
def add_bytes(_: Any, sums: Any, words: Any) -> Any:
    """Add the four signed bytes of each lane's word."""

    def operation(e: Emitter, total: Any, word: Any) -> Any:
        for shift in (0, 8, 16, 24):
            total = e.ir.add(total, e.ir.ashr(e.ir.shl(word, word.type(shift)), word.type(24)))
        return total

    return sums(sums, words), _lanewise(operation)


def _integer_dot(e: Emitter, per_word: int, total: Any, left: Any, right: Any) -> Any:
    if VNNI:
        name = "vpdpbusd" if per_word == 4 else "vpdpwssd"
        return e.call(f"llvm.x86.avx512.{name}.{32 * LANES}", total.type, total, left, right)
    narrow = ir.VectorType(ir.IntType(32 // per_word), per_word * LANES)
    left, right = e.ir.bitcast(left, narrow), e.ir.bitcast(right, narrow)
    if X86 and per_word == 2:
        name = {16: "avx512.pmaddw.d.512", 8: "avx2.pmadd.wd", 4: "sse2.pmadd.wd"}[LANES]
        return e.ir.add(total, e.call(f"llvm.x86.{name}", total.type, left, right))
    wide = ir.VectorType(I32, narrow.count)
    extend = e.ir.zext if per_word == 4 else e.ir.sext
    products = e.ir.mul(extend(left, wide), e.ir.sext(right, wide))
    parts = [range(part, narrow.count, per_word) for part in range(per_word)]
    return reduce(e.ir.add, [e.shuffle(products, products, part) for part in parts], total)
