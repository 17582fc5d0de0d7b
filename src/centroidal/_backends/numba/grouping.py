"""Builds the pruner's index. Any grouping gives exact answers; a good one gives fast ones."""

import numpy as np

from ..contract import Array, ForRanges, Memory
from .packing import Frame, Panel
from .panels import panel_of
from .pruned import SHELLS, Groups, measure_groups, route
from .target import STEP, TILE
from .workspace import SLOTS, WORKSPACE

PAIR_SECONDS = 1e-11  # to screen one value of one row against one centre


def group_count(centers: int) -> int:
    """Balances screening the pivots twice against screening the groups that are left."""
    return min(max(round(0.55 * centers**0.6 / STEP), 1) * STEP, centers, SLOTS)


def sort_by_pivot(rows: Array, frame: Frame, pivots: Panel, count: int) -> tuple[Array, Array]:
    """The rows in order of a nearby pivot, and where each pivot's each shell ends.

    The order is scratch memory, which this thread's next call overwrites.
    """
    cells, order = WORKSPACE.row_numbers(len(rows))
    ends = np.zeros(count * SHELLS, np.int32)
    variant = (rows.dtype, pivots.words.dtype)
    route(variant, rows, frame, pivots, cells, ends, order, *WORKSPACE.arrays(rows.shape[1]))
    return order, ends


def routed(rows: Array, frame: Frame, groups: Groups, memory: Memory | None) -> tuple[Array, Array]:
    """`sort_by_pivot`, redone on uses 1, 2, 4 and 8, then every 8th: a fit's pivots settle."""
    if memory is None:
        return sort_by_pivot(rows, frame, groups.pivots, len(groups.visits))
    shape, uses = (len(rows), len(groups.visits)), memory.get("uses", 0) + 1
    if memory.get("shape") != shape or uses in (2, 4) or uses % 8 == 0:
        order, ends = sort_by_pivot(rows, frame, groups.pivots, shape[1])
        memory["route"] = order.copy(), ends
    memory.update(shape=shape, uses=uses)
    route: tuple[Array, Array] = memory["route"]
    return route


def _split(centers: Array, pivots: Array, frame: Frame, bits: int) -> tuple[Array, Array]:
    order, ends = sort_by_pivot(centers, frame, panel_of(pivots, frame, bits), len(pivots))
    return order, np.diff(ends[SHELLS - 1 :: SHELLS], prepend=0)


def group(centers: Array, frame: Frame, bits: int, run: ForRanges) -> tuple[Panel, Groups] | None:
    """The centres' grouped panel and its index, or None if the screen cannot hold some centre."""
    count, width = group_count(len(centers)), centers.shape[1]
    sample = centers[np.linspace(0, len(centers) - 1, min(len(centers), 16 * count), dtype=int)]
    pivots = sample[np.linspace(0, len(sample) - 1, count, dtype=int)]
    if panel_of(sample, frame, bits).largest > 2.0**100:
        return None
    for _ in range(2):
        order, sizes = _split(sample, pivots, frame, bits)
        sizes = sizes[sizes > 0]
        shares = sample[order] / np.repeat(sizes, sizes)[:, None]
        pivots = np.add.reduceat(shares, np.cumsum(sizes) - sizes).astype(centers.dtype)
    order, sizes = _split(centers, pivots, frame, bits)
    pivots, sizes = pivots[sizes > 0], sizes[sizes > 0]
    count = len(pivots)

    steps = np.append(0, np.cumsum(-(-sizes // STEP))).astype(np.int32)
    members = np.full(steps[-1] * STEP, -1, np.int32)
    padding = np.repeat(steps[:-1] * STEP - (np.cumsum(sizes) - sizes), sizes)
    members[np.arange(len(centers)) + padding] = order
    panel = panel_of(centers, frame, bits, run, members)
    if panel.largest > 2.0**100:
        return None

    own, spans = np.empty(len(members), np.float32), np.empty((count, count), np.float32)
    reaches = np.empty((count, count + TILE), np.float32)

    def measure(first: int, last: int) -> None:
        measure_groups(
            (centers.dtype, bits),
            *(centers, pivots, frame, panel, members, steps, first, last, own, spans, reaches),
            *WORKSPACE.arrays(width),
        )

    run(measure, count, centers.size * PAIR_SECONDS)
    visits = spans.argsort(axis=1).astype(np.int32)
    reaches = np.ascontiguousarray(reaches[:, :count].T)
    return panel, Groups(panel_of(pivots, frame, bits), members, steps, visits, spans, reaches)
