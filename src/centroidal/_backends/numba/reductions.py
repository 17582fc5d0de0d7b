"""Per-cluster sums, added in row order."""

import math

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
from .exact import residual_product
from .jit import Kernel, helper
from .simd import convert, full, item, load, magnitude, max_lanes, maximum, prefetch, store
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
            prefetch(rows, row * width + j + 512)
            x = x - load(centers, (cluster, j), 8)
        store(sums, (cluster, j), load(sums, (cluster, j), 8) + x * factor)
    for j in range(width & -8, width):
        x = convert(load(rows, (row, j), 1), np.float64)
        if centers is not None:
            x = x - load(centers, (cluster, j), 1)
        store(sums, (cluster, j), load(sums, (cluster, j), 1) + x * factor)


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
        size = max_lanes(sizes)
        for j in range(width & -8, width):
            size = max(size, abs(np.float64(item(rows, (row, j)))))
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
    for row in range(len(rows)):
        cluster = item(assignments, row)
        if cluster == -1:
            continue
        if not 0 <= cluster < len(centers):
            return row
        squares = residual_product(rows, row, centers, cluster, None, work)
        if not squares < np.inf:
            return row
        weight = item(weights, row) if len(weights) else 1.0
        length = factor = math.sqrt(squares)
        if indices is not None:
            tilt = residual_product(rows, row, centers, cluster, indices, work)
            factor = 1 + tilt / (2 * length) if length > 0 else 0.0
            _add(sums, cluster, TILTS, weight * length * tilt)
        _add_row(sums, cluster, weight * factor, rows, row, centers)
        _add(sums, cluster, TOTAL, weight)
        _add(sums, cluster, LENGTHS, weight * length)
        _add(sums, cluster, SQUARES, weight * squares)
    return -1
