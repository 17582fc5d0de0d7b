"""A search that screens only the groups of centres near each tile (docs/exactness.md)."""

from typing import NamedTuple

import numpy as np

from ..contract import LABELS, Answers, Array, Question
from .exact import from_lane, measure, pair_up
from .jit import Kernel, helper
from .packing import Frame, Panel, pack_tile
from .screen import ROUND_UP, TAG, fetch_ahead, forget_keys, lower_bound, screen, upper_bound
from .settle import (
    BY_SLOT,
    certify,
    close_tile,
    exact_limit,
    mark_tame,
    open_tile,
    recheck,
    scan_wild,
    sifted_depth,
)
from .simd import (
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
from .target import STEP, TILE
from .workspace import SLOTS

SHELLS = 16  # rows are also ordered by the power of two of their squared distance to the pivot


class Groups(NamedTuple):
    """Centres in groups around pivots. Tables are (home pivot, other group)."""

    pivots: Panel
    members: Array  # int32: the centre at each place of the grouped panel; -1 pads
    steps: Array  # int32, (G + 1,): where each group starts in that panel
    visits: Array  # int32: the groups by distance from the home pivot
    spans: Array  # float32: at least twice the distance between the two pivots
    reaches: Array  # float32: at most |c - home|^2 - |c - own pivot|^2 over the group's centres


@Kernel
def route(
    rows: Array,
    frame: Frame,
    pivots: Panel,
    cells: Array,
    counts: Array,
    order: Array,
    lines: Array,
    workspace: Array,
) -> None:
    """Sort rows by a nearby pivot. `counts` goes in as zeros and ends as each cell's end."""
    work, width = workspace[0], rows.shape[1]
    fetch, pace = fetch_ahead(rows, pivots, len(pivots.words))
    innermost = 127 - SHELLS + 2 + int(np.log2(pivots.largest + 2.0**-100))
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        open_tile(rows, None, start, count, work, 0, 0)
        pack_tile(rows, frame, pivots.words, lines, work, 0, fetch, False)
        forget_keys(work, 1)
        upcoming = (rows, (start + TILE) * width + fetch, pace)
        screen(pivots, 0, len(pivots.words), lines, work, 0, work.keys, 0, 1, upcoming)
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
    frame: Frame,
    panel: Panel,
    members: Array,
    steps: Array,
    first: int,
    last: int,
    own: Array,
    spans: Array,
    reaches: Array,
    lines: Array,
    workspace: Array,
) -> None:
    """Fill rows `first:last` of `spans` and of `reaches`, here as (other group, home pivot)."""
    work, scale = workspace[0], frame.scale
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
            store_first(spans, (group, home), count, span)
    for start in range(0, len(pivots), TILE):
        open_tile(pivots, None, start, min(TILE, len(pivots) - start), work, 0, 0)
        pack_tile(pivots, frame, panel.words, lines, work, 0, 0, True)
        for group in range(first, last):
            reach = full(np.float32(np.inf), TILE, 1)
            for step in range(steps[group], steps[group + 1]):
                screen(panel, step, step + 1, lines, work, 0, work.keys, 0, 0, (pivots, 0, 0))
                for slot in range(STEP):
                    lower = lower_bound(load(work.keys, slot, TILE))
                    reach = minimum(reach, lower - item(own, step * STEP + slot))
            store(reaches, (group, start), reach - magnitude(reach) * (ROUND_UP - 1))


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
    order: Array,
    ends: Array,
    centers: Array,
    frame: Frame,
    panel: Panel,
    groups: Groups,
    question: Question,
    answers: Answers,
    size: int,
    budget: tuple[float, float, float],
    lines: Array,
    workspace: Array,
) -> tuple[int, int]:
    """Answer rows that `route` sorted, unless that costs more than `budget`.

    The budget is in rechecks: so many a row, so many in all, and the price of a screen step.
    Returns how many rows were answered (all or none), and the first invalid row or the row count.
    """
    work = workspace[0]
    k = question.k
    width = rows.shape[1]
    scale = frame.scale
    depth, pivots = sifted_depth(k, panel), groups.pivots
    # Beyond the threshold a bare label is -1 whichever centre wins.
    horizon = question.lambda_open * scale * scale * ROUND_UP + 2.0**-120
    if question.kind != LABELS:
        horizon = np.inf
    start, home, spent, invalid = 0, 0, 0.0, len(rows)
    while start < len(rows):
        if spent > budget[0] * start + budget[1]:
            return 0, len(rows)
        while ends[home * SHELLS + SHELLS - 1] <= start:
            home += 1
        count = min(TILE, ends[home * SHELLS + SHELLS - 1] - start)
        open_tile(rows, order, start, count, work, 0, k)
        pack_tile(rows, frame, panel.words, lines, work, 0, 0, False)
        mark_tame(work, 0, count)
        start += count
        next_tile_end = min(start + TILE, len(rows))
        fetched = _fetch_rows(rows, order, start, next_tile_end)
        screen(pivots, 0, len(pivots.words), lines, work, 0, work.pivot_keys, 0, 0, (rows, 0, 0))
        to_home = upper_bound(load(work.pivot_keys, home, TILE), pivots, width, work, 0) * ROUND_UP

        fetched = _fetch_rows(rows, order, fetched, next_tile_end)
        tame, radius = work.tame[0], full(np.float32(np.inf), TILE, 1)
        visit, step, stop, whole = 0, 0, 0, True
        while visit < len(groups.visits) or step < stop:  # once for each load of slots
            slot = 0
            forget_keys(work, depth)
            while slot < SLOTS and (visit < len(groups.visits) or step < stop):
                if step == stop:
                    group = item(groups.visits, (home, visit))
                    visit += 1
                    beyond = lower_bound(load(work.pivot_keys, group, TILE)) * (2 - ROUND_UP)
                    beyond = beyond - to_home + item(groups.reaches, (home, group))
                    if not tame & ~(beyond > radius * item(groups.spans, (home, group))):
                        continue
                    step, stop = groups.steps[group], groups.steps[group + 1]
                run = min(stop - step, (SLOTS - slot) // STEP)
                screen(
                    panel, step, step + run, lines, work, 0, work.keys, slot, depth, (rows, 0, 0)
                )
                for _ in range(run):
                    store(work.slot_centers, slot, load(groups.members, step * STEP, STEP))
                    step, slot = step + 1, slot + STEP
                spent += run * budget[2]
                fetched = _fetch_rows(rows, order, fetched, next_tile_end)
                limit = upper_bound(load(work.least, k - 1, TILE), panel, width, work, 0)
                if not whole:
                    limit = minimum(limit, exact_limit(work, 0, k, scale) + 2.0**-120)
                radius = sqrt(minimum(limit, horizon))
            unsure = tame
            if question.kind == LABELS and whole and slot < SLOTS:
                unsure &= ~certify(panel, width, scale, question, BY_SLOT, work, 0)
            spent += recheck(rows, centers, None, scale, k, BY_SLOT, slot, depth, work, 0, unsure)
            whole = False
        spent += scan_wild(rows, centers, None, k, count, work, 0)
        invalid = close_tile(question, answers, size, count, work, 0, invalid)
    return len(rows), invalid
