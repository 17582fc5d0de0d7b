"""A tile of vectors into screen form: shifted, scaled, transposed and, for integers, quantised."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import bounds
from ..bounds import FLOOR
from ..contract import Array
from .jit import helper
from .simd import (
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
    prefetch,
    reinterpret,
    spread,
    sqrt,
    store,
    sum_lines,
)
from .target import STEP, TILE
from .workspace import BIAS, ERROR, LENGTH, NORM, UNIT

NEVER = 2.0**127  # the bound of padding

ROUNDER = 1.5 * 2.0**23  # adding it leaves the nearest integer in the low bits
FLIP_BYTES = -0x7F7F7F80  # xor with it adds 128 to each byte of a word, or takes it away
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


class Memo(NamedTuple):
    """Keeps a block's packed rows between calls. Their lines then need room for every tile."""

    terms: Array  # float32, (tiles, 5 * TILE); empty to keep nothing
    filled: bool


NO_MEMO = Memo(np.empty((0, 0), np.float32), False)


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
        if bits == 8:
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
    rows: Array,
    frame: Frame,
    words: Array,
    lines: Array,
    work: Any,
    tile: int,
    fetch: int,
    memo: Memo,
    number: int,
) -> None:
    """`pack_tile` for the block's tile of this `number`, unless the memo already has it."""
    terms = full(np.float32(0), TILE, 5)
    if memo.filled:
        store(work.terms, tile, load_block(memo.terms, number, terms))
        return
    pack_tile(rows, frame, words, lines, work, tile, fetch, False)
    if len(memo.terms):
        store(memo.terms, number, load_block(work.terms, tile, terms))


@helper
def first_line(words: Array, memo: Memo, row: int) -> Any:
    """Where the tile that begins at `row` is packed."""
    return row * word_count(words) if len(memo.terms) else 0
