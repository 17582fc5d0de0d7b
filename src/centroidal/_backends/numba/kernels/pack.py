"""A tile of vectors into screen form: shifted, scaled, transposed and, for integers, quantised."""

import math
from typing import Any, NamedTuple

import numpy as np

from ... import error_bounds
from ...error_bounds import FLOOR
from ...protocol import Array
from ..cpu import STEP, TILE
from ..jit import helper
from ..simd import (
    FLIP_BYTES,
    convert,
    fma,
    full,
    item,
    item_bytes,
    load,
    load_block,
    load_columns,
    magnitude,
    max_lines,
    maximum,
    of_screen,
    prefetch,
    reinterpret,
    spread,
    sqrt,
    store,
    sum_lines,
)
from .workspace import BIAS, ERROR, LENGTH, NORM, UNIT, Scratch

NEVER = 2.0**127  # the bound of padding

ROUNDER = 1.5 * 2.0**23  # adding it leaves the nearest integer in the low bits
SPAN = 16  # words over which short sums run
SPARE = 2  # columns past a row's end that packing may read, and scale by zero
SEED = NORM  # a panel keeps its accumulators' starting bits where a tile keeps its norms


class Scaling(NamedTuple):
    """The screen's coordinates: `(x - origin) * scale`. Both tables end in SPARE zero columns."""

    wide: Array  # float64: the origin, and the scale
    narrow: Array  # float32: the origin rounded, the scale, and minus the origin's scaled remainder
    scale: float  # a power of two


class Panel(NamedTuple):
    """Centres ready for the screen, in steps of STEP."""

    words: Array  # float32, int16 or int8, (steps, words * STEP * items per word)
    terms: Array  # float32, (steps, 5 * STEP); short sums have a SEED for each span
    largest: float  # squared length of any centre
    coarsest: float  # ratio of quantisation error to length of any centre
    scaling: Scaling


@helper
def step_items(words: Array) -> Any:
    """Items in one word of each of a step's centres."""
    return STEP * 4 // item_bytes(words)


@helper
def word_count(words: Array) -> Any:
    return words.shape[1] // step_items(words)


@helper
def span_of(words: Array) -> Any:
    """The words that a screen takes in one go, between two turns of prefetching."""
    return SPAN if of_screen(words, "short_sums") else 2 * SPAN


_float32_slack = helper(error_bounds.rounding_slack)


@helper
def rounding_slack(width: int, words: Array) -> Any:
    """An integer score takes more float32 steps to finish; 16 more columns' slack covers them."""
    return np.float32(_float32_slack(width if item_bytes(words) == 4 else width + 16))


@helper
def usual_error(width: int) -> float:
    """The typical ratio of a 16-bit vector's quantisation error to its length."""
    return math.sqrt(width / 12) / 40_000


@helper
def _shifted(columns: Any, in_float64: bool, scaling: Scaling, column: int) -> Any:
    if in_float64:
        moved = convert(columns, np.float64) - spread(scaling.wide, (0, column), columns)
        return convert(moved * spread(scaling.wide, (1, column), columns), np.float32)
    moved = convert(columns, np.float32) - spread(scaling.narrow, (0, column), columns)
    scale = spread(scaling.narrow, (1, column), columns)
    return fma(moved, scale, spread(scaling.narrow, (2, column), columns))


@helper
def _unit_for_short_sums(lines: Array, at: int, words: int, are_centers: bool) -> Any:
    """The least unit at which 16 bits hold a pair's products, and the sum over half a span."""
    zero = full(np.float32(0), TILE, 1)
    squares = pairs = zero
    for first in range(0, words, SPAN):
        for half in range(2):
            own = zero
            for word in range(first, min(first + SPAN, words)):
                a = load(lines, (at + 4 * word + 2 * half) * TILE, TILE)
                b = load(lines, (at + 4 * word + 2 * half + 1) * TILE, TILE)
                own, pairs = own + fma(a, a, b * b), maximum(pairs, magnitude(a) + magnitude(b))
            squares = maximum(squares, own)
    return maximum((sqrt(squares) + 2.0**-50) / 178, pairs / 127 if are_centers else zero)


@helper
def pack_tile(
    rows: Array, panel: Panel, lines: Array, work: Any, tile: int, fetch: int, are_centers: bool
) -> None:
    """Pack the rows at `work.starts`, one per lane, in the panel's scaling and precision.

    Float32 shifts are faster but can overflow, which only sends a row to the scan. A centre must
    be wild only if it is truly far, so centres are shifted in float64.
    Meanwhile the `fetch` items that follow a tile of consecutive rows are fetched into cache.
    """
    words, scaling = panel.words, panel.scaling
    width, at = rows.shape[1], tile * word_count(words)
    in_float64 = are_centers or item_bytes(rows) == 8
    squares, peak = full(np.float32(0), TILE, 4), full(np.float32(0), TILE, 1)
    ahead, line_items = item(work.starts, 0) + TILE * width, 64 // item_bytes(rows)
    # Four columns load as fast as one, so the last four may run into the next row, if there is one.
    # A NaN there makes this row wild.
    in_fours = (width + SPARE) & -4
    if in_fours > width and load(work.starts, 0, TILE) > rows.size - in_fours:
        in_fours = width & -4
    fetches = (fetch + line_items * (in_fours // 4) - 1) // (line_items * max(in_fours // 4, 1))
    for j in range(0, in_fours, 4):
        for _ in range(fetches):
            prefetch(rows, ahead)
            ahead += line_items
        four = _shifted(load_columns(rows, work.starts, j, TILE, 4), in_float64, scaling, j)
        store(lines, (at + j) * TILE, four)
        squares, peak = fma(four, four, squares), maximum(peak, max_lines(magnitude(four)))
    norm = sum_lines(squares)
    for j in range(in_fours, width):
        one = _shifted(load_columns(rows, work.starts, j, TILE, 1), in_float64, scaling, j)
        store(lines, (at + j) * TILE, one)
        norm, peak = fma(one, one, norm), maximum(peak, magnitude(one))
    slack = rounding_slack(width, words)
    store(work.terms, (tile, NORM), norm)
    store(work.terms, (tile, BIAS), norm * (1 - slack) - FLOOR)
    if item_bytes(words) == 4:
        return

    bits = 8 * item_bytes(words)
    length = sqrt(norm) * (1 + slack) + 2.0**-50
    unit = (peak + 2.0**-50) / of_screen(words, "levels")
    if bits == 16:  # keeps any dot product inside int32
        unit = maximum(unit, length / 45_000)
    store(lines, (at + width) * TILE, full(np.float32(0), TILE, 3))
    if of_screen(words, "short_sums"):
        unit = maximum(unit, _unit_for_short_sums(lines, at, word_count(words), are_centers))
    per_unit, errors = 1 / unit, full(np.float32(0), TILE, 1)
    for word in range(word_count(words)):
        packed = full(np.int32(0), TILE, 1)
        for part in range(32 // bits):
            x = load(lines, (at + word * (32 // bits) + part) * TILE, TILE)
            rounded = fma(x, per_unit, ROUNDER)
            error = fma(ROUNDER - rounded, unit, x)
            errors = fma(error, error, errors)
            packed = packed | (reinterpret(rounded, np.int32) & (1 << bits) - 1) << bits * part
        if of_screen(words, "unsigned_rows"):
            packed = packed ^ FLIP_BYTES
        store(lines, (at + word) * TILE, packed)
    store(work.terms, (tile, UNIT), unit)
    error = sqrt(errors) * (1 + slack)
    store(work.terms, (tile, ERROR), error)
    store(work.terms, (tile, LENGTH), length)
    if bits == 16:  # fine enough to split its error bound between the two biases
        usual = usual_error(width)
        margin = length * length * (1.01 * usual) + error * error * (1 / usual)
        store(work.terms, (tile, BIAS), load(work.terms, (tile, BIAS), TILE) - margin)


@helper
def pack_rows(
    rows: Array, panel: Panel, scratch: Scratch, start: int, work: Any, tile: int, fetch: int
) -> None:
    """`pack_tile` for this tile of the batch that begins at row `start`, unless it was kept."""
    terms, number = full(np.float32(0), TILE, 5), start // TILE + tile
    if scratch.filled:
        store(work.terms, tile, load_block(scratch.terms, number, terms))
        return
    pack_tile(
        rows, panel, scratch.lines[first_line(panel, scratch, start) :], work, tile, fetch, False
    )
    if len(scratch.terms):
        store(scratch.terms, number, load_block(work.terms, tile, terms))


@helper
def first_line(panel: Panel, scratch: Scratch, start: int) -> Any:
    """Where the batch that begins at row `start` is packed."""
    return start * word_count(panel.words) if len(scratch.terms) else 0
