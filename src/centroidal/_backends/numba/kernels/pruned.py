"""A search that screens only the groups of centres near each tile (docs/exactness.md)."""

from typing import NamedTuple

import numpy as np

from ...metrics import Metric
from ...protocol import LABELS, Array, Query
from ..cpu import STEP, TILE
from ..gate import RawResults
from ..jit import Kernel, helper
from ..simd import (
    convert,
    full,
    item,
    item_bytes,
    load,
    magnitude,
    maximum,
    minimum,
    prefetch,
    sqrt,
    store,
    store_first,
)
from .exact import from_lane, measure, pair_up
from .pack import Panel, pack_tile
from .results import close_tile
from .screen import (
    ROUND_UP,
    TAG,
    Keys,
    Prefetch,
    fetch_ahead,
    forget_keys,
    lower_bound,
    screen,
    upper_bound,
)
from .verify import (
    BY_SLOT,
    Budget,
    Slots,
    certify,
    exact_limit,
    mark_tame,
    open_tile,
    recheck,
    scan_wild,
    sifted_depth,
)
from .workspace import SLOTS, Scratch

SHELLS = 16  # rows are also ordered by the power of two of their squared distance to the pivot


class PivotIndex(NamedTuple):
    """Centres in groups around pivots. Tables are (home pivot, other group)."""

    pivots: Panel
    panel: Panel  # the centres, group after group
    members: Array  # int32: the centre at each place of that panel; -1 pads
    steps: Array  # int32, (G + 1,): where each group starts in that panel
    visits: Array  # int32: the groups by distance from the home pivot
    spans: Array  # float32: at least twice the distance between the two pivots
    reaches: Array  # float32: at most |c - home|^2 - |c - own pivot|^2 over the group's centres


class Route(NamedTuple):
    """A block's rows, sorted into cells: one for each shell around each pivot."""

    order: Array  # int32: row numbers
    ends: Array  # int32: where each cell ends in that order


@Kernel
def route_rows(rows: Array, pivots: Panel, cells: Array, route: Route, scratch: Scratch) -> None:
    """Sort rows by a nearby pivot. The route's `ends` go in as zeros."""
    (order, counts), lines = route, scratch.lines
    work, width = scratch.record[0], rows.shape[1]
    fetch, pace = fetch_ahead(rows, pivots, len(pivots.words))
    innermost = 127 - SHELLS + 2 + int(np.log2(pivots.largest + 2.0**-100))
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        open_tile(rows, None, start, count, work, 0, 0)
        pack_tile(rows, pivots, lines, work, 0, fetch, False)
        forget_keys(work, 1)
        upcoming = Prefetch(rows, (start + TILE) * width + fetch, pace)
        screen(pivots, 0, len(pivots.words), lines, work, 0, Keys(work.keys, 0, 1), upcoming)
        for lane in range(count):
            key = item(work.least, (0, lane))
            shell = min(max((key >> 23) - innermost, 0), SHELLS - 1)
            cell = cells[start + lane] = min((key & TAG) * SHELLS + shell, len(counts) - 1)
            counts[cell] += 1
    total = 0
    for cell in range(len(counts)):
        counts[cell], total = total, total + counts[cell]
    for row in range(len(rows)):
        order[counts[cells[row]]] = row
        counts[cells[row]] += 1


@Kernel
def measure_groups(
    centers: Array,
    pivots: Array,
    index: PivotIndex,
    first: int,
    last: int,
    own: Array,
    scratch: Scratch,
) -> None:
    """Fill rows `first:last` of the index's spans and reaches, here as (other group, home pivot).

    `own` is room for each centre's squared distance to its own pivot.
    """
    panel, members, steps, lines = index.panel, index.members, index.steps, scratch.lines
    work, scale, nothing = scratch.record[0], panel.scaling.scale, Prefetch(pivots, 0, 0)
    for group in range(first, last):
        pivot = full(np.int32(group), TILE, 1)
        for place in range(steps[group] * STEP, steps[group + 1] * STEP, STEP):
            store(work.members, 0, maximum(load(members, place, STEP), 0))
            pair_up(work, centers.shape[1], load(work.members, 0, TILE), pivot)
            scaled = measure(centers, pivots, None, (1 << STEP) - 1, work) * scale * scale
            store_first(own, place, STEP, convert(scaled * ROUND_UP + 2.0**-120, np.float32))
        for home in range(0, len(pivots), TILE):
            count = min(TILE, len(pivots) - home)
            pair_up(work, centers.shape[1], from_lane(work, home), pivot)
            apart = sqrt(measure(pivots, pivots, None, (1 << count) - 1, work)) * scale
            span = convert(apart * (2 * ROUND_UP) + 2.0**-60, np.float32)
            store_first(index.spans, (group, home), count, span)
    for start in range(0, len(pivots), TILE):
        open_tile(pivots, None, start, min(TILE, len(pivots) - start), work, 0, 0)
        pack_tile(pivots, panel, lines, work, 0, 0, True)
        for group in range(first, last):
            reach = full(np.float32(np.inf), TILE, 1)
            for step in range(steps[group], steps[group + 1]):
                screen(panel, step, step + 1, lines, work, 0, Keys(work.keys, 0, 0), nothing)
                for slot in range(STEP):
                    lower = lower_bound(load(work.keys, slot, TILE))
                    reach = minimum(reach, lower - item(own, step * STEP + slot))
            store(index.reaches, (group, start), reach - magnitude(reach) * (ROUND_UP - 1))


@helper
def _fetch_rows(rows: Array, order: Array, start: int, stop: int) -> int:
    """Ask for the next few scattered rows. Returns where to go on from."""
    width, line_items = rows.shape[1], 64 // item_bytes(rows)
    stop = min(stop, start + 1 + 16 * line_items // (width + line_items))
    for position in range(start, stop):
        first = item(order, position) * width
        for offset in range(first, first + width + line_items - 1, line_items):
            prefetch(rows, offset)
    return stop


@Kernel
def search_groups(
    rows: Array,
    route: Route,
    metric: Metric,
    index: PivotIndex,
    query: Query,
    results: RawResults,
    budget: Budget,
    scratch: Scratch,
) -> tuple[int, int]:
    """Search for routed rows, unless that costs more than the budget.

    Returns how many rows are done (all or none), and the first invalid row or the row count.
    """
    (order, ends), panel, pivots, lines = route, index.panel, index.pivots, scratch.lines
    work, k, width, scale = scratch.record[0], query.k, rows.shape[1], panel.scaling.scale
    depth, nothing = sifted_depth(k, panel), Prefetch(rows, 0, 0)
    # Beyond the threshold a bare label is -1 whichever centre wins.
    horizon = query.lambda_open * scale * scale * ROUND_UP + 2.0**-120
    if query.kind != LABELS:
        horizon = np.inf
    start, home, spent, invalid = 0, 0, 0.0, len(rows)
    while start < len(rows):
        if spent > budget.per_row * start + budget.in_all:
            return 0, len(rows)
        while ends[home * SHELLS + SHELLS - 1] <= start:
            home += 1
        count = min(TILE, ends[home * SHELLS + SHELLS - 1] - start)
        open_tile(rows, order, start, count, work, 0, k)
        pack_tile(rows, panel, lines, work, 0, 0, False)
        mark_tame(work, 0, count)
        start += count
        next_tile_end = min(start + TILE, len(rows))
        fetched = _fetch_rows(rows, order, start, next_tile_end)
        screen(pivots, 0, len(pivots.words), lines, work, 0, Keys(work.pivot_keys, 0, 0), nothing)
        to_home = upper_bound(load(work.pivot_keys, home, TILE), pivots, width, work, 0) * ROUND_UP

        fetched = _fetch_rows(rows, order, fetched, next_tile_end)
        tame, radius = work.tame[0], full(np.float32(np.inf), TILE, 1)
        visit, step, stop, whole = 0, 0, 0, True
        while visit < len(index.visits) or step < stop:  # once for each load of slots
            slot = 0
            forget_keys(work, depth)
            while slot < SLOTS and (visit < len(index.visits) or step < stop):
                if step == stop:
                    group = item(index.visits, (home, visit))
                    visit += 1
                    beyond = lower_bound(load(work.pivot_keys, group, TILE)) * (2 - ROUND_UP)
                    beyond = beyond - to_home + item(index.reaches, (home, group))
                    if not tame & ~(beyond > radius * item(index.spans, (home, group))):
                        continue
                    step, stop = index.steps[group], index.steps[group + 1]
                run = min(stop - step, (SLOTS - slot) // STEP)
                screen(
                    panel, step, step + run, lines, work, 0, Keys(work.keys, slot, depth), nothing
                )
                for _ in range(run):
                    store(work.slot_centers, slot, load(index.members, step * STEP, STEP))
                    step, slot = step + 1, slot + STEP
                spent += run * budget.per_step
                fetched = _fetch_rows(rows, order, fetched, next_tile_end)
                limit = upper_bound(load(work.least, k - 1, TILE), panel, width, work, 0)
                if not whole:
                    limit = minimum(limit, exact_limit(work, 0, k, scale) + 2.0**-120)
                radius = sqrt(minimum(limit, horizon))
            unsure = tame
            if query.kind == LABELS and whole and slot < SLOTS:
                unsure &= ~certify(panel, width, query, BY_SLOT, work, 0)
            spent += recheck(rows, metric, panel, k, Slots(BY_SLOT, slot), work, 0, unsure)
            whole = False
        spent += scan_wild(rows, metric, k, count, work, 0)
        invalid = close_tile(query, results, count, work, 0, invalid)
    return len(rows), invalid
