"""The float64 definition, in NumPy's order of additions, and the nearest centres found by it."""

from typing import Any

import numpy as np

from ...metrics import Metric
from ...protocol import Array
from ..cpu import TILE
from ..jit import helper
from ..simd import (
    convert,
    first_lane,
    full,
    item,
    load,
    load_block,
    load_first,
    prefetch,
    sqrt,
    store,
    sum_lines,
    transpose,
    where,
)

NO_CENTER = np.int32(2**31 - 1)  # loses every tie


@helper
def from_lane(work: Any, first: int) -> Any:
    """Consecutive numbers, one a lane."""
    return load(work.slot_numbers, 0, TILE) + first


@helper
def flat_offsets(numbers: Any, width: int) -> Any:
    """The masks change nothing, but let LLVM multiply in one instruction."""
    return (convert(numbers, np.int64) & 2**32 - 1) * (width & 2**32 - 1)


@helper
def pair_up(work: Any, width: int, rows: Any, centers: Any) -> None:
    """Name each lane's row and centre, for `residual_products` and `measure`."""
    store(work.pairs, 0, flat_offsets(rows, width))
    store(work.pairs, 1, flat_offsets(centers, width))


@helper
def _multiply(
    rows: Array, centers: Array, indices: Array | None, start: int, count: int, lane: int, work: Any
) -> None:
    """One pair's products over `count` columns, as eight running sums and the leftovers."""
    row, center = item(work.pairs, (0, lane)) + start, item(work.pairs, (1, lane)) + start
    sums = full(0.0, 8, 1)
    for j in range(0, count - 7, 8):
        prefetch(centers, center + count + j)
        x, c = load(rows, (0, row + j), 8), load(centers, (0, center + j), 8)
        steps = convert(x, np.float64) - convert(c, np.float64)
        sums = sums + steps * (steps if indices is None else load(indices, (0, center + j), 8))
    store(work.sums, lane, sums)
    left = count & 7
    if left:
        row, center = row + count - left, center + count - left
        x, c = load_first(rows, (0, row), left, 8), load_first(centers, (0, center), left, 8)
        steps = convert(x, np.float64) - convert(c, np.float64)
        factors = steps if indices is None else load_first(indices, (0, center), left, 8)
        store(work.leftovers, lane, steps * factors)


@helper
def residual_products(
    rows: Array, centers: Array, indices: Array | None, lanes: int, work: Any
) -> Any:
    """`(t * t).sum()`, or with indices `(t * u).sum()`, for each pair's residual `t`, in `lanes`.

    Products run along a pair's columns; the additions that must follow each other run across pairs.
    """
    start, count, depth, square = 0, rows.shape[1], 0, full(0.0, 8, 8)
    while True:
        while count > 128:  # descend into the left half; the right one waits on the stack
            half = count // 16 * 8
            work.pending[depth] = count - half
            count, depth = half, depth + 1
        waiting = lanes
        while waiting:
            _multiply(rows, centers, indices, start, count, first_lane(waiting), work)
            waiting &= waiting - 1
        for eight in range(0, TILE, 8):
            if lanes >> eight & 255:
                some = full(0.0, 8, 1)
                if count >= 8:
                    some = sum_lines(transpose(load_block(work.sums, eight, square)))
                if count & 7:  # the sums are spent, so their place is free
                    store(work.sums, eight, transpose(load_block(work.leftovers, eight, square)))
                    for j in range(count & 7):
                        some = some + load(work.sums, eight + j, 8)
                store(work.partial, (depth, eight), some)
        totals = load(work.partial, depth, TILE)
        while depth and item(work.pending, depth - 1) == 0:
            depth -= 1
            totals = totals + load(work.partial, depth, TILE)
        if depth == 0:
            return totals
        start, count = start + count, item(work.pending, depth - 1)
        work.pending[depth - 1] = 0
        store(work.partial, depth - 1, totals)


@helper
def measure(rows: Array, centers: Array, indices: Array | None, lanes: int, work: Any) -> Any:
    """The squared distance, or with indices the expectile loss, of each pair in `lanes`."""
    s = residual_products(rows, centers, None, lanes, work)
    if indices is None:
        return s
    tilted = s + sqrt(s) * residual_products(rows, centers, indices, lanes, work)
    return where(s == np.inf, s, tilted / 2)


@helper
def forget_neighbours(work: Any, tile: int, k: int) -> None:
    for rank in range(k):
        store(work.distances, (tile, rank), full(np.inf, TILE, 1))
        store(work.neighbours, (tile, rank), full(NO_CENTER, TILE, 1))


@helper
def offer(work: Any, tile: int, k: int, lanes: int, centers: Any, distances: Any) -> None:
    """In each of `lanes`, keep the centre if it is among the `k` nearest, ties by lowest index."""
    for rank in range(k):
        held = load(work.distances, (tile, rank), TILE)
        holders = load(work.neighbours, (tile, rank), TILE)
        wins = lanes & ((distances < held) | (distances == held) & (centers < holders))
        if wins:
            store(work.distances, (tile, rank), where(wins, distances, held))
            store(work.neighbours, (tile, rank), where(wins, centers, holders))
            distances, centers = where(wins, held, distances), where(wins, holders, centers)


@helper
def scan_lane(rows: Array, metric: Metric, k: int, work: Any, tile: int, lane: int) -> int:
    """Offer the lane every centre. Returns how many were measured."""
    (centers, indices), row = metric, item(work.members, (tile, lane))
    for first in range(0, len(centers), TILE):
        lanes = (1 << min(TILE, len(centers) - first)) - 1
        pair_up(work, rows.shape[1], full(row, TILE, 1), from_lane(work, first))
        distances = measure(rows, centers, indices, lanes, work)
        store(work.values, 0, distances)
        lanes &= distances <= item(work.distances, (tile, k - 1, lane))
        while lanes:
            center = full(np.int32(first + first_lane(lanes)), TILE, 1)
            distance = full(item(work.values, (0, first_lane(lanes))), TILE, 1)
            offer(work, tile, k, 1 << lane, center, distance)
            lanes &= lanes - 1 & (distances <= item(work.distances, (tile, k - 1, lane)))
        if first == 0 and not item(work.values, 0) < np.inf:
            for column in range(rows.shape[1]):
                if not np.isfinite(item(rows, (row, column))):
                    return min(TILE, len(centers))
    return len(centers)
