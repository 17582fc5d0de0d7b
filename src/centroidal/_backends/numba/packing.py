"""Rows and centres into screen form: shifted, scaled, transposed and, for integers, quantised."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import bounds
from ..bounds import FAR, FLOOR, MAX_SCALE_EXPONENT, TAME_CENTER
from ..contract import Array
from .jit import Kernel, helper
from .simd import (
    add_bytes,
    convert,
    fma,
    full,
    item,
    item_bytes,
    load,
    load_columns,
    magnitude,
    max_lines,
    maximum,
    prefetch,
    reinterpret,
    spread,
    sqrt,
    store,
    sum_lines,
    where,
)
from .target import STEP, TILE
from .workspace import BIAS, ERROR, LENGTH, NORM, UNIT

NEVER = 2.0**127  # the bound of padding

ROUNDER = 1.5 * 2.0**23  # adding it leaves the nearest integer in the low bits
SEED = NORM  # a panel keeps its accumulators' starting bits where a tile keeps its norms


class Frame(NamedTuple):
    """The screen's coordinates: `(x - origin) * scale`."""

    origin: Array  # float64, (d,)
    split: Array  # float32, (2, d): the origin rounded, and minus its scaled remainder
    scale: float  # a power of two


class Panel(NamedTuple):
    """Centres ready for the screen, in steps of STEP."""

    words: Array  # float32, int16 or int8, (steps, words * STEP * items per word)
    terms: Array  # float32, (steps, 5 * STEP)
    largest: float  # squared length of any centre
    coarsest: float  # ratio of quantisation error to length of any centre


@helper
def step_items(words: Array) -> Any:
    """Items in one word of each of a step's centres."""
    return STEP * 4 // item_bytes(words)


@helper
def word_count(words: Array) -> Any:
    return words.shape[1] // step_items(words)


_float32_slack = helper(bounds.rounding_slack)


@helper
def rounding_slack(width: int, words: Array) -> Any:
    """An integer score takes more float32 steps to finish; 16 more columns' slack covers them."""
    return np.float32(_float32_slack(width if item_bytes(words) == 4 else width + 16))


@helper
def usual_error(width: int) -> float:
    """The typical ratio of a 16-bit vector's quantisation error to its length."""
    return math.sqrt(width / 12) / 40_000


@Kernel
def choose_frame(centers: Array, origin: Array, split: Array) -> float:
    """Fill in a central origin and return a scale. Medians of three shrug off a far centre."""
    count, width = centers.shape
    each = min(max(count // 3, 1), 8)
    stride = count // (3 * each)
    size_a = size_b = size_c = 0.0
    for j in range(width):
        a = b = c = 0.0
        for i in range(0, 3 * each, 3):
            a += item(centers, (i * stride, j)) / each
            b += item(centers, ((i + 1) * stride, j)) / each
            c += item(centers, ((i + 2) * stride, j)) / each
        middle = origin[j] = max(min(a, b), min(max(a, b), c))
        size_a += abs(item(centers, (0, j)) - middle)
        size_b += abs(item(centers, (count // 2, j)) - middle)
        size_c += abs(item(centers, (count - 1, j)) - middle)
    size = max(min(size_a, size_b), min(max(size_a, size_b), size_c))
    scale = math.ldexp(1.0, min(max(-math.frexp(size)[1], -MAX_SCALE_EXPONENT), MAX_SCALE_EXPONENT))
    for j in range(width):
        split[0, j] = origin[j]
        split[1, j] = (split[0, j] - origin[j]) * scale
    return scale


@helper
def _shifted(columns: Any, in_float64: bool, frame: Frame, column: int) -> Any:
    if in_float64:
        moved = convert(columns, np.float64) - spread(frame.origin, column, columns)
        return convert(moved * frame.scale, np.float32)
    # A scale that float32 cannot hold makes every row wild.
    scale = frame.scale if 2.0**-120 < frame.scale < 2.0**120 else np.nan
    moved = convert(columns, np.float32) - spread(frame.split, (0, column), columns)
    return fma(moved, scale, spread(frame.split, (1, column), columns))


@helper
def pack_tile(
    rows: Array,
    frame: Frame,
    words: Array,
    lines: Array,
    work: Any,
    tile: int,
    fetch: int,
    are_centers: bool,
) -> None:
    """Pack the rows at `work.starts`, one per lane, in the precision of `words`.

    Float32 shifts are faster but can overflow, which only sends a row to the scan. A centre must
    be wild only if it is truly far, so centres are shifted in float64.
    Meanwhile the `fetch` items that follow a tile of consecutive rows are fetched into cache.
    """
    width, at = rows.shape[1], tile * word_count(words)
    in_float64 = are_centers or item_bytes(rows) == 8
    squares, peak = full(np.float32(0), TILE, 4), full(np.float32(0), TILE, 1)
    ahead, line_items = item(work.starts, 0) + TILE * width, 64 // item_bytes(rows)
    fetches = (fetch + line_items * (width // 4) - 1) // (line_items * max(width // 4, 1))
    for j in range(0, width - 3, 4):
        for _ in range(fetches):
            prefetch(rows, ahead)
            ahead += line_items
        four = _shifted(load_columns(rows, work.starts, j, TILE, 4), in_float64, frame, j)
        store(lines, (at + j) * TILE, four)
        squares, peak = fma(four, four, squares), maximum(peak, max_lines(magnitude(four)))
    norm = sum_lines(squares)
    for j in range(width & -4, width):
        one = _shifted(load_columns(rows, work.starts, j, TILE, 1), in_float64, frame, j)
        store(lines, (at + j) * TILE, one)
        norm, peak = fma(one, one, norm), maximum(peak, magnitude(one))
    slack = rounding_slack(width, words)
    store(work.terms, (tile, NORM), norm)
    store(work.terms, (tile, BIAS), norm * (1 - slack) - FLOOR)
    if item_bytes(words) == 4:
        return

    bits = 8 * item_bytes(words)
    length = sqrt(norm) * (1 + slack) + 2.0**-50
    unit = (peak + 2.0**-50) / (127 if bits == 8 else 32_000)
    if bits == 16:  # keeps any dot product inside int32
        unit = maximum(unit, length / 45_000)
    per_unit, errors = 1 / unit, full(np.float32(0), TILE, 1)
    store(lines, (at + width) * TILE, full(np.float32(0), TILE, 3))
    for word in range(word_count(words)):
        packed = full(np.int32(0), TILE, 1)
        for part in range(32 // bits):
            x = load(lines, (at + word * (32 // bits) + part) * TILE, TILE)
            rounded = fma(x, per_unit, ROUNDER)
            error = fma(ROUNDER - rounded, unit, x)
            errors = fma(error, error, errors)
            packed = packed | (reinterpret(rounded, np.int32) & (1 << bits) - 1) << bits * part
        store(
            lines, (at + word) * TILE, packed ^ -0x7F7F7F80 if bits == 8 else packed
        )  # bytes + 128
    store(work.terms, (tile, UNIT), unit)
    error = sqrt(errors) * (1 + slack)
    store(work.terms, (tile, ERROR), error)
    store(work.terms, (tile, LENGTH), length)
    if bits == 16:  # fine enough to split its error bound between the two biases
        usual = usual_error(width)
        margin = length * length * (1.01 * usual) + error * error * (1 / usual)
        store(work.terms, (tile, BIAS), load(work.terms, (tile, BIAS), TILE) - margin)


@Kernel
def pack_centers(
    centers: Array,
    chosen: Array,
    start: int,
    stop: int,
    frame: Frame,
    words: Array,
    terms: Array,
    lines: Array,
    workspace: Array,
) -> tuple[float, float]:
    """Fill panel places `start:stop` with the centres `chosen` (-1 pads), or all if it is empty.

    Returns the panel's `largest` and `coarsest` over these places.
    """
    work, size = workspace[0], item_bytes(words)
    largest = coarsest = 0.0
    for base in range(start, stop, TILE):
        count, real = min(TILE, stop - base), 0
        for lane in range(TILE):
            center = chosen[base + min(lane, count - 1)] if len(chosen) else base + lane
            inside = 0 <= center < len(centers)
            work.starts[lane] = center * centers.shape[1] if inside else 0
            real |= inside << lane
        pack_tile(
            centers,
            frame,
            words,
            lines,
            work,
            0,
            0 if len(chosen) else TILE * centers.shape[1],
            True,
        )
        tame = real & (load(work.terms, (0, NORM), TILE) < TAME_CENTER)
        byte_sums = full(np.int32(0), TILE, 1)
        for word in range(word_count(words)):
            packed = reinterpret(load(lines, word * TILE, TILE) * -2, np.int32)
            if size < 4:
                packed = reinterpret(load(lines, word * TILE, TILE), np.int32)
            if size == 1:
                packed = packed ^ -0x7F7F7F80
                byte_sums = add_bytes(byte_sums, packed)
            store(lines, word * TILE, where(tame, packed, 0))
            for lane in range(0, count, STEP):
                at = ((base + lane) // STEP, word * step_items(words))
                store(words, at, load(lines, word * TILE + lane, STEP))
        for lane in range(count):
            if tame >> lane & 1:
                largest = max(largest, work.terms[0, NORM, lane])
                if size < 4:
                    ratio = work.terms[0, ERROR, lane] / work.terms[0, LENGTH, lane]
                    coarsest = max(coarsest, ratio)
            elif real >> lane & 1:
                largest = np.inf
        absent = where(real, full(np.float32(FAR), TILE, 1), NEVER)
        bias = where(tame, load(work.terms, (0, BIAS), TILE), absent)
        store(work.terms, (0, BIAS), bias)
        for term in (UNIT, ERROR, LENGTH):
            store(work.terms, (0, term), where(tame, load(work.terms, (0, term), TILE) * -2, 0))
        seed = reinterpret(bias, np.int32) if size == 4 else where(tame, byte_sums * -128, 0)
        store(work.terms, (0, SEED), seed)
        for lane in range(0, count, STEP):
            for term in range(5):
                at = ((base + lane) // STEP, term * STEP)
                store(terms, at, load(work.terms, (0, term, lane), STEP))
    return largest, coarsest
