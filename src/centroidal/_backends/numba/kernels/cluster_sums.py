"""Per-cluster sums, added in row order."""

from typing import Any

import numpy as np

from ...metrics import Metric
from ...protocol import Array
from ...sums import (
    LENGTHS,
    MASS,
    MASS_LOST,
    ROWS,
    SQUARES,
    TILTS,
    WEIGHT,
    WEIGHT_LOST,
    ResidualSums,
    Tallies,
)
from ..cpu import TILE
from ..gate import admit, optional
from ..jit import Kernel, helper
from ..simd import (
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
from .exact import from_lane, pair_up, residual_products
from .workspace import SLOTS, WORKSPACE

FACTOR = TILTS + 1  # a line of `work.values`; those before it mirror `ResidualSums.scalars`


@helper
def _cached_rows(rows: Array) -> int:
    """How many rows stay in the first cache between measuring and adding."""
    return TILE if rows.shape[1] <= 64 else 8 if rows.shape[1] <= 192 else 4


@helper
def _add_columns(
    sums: Array, cluster: int, factor: Any, rows: Array, row: int, centers: Array | None, j: int
) -> None:
    x = convert(load(rows, (row, j), factor), np.float64)
    if centers is not None:
        x = x - load(centers, (cluster, j), factor)
    store(sums, (cluster, j), load(sums, (cluster, j), factor) + x * factor)


@helper
def _add_row(
    sums: Array, cluster: int, factor: float, rows: Array, row: int, centers: Array | None
) -> None:
    """Add `factor` times the row, or its residual from the cluster's centre.

    It uses no masked stores, which would stall the next row of the same cluster.
    """
    width = rows.shape[1]
    for j in range(0, width - 7, 8):
        if centers is not None:
            prefetch(rows, (row + _cached_rows(rows)) * width + j)
        _add_columns(sums, cluster, full(factor, 8, 1), rows, row, centers, j)
    if width & 4:
        _add_columns(sums, cluster, full(factor, 4, 1), rows, row, centers, width & -8)
    for j in range(width & -4, width):
        _add_columns(sums, cluster, full(factor, 1, 1), rows, row, centers, j)


@helper
def _add(scalars: Array, at: tuple[int, int], value: float) -> None:
    store(scalars, at, load(scalars, at, 1) + value)


def tally(block: Array, old: Array, new: Array, weights: Array, tallies: Tallies) -> int:
    rows, width = len(block), tallies.vector.shape[1]
    admit(block, width, (old, np.int32, rows), (new, np.int32, rows), optional(weights, rows))
    return int(_tally[block.dtype](block, old, new, weights, tallies, WORKSPACE.record))


@helper
def _size(rows: Array, row: int, next_row: int) -> float:
    """The row's largest magnitude. Meanwhile the next is fetched."""
    width, sizes = rows.shape[1], magnitude(load_first(rows, row, 1, 16))
    for j in range(0, width, 16):
        prefetch(rows, next_row * width + j)
        prefetch(rows, next_row * width + j + 8)
        sizes = maximum(sizes, magnitude(load_first(rows, (row, j), min(width - j, 16), 16)))
    return np.float64(max_lanes(sizes))


@Kernel
def _tally(
    rows: Array, old: Array, new: Array, weights: Array, tallies: Tallies, record: Array
) -> int:
    moved, movers = 0, record[0].queue[0]
    for first in range(0, len(rows), SLOTS):
        count = 0
        for start in range(first, min(first + SLOTS, len(rows)), TILE):
            lanes = min(TILE, len(rows) - start)
            changed = ~(load_first(old, start, lanes, TILE) == load_first(new, start, lanes, TILE))
            changed &= (1 << lanes) - 1
            if len(weights):
                changed &= load_first(weights, start, lanes, TILE) > 0
            while changed:
                movers[count] = start + first_lane(changed)
                changed, count = changed & changed - 1, count + 1
        moved += count
        for i in range(count):
            row = item(movers, i)
            source, weight = item(old, row), item(weights, row) if len(weights) else 1.0
            size = _size(rows, row, item(movers, min(i + 2, count - 1)))
            for cluster, sign in ((source, -1.0), (item(new, row), 1.0)):
                if cluster >= 0:
                    _add_row(tallies.vector, cluster, sign * weight, rows, row, None)
                    _add(tallies.scalars, (ROWS, cluster), sign)
                    _add(tallies.scalars, (WEIGHT, cluster), sign * weight)
                    _add(tallies.scalars, (MASS, cluster), sign * weight * size)
            if source >= 0:
                _add(tallies.scalars, (WEIGHT_LOST, source), weight)
                _add(tallies.scalars, (MASS_LOST, source), weight * size)
    return moved


def add_residuals(
    block: Array, assignments: Array, weights: Array, metric: Metric, sums: ResidualSums
) -> int:
    (centers, indices), rows = metric, len(block)
    admit(
        block,
        centers.shape[1],
        (centers, np.float64, sums.vector.size),
        (assignments, np.int32, rows),
        optional(weights, rows),
    )
    kernel = _add_residuals[block.dtype, metric.tilted]
    return int(kernel(block, assignments, weights, centers, indices, sums, WORKSPACE.record))


@Kernel
def _add_residuals(
    rows: Array,
    assignments: Array,
    weights: Array,
    centers: Array,
    indices: Array | None,
    sums: ResidualSums,
    record: Array,
) -> int:
    work, step = record[0], _cached_rows(rows)
    for start in range(0, len(rows), step):
        count = min(step, len(rows) - start)
        clusters = load_first(assignments, start, count, TILE)
        assigned = ~(clusters == -1) & (1 << count) - 1
        lanes = assigned & (clusters >= 0) & (clusters < len(centers))
        pair_up(work, rows.shape[1], from_lane(work, start), clusters)
        squares = residual_products(rows, centers, None, lanes, work)
        faulty = assigned & ~(lanes & (squares < np.inf))
        if faulty:
            return start + int(first_lane(faulty))
        weight = load_first(weights, start, count, TILE) if len(weights) else full(1.0, TILE, 1)
        lengths = factors = sqrt(squares)
        if indices is not None:
            tilts = residual_products(rows, centers, indices, lanes, work)
            factors = where(lengths > 0, tilts / (lengths * 2) + 1, 0)
            store(work.values, TILTS, weight * lengths * tilts)
        store(work.values, WEIGHT, weight)
        store(work.values, LENGTHS, weight * lengths)
        store(work.values, SQUARES, weight * squares)
        store(work.values, FACTOR, weight * factors)
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            cluster = item(assignments, start + lane)
            factor = item(work.values, (FACTOR, lane))
            _add_row(sums.vector, cluster, factor, rows, start + lane, centers)
            for line in range(TILTS if indices is None else TILTS + 1):
                _add(sums.scalars, (line, cluster), item(work.values, (line, lane)))
    return -1


def along_axes(block: Array, assignments: Array, points: Array, axes: Array, out: Array) -> None:
    rows, table = len(block), (points, np.float64, axes.size)
    per_row = (assignments, np.int32, rows), (out, np.float64, rows)
    admit(block, points.shape[1], table, (axes, np.float64, points.size), *per_row)
    _along_axes[block.dtype](block, assignments, points, axes, out, WORKSPACE.record)


@Kernel
def _along_axes(
    rows: Array, assignments: Array, points: Array, axes: Array, out: Array, record: Array
) -> None:
    work = record[0]
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        clusters = load_first(assignments, start, count, TILE)
        lanes = (clusters >= 0) & (clusters < len(points)) & (1 << count) - 1
        pair_up(work, rows.shape[1], from_lane(work, start), clusters)
        store_first(out, start, count, residual_products(rows, points, axes, lanes, work))
