"""Prepares centres for the screen."""

import math

import numpy as np

from ..bounds import FAR, MAX_SCALE_EXPONENT, TAME_CENTER
from ..contract import Array, ForRanges
from .jit import Kernel
from .packing import FLIP_BYTES, NEVER, SEED, Frame, Panel, pack_tile, step_items, word_count
from .simd import (
    add_bytes,
    full,
    item,
    item_bytes,
    load,
    reinterpret,
    store,
    where,
)
from .target import STEP, TILE
from .workspace import BIAS, ERROR, LENGTH, NORM, UNIT, WORKSPACE

ALL: Array = np.empty(0, np.int32)  # as a list of rows or centres: every one, in order
PACK_SECONDS = 2e-10  # for each value


WORD_DTYPES = {32: np.float32, 16: np.int16, 8: np.int8}


@Kernel
def choose_frame(centers: Array, origin: Array, split: Array) -> float:
    """Fill in a central origin and return a scale. Medians of three shrug off a far centre."""
    count, width = centers.shape
    each = min(max(count // 3, 1), 8)
    stride, share = count // (3 * each), 1 / each
    size_a = size_b = size_c = 0.0
    for j in range(width):
        a = b = c = 0.0
        for i in range(0, 3 * each, 3):
            a += item(centers, (i * stride, j)) * share
            b += item(centers, ((i + 1) * stride, j)) * share
            c += item(centers, ((i + 2) * stride, j)) * share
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


def frame_of(centers: Array) -> Frame:
    origin, split = np.empty(centers.shape[1]), np.empty((2, centers.shape[1]), np.float32)
    return Frame(origin, split, choose_frame(centers.dtype, centers, origin, split))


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
                packed = packed ^ FLIP_BYTES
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


def empty_panel(count: int, width: int, bits: int) -> tuple[Array, Array]:
    steps, per_word = -(-count // STEP), 32 // bits
    words = np.empty((steps, -(-width // per_word) * per_word * STEP), WORD_DTYPES[bits])
    return words, np.empty((steps, 5 * STEP), np.float32)


def panel_of(
    centers: Array, frame: Frame, bits: int, run: ForRanges | None = None, chosen: Array = ALL
) -> Panel:
    """Pack the centres `chosen` as 32-bit floats or as 16- or 8-bit integers."""
    count, width = len(chosen) or len(centers), centers.shape[1]
    words, terms = empty_panel(count, width, bits)

    def pack(first_tile: int, last_tile: int) -> tuple[float, float]:
        start, stop = first_tile * TILE, min(last_tile * TILE, len(words) * STEP)
        extremes: tuple[float, float] = pack_centers(
            (centers.dtype, bits),
            *(centers, chosen, start, stop, frame, words, terms),
            *WORKSPACE.arrays(width),
        )
        return extremes

    tiles = -(-count // TILE)
    if run is None:
        return Panel(words, terms, *pack(0, tiles))
    largest, coarsest = zip(*run(pack, tiles, TILE * width * PACK_SECONDS), strict=True)
    return Panel(words, terms, max(largest), max(coarsest))
