"""Row-by-row maps. Products are rounded before they are added, so every CPU gives the same bits."""

from typing import Any

import numpy as np

from ...protocol import Array
from ..cpu import LANES, TILE, X86
from ..gate import admit
from ..jit import Kernel, helper
from ..simd import (
    convert,
    full,
    item,
    item_bytes,
    load,
    load_first,
    minimum,
    prefetch,
    spread_column,
    sqrt,
    store,
    store_first,
    where,
)
from .exact import from_lane, measure, pair_up
from .workspace import WORKSPACE, aligned

DOUBLES = LANES // 2
VECTORS = 3  # the most that a row of the result takes at a time; ROWS rows' worth stay in registers
ROWS = 3 if X86 and LANES < 16 else 6
WIDENED = 32  # columns at a time
STRIP = 16 * ROWS  # rows that share one pass over the matrix


class Projection:
    def __init__(self, matrix: Array) -> None:
        inputs, outputs = self._shape = matrix.shape
        count = -(-outputs // (VECTORS * DOUBLES))
        # A tuple's length is part of its type, so each length gets a loop with no branch in it.
        self._vectors = (0,) * -(-outputs // (count * DOUBLES))
        columns = len(self._vectors) * DOUBLES
        panels = aligned(8 * count * inputs * columns).view(np.float64)
        padded = np.pad(matrix, [(0, 0), (0, count * columns - outputs)])
        self._panels = panels.reshape(count, inputs * columns)
        panels[:] = padded.reshape(inputs, count, columns).transpose(1, 0, 2).ravel()

    def apply(self, block: Array, out: Array) -> None:
        vectors, (inputs, outputs) = self._vectors, self._shape
        admit(block, inputs, (out, np.float64, len(block) * outputs))
        _project[block.dtype, vectors](block, self._panels, vectors, out, WORKSPACE.record)


@helper
def _widen(rows: Array, row: int, first: int, count: int, widened: Array) -> None:
    """`count` columns of ROWS rows as float64, which costs less eight at a time than one by one."""
    for i in range(ROWS):
        source = min(row + i, len(rows) - 1)
        for j in range(0, count, 8):
            if j + 8 <= count:
                some = load(rows, (source, first + j), 8)
            else:
                some = load_first(rows, (source, first + j), count - j, 8)
            store(widened, (0, 0, i * WIDENED + j), convert(some, np.float64))


@helper
def _multiply(rows: Array, row: int, panels: Array, panel: int, vectors: int, work: Any) -> None:
    """Leave the products of ROWS rows with one panel in `work.distances`."""
    width, lanes, scratch = rows.shape[1], load(work.slot_numbers, 0, 8), work.distances
    starts = convert(minimum(lanes + row, len(rows) - 1), np.int64) * width
    ahead = (row + 2 * ROWS) * width + 64 // item_bytes(rows)
    widens = item_bytes(rows) < 8
    a = b = c = full(0.0, DOUBLES, ROWS)
    first = 0
    while first < width:
        count = min(WIDENED, width - first) if widens else width
        if widens:
            _widen(rows, row, first, count, scratch)
        for j in range(first, first + count):
            prefetch(rows, ahead + j * ROWS)
            if widens:
                x = spread_column(scratch, convert(lanes, np.int64) * WIDENED, j - first, a)
            else:
                x = convert(spread_column(rows, starts, j, a), np.float64)
            at = j * vectors * DOUBLES
            a = a + x * load(panels, (panel, at), DOUBLES)
            if vectors > 1:
                b = b + x * load(panels, (panel, at + DOUBLES), DOUBLES)
            if vectors > 2:
                c = c + x * load(panels, (panel, at + 2 * DOUBLES), DOUBLES)
        first += count
    store(scratch, (0, 0, 0), a)
    store(scratch, (0, 0, ROWS * DOUBLES), b)
    store(scratch, (0, 0, 2 * ROWS * DOUBLES), c)


@Kernel
def _project(
    rows: Array, panels: Array, vectors: tuple[int, ...], out: Array, record: Array
) -> None:
    work, step = record[0], len(vectors) * DOUBLES
    for strip in range(0, len(rows), STRIP):
        for panel in range(len(panels)):
            columns = min(step, out.shape[1] - panel * step)
            for row in range(strip, min(strip + STRIP, len(rows)), ROWS):
                _multiply(rows, row, panels, panel, len(vectors), work)
                for i in range(min(ROWS, len(rows) - row)):
                    for j in range(0, columns, DOUBLES):
                        part = load(work.distances, (0, 0, j * ROWS + i * DOUBLES), DOUBLES)
                        at = (row + i, panel * step + j)
                        store_first(out, at, min(columns - j, DOUBLES), part)


def normalize(block: Array, out: Array) -> None:
    admit(block, out.shape[1], (out, np.float64, block.size))
    _normalize[block.dtype](block, np.zeros((1, block.shape[1])), out, WORKSPACE.record)


@Kernel
def _normalize(rows: Array, zero: Array, out: Array, record: Array) -> None:
    work, width = record[0], rows.shape[1]
    for start in range(0, len(rows), 8):  # few enough to stay in cache
        count = min(8, len(rows) - start)
        pair_up(work, width, from_lane(work, start), full(np.int32(0), TILE, 1))
        squares = measure(rows, zero, None, (1 << count) - 1, work)
        store(work.values, 0, where((squares > 0) & (squares < np.inf), sqrt(squares), np.nan))
        for row in range(start, start + count):
            length = item(work.values, (0, row - start))
            for j in range(0, width - 7, 8):
                prefetch(rows, (row + 8) * width + j)
                store(out, (row, j), convert(load(rows, (row, j), 8), np.float64) / length)
            left = width & 7
            if left:
                last = convert(load_first(rows, (row, width - left), left, 8), np.float64)
                store_first(out, (row, width - left), left, last / length)


def fill_residuals(block: Array, origin: Array, projected: Array, image: Array) -> None:
    admit(block, origin.size, (origin, np.float64, origin.size), (image, np.float64, image.size))
    admit(projected, image.size, (projected, np.float64, len(block) * image.size))
    _fill_residuals[block.dtype](block, origin[None], projected, image[None], WORKSPACE.record)


@Kernel
def _fill_residuals(
    rows: Array, origin: Array, projected: Array, image: Array, record: Array
) -> None:
    work, first = record[0], full(np.int32(0), TILE, 1)
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        pair_up(work, rows.shape[1], from_lane(work, start), first)
        lost = measure(rows, origin, None, (1 << count) - 1, work)
        pair_up(work, projected.shape[1], from_lane(work, start), first)
        lost = lost - measure(projected, image, None, (1 << count) - 1, work)
        store(work.values, 0, sqrt(where(lost < 0, 0, lost)))
        for lane in range(count):
            store(
                projected, (start + lane, projected.shape[1] - 1), load(work.values, (0, lane), 1)
            )
