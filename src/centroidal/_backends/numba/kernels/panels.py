"""Prepares centres for the screen."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...error_bounds import FAR, MAX_SCALE_EXPONENT, TAME_CENTER
from ...protocol import Array
from ..cpu import STEP, TILE
from ..jit import Kernel, helper
from ..screens import SCREENS
from ..simd import (
    FLIP_BYTES,
    cancel_offsets,
    full,
    item,
    item_bytes,
    load,
    of_screen,
    reinterpret,
    store,
    where,
)
from .pack import NEVER, SEED, SPAN, SPARE, Panel, Scaling, pack_tile, step_items, word_count
from .workspace import BIAS, ERROR, LENGTH, NORM, UNIT, WORKSPACE, Scratch

ALL: Array = np.empty(0, np.int32)  # as a list of rows or centres: every one, in order


@Kernel
def choose_scaling(centers: Array, wide: Array, narrow: Array) -> float:
    """Fill in a `Scaling` and return its scale. Medians of three shrug off a far centre."""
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
        middle = wide[0, j] = max(min(a, b), min(max(a, b), c))
        size_a += abs(item(centers, (0, j)) - middle)
        size_b += abs(item(centers, (count // 2, j)) - middle)
        size_c += abs(item(centers, (count - 1, j)) - middle)
    size = max(min(size_a, size_b), min(max(size_a, size_b), size_c))
    scale = math.ldexp(1.0, min(max(-math.frexp(size)[1], -MAX_SCALE_EXPONENT), MAX_SCALE_EXPONENT))
    for j in range(width):
        wide[1, j] = scale
        narrow[0, j] = wide[0, j]
        narrow[1, j] = scale if 2.0**-120 < scale < 2.0**120 else np.nan  # every row is then wild
        narrow[2, j] = (narrow[0, j] - wide[0, j]) * scale
    return scale


def scaling_of(centers: Array) -> Scaling:
    columns = centers.shape[1] + SPARE
    wide, narrow = np.zeros((2, columns)), np.zeros((3, columns), np.float32)
    return Scaling(wide, narrow, choose_scaling[centers.dtype](centers, wide, narrow))


@helper
def _store_term(terms: Array, base: int, count: int, term: int, line: Any, work: Any) -> None:
    """Deal a tile's line out to its steps, from the panel's place `base`."""
    store(work.queue, 0, line)
    for lane in range(0, count, STEP):
        store(terms, ((base + lane) // STEP, term * STEP), load(work.queue, (0, lane), STEP))


@Kernel
def pack_centers(
    centers: Array, chosen: Array, start: int, stop: int, panel: Panel, scratch: Scratch
) -> tuple[float, float]:
    """Fill panel places `start:stop` with the centres `chosen` (-1 pads), or all if it is empty.

    Returns the panel's `largest` and `coarsest` over these places.
    """
    words, terms, lines = panel.words, panel.terms, scratch.lines
    work, size = scratch.record[0], item_bytes(words)
    largest = coarsest = 0.0
    for base in range(start, stop, TILE):
        count, real = min(TILE, stop - base), 0
        for lane in range(TILE):
            center = chosen[base + min(lane, count - 1)] if len(chosen) else base + lane
            inside = 0 <= center < len(centers)
            work.starts[lane] = center * centers.shape[1] if inside else 0
            real |= inside << lane
        fetch = 0 if len(chosen) else TILE * centers.shape[1]
        pack_tile(centers, panel, lines, work, 0, fetch, True)
        tame = real & (load(work.terms, (0, NORM), TILE) < TAME_CENTER)
        seed = full(np.int32(0), TILE, 1)
        for word in range(word_count(words)):
            packed = reinterpret(load(lines, word * TILE, TILE) * -2, np.int32)
            if size < 4:
                packed = reinterpret(load(lines, word * TILE, TILE), np.int32)
            if of_screen(words, "unsigned_rows"):
                packed = packed ^ FLIP_BYTES
                seed = cancel_offsets(seed, where(tame, packed, 0))
            store(lines, word * TILE, where(tame, packed, 0))
            for lane in range(0, count, STEP):
                at = ((base + lane) // STEP, word * step_items(words))
                store(words, at, load(lines, word * TILE + lane, STEP))
            if of_screen(words, "short_sums") and (word + 1) % SPAN == 0:
                _store_term(terms, base, count, SEED + word // SPAN, seed, work)
                seed = full(np.int32(0), TILE, 1)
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
        _store_term(terms, base, count, BIAS, bias, work)
        for term in (UNIT, ERROR, LENGTH):
            doubled = where(tame, load(work.terms, (0, term), TILE) * -2, 0)
            _store_term(terms, base, count, term, doubled, work)
        last = terms.shape[1] // STEP - 1
        _store_term(
            terms, base, count, last, reinterpret(bias, np.int32) if size == 4 else seed, work
        )
    return largest, coarsest


def panel_of(
    centers: Array,
    scaling: Scaling,
    bits: int,
    chosen: Array = ALL,
    over_tiles: Callable[[Callable[[int, int], Any], int], list[Any]] | None = None,
) -> Panel:
    """Pack the centres `chosen` for the screen of so many bits. `over_tiles` shares the work."""
    count, width, per_word = len(chosen) or len(centers), centers.shape[1], 32 // bits
    steps, tiles = -(-count // STEP), -(-count // TILE)
    words = np.empty((steps, -(-width // per_word) * per_word * STEP), SCREENS[bits].dtype)
    seeds = 1 + SCREENS[bits].short_sums * (-(-width // per_word) // SPAN)
    panel = Panel(words, np.empty((steps, (SEED + seeds) * STEP), np.float32), 0.0, 0.0, scaling)

    pack = partial(_pack_tiles, centers, chosen, panel)
    largest, coarsest = np.max(over_tiles(pack, tiles), axis=0) if over_tiles else pack(0, tiles)
    return Panel(words, panel.terms, float(largest), float(coarsest), scaling)


def _pack_tiles(centers: Array, chosen: Array, panel: Panel, first: int, last: int) -> Any:
    kernel, stop = pack_centers[centers.dtype, panel.words.dtype], len(panel.words) * STEP
    scratch = WORKSPACE.scratch(centers.shape[1])
    return kernel(centers, chosen, first * TILE, min(last * TILE, stop), panel, scratch)
