"""Per-cluster sums, added in row order."""

import numpy as np

from ..contract import (
    COUNT,
    LENGTHS,
    MASS,
    MASS_LOST,
    SQUARES,
    TILTS,
    TOTAL,
    WEIGHT,
    WEIGHT_LOST,
    Array,
)
from .exact import from_lane, pair_up, residual_products
from .jit import Kernel, helper
from .simd import (
    convert,
    first_lane,
    full,
    item,
    load,
    load_first,
    magnitude,
    max_lanes,
    maximum,
    prefetch,
    sqrt,
    store,
    store_first,
    where,
)
from .target import TILE
from .workspace import WORKSPACE


@helper
def _add_row(
    sums: Array, cluster: int, factor: float, rows: Array, row: int, centers: Array | None
) -> None:
    """Add `factor` times the row, or its residual from the cluster's centre."""
    width = rows.shape[1]
    for j in range(0, width - 7, 8):
        x = convert(load(rows, (row, j), 8), np.float64)
        if centers is not None:
            prefetch(rows, (row + TILE) * width + j)
            x = x - load(centers, (cluster, j), 8)
        store(sums, (cluster, j), load(sums, (cluster, j), 8) + x * factor)
    left = width & 7
    if left:
        at = (cluster, width - left)
        x = convert(load_first(rows, (row, width - left), left, 8), np.float64)
        if centers is not None:
            prefetch(rows, (row + TILE) * width + width - left)
            x = x - load_first(centers, at, left, 8)
        store_first(sums, at, left, load_first(sums, at, left, 8) + x * factor)


@helper
def _add(sums: Array, cluster: int, column: int, value: float) -> None:
    at = (cluster, sums.shape[1] + column)
    store(sums, at, load(sums, at, 1) + value)


def tally(block: Array, old: Array, new: Array, weights: Array, sums: Array) -> int:
    return int(_tally(block.dtype, block, old, new, weights, sums))


@Kernel
def _tally(rows: Array, old: Array, new: Array, weights: Array, sums: Array) -> int:
    moved, width = 0, rows.shape[1]
    for row in range(len(rows)):
        source, target = item(old, row), item(new, row)
        if source == target:
            continue
        weight = item(weights, row) if len(weights) else 1.0
        if weight == 0:
            continue
        moved += 1
        sizes = full(0.0, 8, 1)
        for j in range(0, width - 7, 8):
            sizes = maximum(sizes, magnitude(convert(load(rows, (row, j), 8), np.float64)))
        left = width & 7
        if left:
            last = load_first(rows, (row, width - left), left, 8)
            sizes = maximum(sizes, magnitude(convert(last, np.float64)))
        size = max_lanes(sizes)
        for cluster, sign in ((source, -1.0), (target, 1.0)):
            if cluster >= 0:
                _add_row(sums, cluster, sign * weight, rows, row, None)
                _add(sums, cluster, COUNT, sign)
                _add(sums, cluster, WEIGHT, sign * weight)
                _add(sums, cluster, MASS, sign * weight * size)
        if source >= 0:
            _add(sums, source, WEIGHT_LOST, weight)
            _add(sums, source, MASS_LOST, weight * size)
    return moved


def residual_sums(
    block: Array,
    assignments: Array,
    weights: Array,
    centers: Array,
    indices: Array | None,
    sums: Array,
) -> int:
    args = (block, assignments, weights, centers, indices, sums, WORKSPACE.record)
    return int(_residual_sums((block.dtype, indices is None), *args))


@Kernel
def _residual_sums(
    rows: Array,
    assignments: Array,
    weights: Array,
    centers: Array,
    indices: Array | None,
    sums: Array,
    workspace: Array,
) -> int:
    work = workspace[0]
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        clusters = load_first(assignments, start, count, TILE)
        assigned = ~(clusters == -1) & (1 << count) - 1
        lanes = assigned & (clusters >= 0) & (clusters < len(centers))
        pair_up(work, rows.shape[1], from_lane(work, start), clusters)
        squares = residual_products(rows, centers, None, lanes, work)
        faulty = assigned & ~(lanes & (squares < np.inf))
        if faulty:
            return start + first_lane(faulty)
        weight = load_first(weights, start, count, TILE) if len(weights) else full(1.0, TILE, 1)
        lengths = factors = sqrt(squares)
        if indices is not None:
            tilts = residual_products(rows, centers, indices, lanes, work)
            factors = where(lengths > 0, tilts / (lengths * 2) + 1, 0)
            store(work.values, 4 + TILTS, weight * lengths * tilts)
        store(work.values, 4 + TOTAL, weight)
        store(work.values, 4 + LENGTHS, weight * lengths)
        store(work.values, 4 + SQUARES, weight * squares)
        store(work.values, 4, weight * factors)
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            cluster = item(assignments, start + lane)
            _add_row(sums, cluster, item(work.values, (4, lane)), rows, start + lane, centers)
            for column in range(TOTAL, TILTS if indices is None else 0):
                _add(sums, cluster, column, item(work.values, (4 + column, lane)))
    return -1
