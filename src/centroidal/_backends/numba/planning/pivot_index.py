"""Builds the pruner's index. Any grouping gives exact results; a good one gives fast ones."""

import numpy as np

from ...protocol import Array, BlockCache, ForRanges
from ..cpu import STEP, TILE
from ..kernels.pack import Panel, Scaling
from ..kernels.panels import panel_of
from ..kernels.pruned import SHELLS, PivotIndex, Route, measure_groups, route_rows
from ..kernels.workspace import WORKSPACE
from .cost_model import group_count, screen_seconds, tile_packing


def sort_by_pivot(rows: Array, pivots: Panel, count: int) -> Route:
    """The route's order is scratch memory, which this thread's next call overwrites."""
    cells, order = WORKSPACE.row_numbers(len(rows))
    route = Route(order, np.zeros(count * SHELLS, np.int32))
    scratch = WORKSPACE.scratch(rows.shape[1])
    route_rows[rows.dtype, pivots.words.dtype](rows, pivots, cells, route, scratch)
    return route


def route_of(rows: Array, index: PivotIndex, cache: BlockCache | None) -> Route:
    """`sort_by_pivot`, redone on uses 1, 2, 4 and 8, then every 8th: a fit's pivots settle."""
    count = len(index.visits)
    if cache is None:
        return sort_by_pivot(rows, index.pivots, count)
    cache.uses += 1
    route: Route | None = cache.route
    fits = route and (len(route.order), len(route.ends)) == (len(rows), count * SHELLS)
    if route is None or not fits or cache.uses in (2, 4) or cache.uses % 8 == 0:
        order, ends = sort_by_pivot(rows, index.pivots, count)
        route = cache.route = Route(order.copy(), ends)
    return route


def _split(centers: Array, pivots: Array, scaling: Scaling, bits: int) -> tuple[Array, Array]:
    order, ends = sort_by_pivot(centers, panel_of(pivots, scaling, bits), len(pivots))
    return order, np.diff(ends[SHELLS - 1 :: SHELLS], prepend=0)


def index_of(
    centers: Array, scaling: Scaling, bits: int, for_ranges: ForRanges
) -> PivotIndex | None:
    """The centres in groups, or None if the screen cannot hold some centre."""
    count, width = group_count(len(centers)), centers.shape[1]
    sample = centers[np.linspace(0, len(centers) - 1, min(len(centers), 16 * count), dtype=int)]
    pivots = sample[np.linspace(0, len(sample) - 1, count, dtype=int)]
    if panel_of(sample, scaling, bits).largest > 2.0**100:
        return None
    for _ in range(2):
        order, sizes = _split(sample, pivots, scaling, bits)
        sizes = sizes[sizes > 0]
        shares = sample[order] / np.repeat(sizes, sizes)[:, None]
        pivots = np.add.reduceat(shares, np.cumsum(sizes) - sizes).astype(centers.dtype)
    order, sizes = _split(centers, pivots, scaling, bits)
    pivots, sizes = pivots[sizes > 0], sizes[sizes > 0]
    count = len(pivots)

    steps = np.append(0, np.cumsum(-(-sizes // STEP))).astype(np.int32)
    members = np.full(steps[-1] * STEP, -1, np.int32)
    padding = np.repeat(steps[:-1] * STEP - (np.cumsum(sizes) - sizes), sizes)
    members[np.arange(len(centers)) + padding] = order
    panel = panel_of(centers, scaling, bits, members, tile_packing(for_ranges, width))
    if panel.largest > 2.0**100:
        return None

    index = PivotIndex(
        pivots=panel_of(pivots, scaling, bits),
        panel=panel,
        members=members,
        steps=steps,
        visits=np.empty((count, count), np.int32),
        spans=np.empty((count, count), np.float32),
        reaches=np.empty((count, count + TILE), np.float32),  # whole tiles are stored
    )
    own = np.empty(len(members), np.float32)

    def measure(first: int, last: int) -> None:
        scratch = WORKSPACE.scratch(width)
        measure_groups[centers.dtype, bits](centers, pivots, index, first, last, own, scratch)

    for_ranges(measure, count, len(centers) * screen_seconds(bits, width, 1))
    index.visits[:] = index.spans.argsort(axis=1)
    return index._replace(reaches=np.ascontiguousarray(index.reaches[:, :count].T))
