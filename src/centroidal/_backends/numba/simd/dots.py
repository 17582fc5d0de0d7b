"""Dot products of 32-bit words: one float32, two int16 or four 8-bit integers."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types

from ..cpu import LANES, SDOT, SHORT_SUMS, VNNI, X86
from ..screens import SCREENS
from .emitter import I16, I32, I64, Emitter, Value, lanewise, lowering, primitive

FLIP_BYTES = -0x7F7F7F80  # xor with it adds 128 to each byte of a word, or takes it away
HALVES = ir.VectorType(I16, 2 * LANES)


@primitive
def of_screen(_: Any, words: Any, field: Any) -> Any:
    """A field of the row of `SCREENS` that `words` are packed for, as a constant."""
    value = int(getattr(SCREENS[words.dtype.bitwidth], field.literal_value))
    return types.intp(words, field), lowering(lambda e, *_: I64(value))


@primitive
def as_sums(_: Any, vector: Any, words: Any) -> Any:
    """The vector's bits, typed as an accumulator for `words`: float32 or int32."""
    result = vector.of(types.float32 if words.dtype == types.float32 else types.int32)

    def emit(e: Emitter, vector: Value, _: Value) -> Any:
        line = e.context.get_value_type(result).element
        return [e.ir.bitcast(source, line) for source in e.lines(vector)]

    return result(vector, words), lowering(emit)


@primitive
def dot_words(_: Any, sums: Any, row_words: Any, words: Any, index: Any) -> Any:
    """Add to line `i` of `sums` each lane's word times the `i`-th word at `index`.

    The dtype of `words` says how to read a word. With int8, see `Screen.unsigned_rows`.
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
            else:
                dot = partial(_integer_dot, e, per_word)
                result.append(_by_register(e, dot, total, left, right))
        return result

    return sums(sums, row_words, words, index), lowering(emit)


@primitive
def cancel_offsets(_: Any, sums: Any, words: Any) -> Any:
    """Take from each lane's sum what the offsets of a row's bytes will add with its word."""

    def subtract(e: Emitter, total: Any, word: Any) -> Any:
        added = _integer_dot(e, 4, total.type(None), total.type(FLIP_BYTES), word)
        kind = HALVES if SHORT_SUMS else total.type
        rest = e.ir.sub(e.ir.bitcast(total, kind), e.ir.bitcast(added, kind))
        return e.ir.bitcast(rest, total.type)

    return sums(sums, words), lanewise(lambda e, *at: _by_register(e, partial(subtract, e), *at))


@primitive
def join_halves(_: Any, sums: Any) -> Any:
    """The total of the two 16-bit sums in each lane, for `Screen.short_sums`."""

    def join(e: Emitter, total: Any) -> Any:
        if not SHORT_SUMS or total.type.element != I32:
            return total
        return e.call("llvm.x86.avx2.pmadd.wd", total.type, e.ir.bitcast(total, HALVES), HALVES(1))

    return sums(sums), lanewise(lambda e, line: _by_register(e, partial(join, e), line))


def _by_register(e: Emitter, operation: Callable[..., Any], *lines: Any) -> Any:
    """LLVM splits long vectors by itself, but not for an instruction of one CPU."""
    starts = range(0, lines[0].type.count, LANES)
    return e.join(
        [operation(*(e.shuffle(v, v, range(at, at + LANES)) for v in lines)) for at in starts]
    )


def _integer_dot(e: Emitter, per_word: int, total: Any, left: Any, right: Any) -> Any:
    if VNNI:
        name = "vpdpbusd" if per_word == 4 else "vpdpwssd"
        return e.call(f"llvm.x86.avx512.{name}.{32 * LANES}", total.type, total, left, right)
    narrow = ir.VectorType(ir.IntType(32 // per_word), per_word * LANES)
    left, right = e.ir.bitcast(left, narrow), e.ir.bitcast(right, narrow)
    if SDOT and per_word == 4:
        return e.call("llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, left, right)
    if SHORT_SUMS and per_word == 4:
        pairs = e.call("llvm.x86.avx2.pmadd.ub.sw", HALVES, left, right)
        return e.ir.bitcast(e.ir.add(e.ir.bitcast(total, HALVES), pairs), total.type)
    if X86 and per_word == 2:
        name = {16: "avx512.pmaddw.d.512", 8: "avx2.pmadd.wd", 4: "sse2.pmadd.wd"}[LANES]
        return e.ir.add(total, e.call(f"llvm.x86.{name}", total.type, left, right))
    wide = ir.VectorType(I32, narrow.count)
    extend = e.ir.zext if per_word == 4 else e.ir.sext
    products = e.ir.mul(extend(left, wide), e.ir.sext(right, wide))
    parts = [range(part, narrow.count, per_word) for part in range(per_word)]
    return reduce(e.ir.add, [e.shuffle(products, products, part) for part in parts], total)
