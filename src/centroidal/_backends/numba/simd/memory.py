"""Loads and stores."""

from typing import Any

from llvmlite import ir
from numba import types

from .emitter import I8, I32, I64, Emitter, Value, Vector, loaded, lowering, primitive


@primitive
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """One line of consecutive items. Those under 32 bits wide arrive as float32.

    `lanes` is a constant, or a vector that has as many.
    """
    result = Vector(
        loaded(array), lanes.lanes if isinstance(lanes, Vector) else lanes.literal_value
    )

    def emit(e: Emitter, array: Value, index: Value, _: Value) -> Any:
        return [e.widen(e.read(array, result.lanes, e.offset(array, index)), array.type.dtype)]

    return result(array, index, lanes), lowering(emit)


def _first_lanes(e: Emitter, array: Value, index: Value, count: Value, lanes: int) -> Any:
    """The address and mask of the first `count` lanes, which is at least one."""
    element, start = e.context.get_data_type(array.type.dtype), e.offset(array, index)
    e.address(array, element, start, e.scalar(count), I64(-1))  # for its bounds check
    numbers = ir.VectorType(I32, lanes)(list(range(lanes)))
    mask = e.compare("<", numbers, e.splat(e.scalar(count, types.int32), lanes))
    line = ir.VectorType(element, lanes)
    pointer = e.ir.bitcast(e.address(array, element, start), line.as_pointer())
    return line, f"v{lanes}{element.intrinsic_name}.p0", (pointer, I32(1), mask)


@primitive
def load_first(_: Any, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    """As `load`, but it touches only `count` items; the other lanes are zero."""
    result = Vector(loaded(array), lanes.literal_value)

    def emit(e: Emitter, array: Value, index: Value, count: Value, _: Value) -> Any:
        line, suffix, place = _first_lanes(e, array, index, count, result.lanes)
        stored = e.call(f"llvm.masked.load.{suffix}", line, *place, line(None))
        return [e.widen(stored, array.type.dtype)]

    return result(array, index, count, lanes), lowering(emit)


@primitive
def store_first(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    def emit(e: Emitter, array: Value, index: Value, count: Value, vector: Value) -> Any:
        _, suffix, place = _first_lanes(e, array, index, count, vector.type.lanes)
        e.call(f"llvm.masked.store.{suffix}", ir.VoidType(), *e.lines(vector), *place)
        return e.context.get_dummy_value()

    return types.none(array, index, count, vector), lowering(emit)


@primitive
def load_block(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Consecutive lines, as many and as long as those of `like`."""

    def emit(e: Emitter, array: Value, index: Value, _: Value) -> Any:
        start = e.offset(array, index)
        return [e.read(array, like.lanes, start, I64(i * like.lanes)) for i in range(like.depth)]

    return like.of(array.dtype)(array, index, like), lowering(emit)


@primitive
def item(_: Any, array: Any, index: Any) -> Any:
    """One item, typed as `load` types it. Unlike `array[index]`, the index may not be negative."""

    def emit(e: Emitter, array: Value, index: Value) -> Any:
        one = e.widen(e.read(array, 1, e.offset(array, index)), array.type.dtype)
        return e.ir.extract_element(one, I32(0))

    return loaded(array)(array, index), lowering(emit)


@primitive
def look_up(_: Any, table: Any, positions: Any) -> Any:
    """`table[position]` in each lane."""

    def emit(e: Emitter, table: Value, positions: Value) -> Any:
        (line,) = e.lines(positions)
        offsets = [e.ir.extract_element(line, I32(lane)) for lane in range(line.type.count)]
        return [e.join([e.read(table, 1, e.ir.sext(offset, I64)) for offset in offsets])]

    return positions.of(table.dtype)(table, positions), lowering(emit)


@primitive
def spread(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Consecutive items, each filling one line of a vector shaped as `like`."""

    def emit(e: Emitter, array: Value, index: Value, _: Value) -> Any:
        start = e.offset(array, index)
        items = [e.read(array, 1, start, I64(i)) for i in range(like.depth)]
        return [e.shuffle(one, one, [0] * like.lanes) for one in items]

    return like.of(array.dtype)(array, index, like), lowering(emit)


@primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the vector's bits, line after line."""

    def emit(e: Emitter, array: Value, index: Value, vector: Value) -> Any:
        start = e.offset(array, index)
        items = vector.type.lanes * vector.type.dtype.bitwidth // array.type.dtype.bitwidth
        for i, source in enumerate(e.lines(vector)):
            e.ir.store(source, e.address(array, source.type, start, I64(i * items)), align=1)
        return e.context.get_dummy_value()

    return types.none(array, index, vector), lowering(emit)


@primitive
def load_columns(_: Any, rows: Any, starts: Any, column: Any, lanes: Any, depth: Any) -> Any:
    """`depth` (1 or 4) columns as lines. Lane `i` reads the row that begins at `starts[i]`."""
    result = Vector(loaded(rows), lanes.literal_value, depth.literal_value)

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
        pairs = [[interleave(lines[i], lines[i + 1], half) for i in (0, 2)] for half in halves]
        return [interleave(a, b, p) for a, b in pairs for p in [(0, 1, 4, 5), (2, 3, 6, 7)]]

    return result(rows, starts, column, lanes, depth), lowering(emit)


@primitive
def spread_column(_: Any, rows: Any, starts: Any, column: Any, like: Any) -> Any:
    """Fill line `i` of a vector shaped as `like` from the row at lane `i` of `starts`."""

    def emit(e: Emitter, rows: Value, starts: Value, column: Value, _: Value) -> Any:
        offsets = [e.ir.extract_element(e.lines(starts)[0], I32(i)) for i in range(like.depth)]
        items = [e.read(rows, 1, e.scalar(column), offset) for offset in offsets]
        return [e.widen(e.shuffle(one, one, [0] * like.lanes), rows.type.dtype) for one in items]

    return like.of(loaded(rows))(rows, starts, column, like), lowering(emit)


@primitive
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at a flat offset. CPUs drop long bursts of these, so pace them.

    It never faults, so any offset will do.
    """

    def emit(e: Emitter, array: Value, offset: Value) -> Any:
        address = e.address(array, I8, e.scalar(offset), checked=False)
        e.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))
        return e.context.get_dummy_value()

    return types.none(array, offset), lowering(emit)


@primitive
def item_bytes(_: Any, array: Any) -> Any:
    """The item size as a constant, so that branches on it cost nothing."""
    return types.intp(array), lowering(lambda e, _: I64(array.dtype.bitwidth // 8))
