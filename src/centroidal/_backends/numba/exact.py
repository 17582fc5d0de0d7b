"""The float64 definition, in NumPy's order of additions, and the nearest centres found by it."""

import math
from typing import Any

import numpy as np

from ..contract import Array
from .jit import helper
from .simd import convert, full, item, load, store, sum_lanes, where
from .target import TILE

NO_CENTER = np.int32(2**31 - 1)  # loses every tie


@helper
def residual_product(
    rows: Array, row: int, centers: Array, center: int, indices: Array | None, work: Any
) -> float:
    """`(t * t).sum()`, or with indices `(t * u).sum()`, for the residual `t`."""
    start, count, depth = 0, rows.shape[1], 0
    while True:
        while count > 128:  # descend into the left half; the right one waits on the stack
            half = count // 16 * 8
            work.pending[depth] = count - half
            count, depth = half, depth + 1
        total, stop, leftover = 0.0, start + count, start + (count & -8)
        if count >= 8:
            sums = full(0.0, 8, 1)
            while start < leftover:
                x = convert(load(rows, (row, start), 8), np.float64)
                steps = x - convert(load(centers, (center, start), 8), np.float64)
                factors = steps if indices is None else load(indices, (center, start), 8)
                sums = sums + steps * factors
                start += 8
            total = sum_lanes(sums)
        while start < stop:
            step = np.float64(item(rows, (row, start))) - item(centers, (center, start))
            total += step * (step if indices is None else item(indices, (center, start)))
            start += 1
        while depth and item(work.pending, depth - 1) == 0:
            depth -= 1
            total += item(work.partial, depth)
        if depth == 0:
            return total
        count = item(work.pending, depth - 1)
        work.pending[depth - 1], work.partial[depth - 1] = 0, total


@helper
def measure(
    rows: Array, row: int, centers: Array, center: int, indices: Array | None, work: Any
) -> float:
    """The squared distance, or with indices the expectile loss."""
    s = residual_product(rows, row, centers, center, None, work)
    if indices is None:
        return s
    if s == np.inf:
        return s
    return (s + math.sqrt(s) * residual_product(rows, row, centers, center, indices, work)) / 2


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
def scan_lane(
    rows: Array, centers: Array, indices: Array | None, work: Any, tile: int, lane: int, k: int
) -> int:
    """Offer the lane every centre. Returns how many were measured."""
    row = item(work.members, (tile, lane))
    for center in range(len(centers)):
        distance = measure(rows, row, centers, center, indices, work)
        if not distance > item(work.distances, (tile, k - 1, lane)):
            offer(
                work, tile, k, 1 << lane, full(np.int32(center), TILE, 1), full(distance, TILE, 1)
            )
            if center == 0 and not distance < np.inf:
                for column in range(rows.shape[1]):
                    if not np.isfinite(item(rows, (row, column))):
                        return 1
    return len(centers)
