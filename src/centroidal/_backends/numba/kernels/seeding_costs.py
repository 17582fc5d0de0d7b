"""The pass that k-means++ seeding rests on; see `Search.reduce_costs` in the protocol."""

from typing import Any

import numpy as np

from ...protocol import Array
from ..cpu import STEP, TILE
from ..gate import admit, optional
from ..jit import Kernel, helper
from ..simd import first_lane, item, load, load_first, store
from .exact import measure, pair_up
from .pack import Panel, first_line, pack_rows
from .screen import Keys, Prefetch, fetch_ahead, key_limit, screen
from .verify import mark_tame, open_tile
from .workspace import SLOTS, Scratch

CACHED_VALUES = 4096  # of rows, after which queued pairs are measured while still in cache


@helper
def _visit(
    rows: Array, centers: Array, count: int, costs: Array, weights: Array, gains: Array, work: Any
) -> None:
    """Measure the queued pairs. Queuing fills the lanes, which one tile's few pairs would not."""
    for first in range(0, count, TILE):
        lanes = min(TILE, count - first)
        members, rivals = load(work.queue, (0, first), TILE), load(work.queue, (1, first), TILE)
        pair_up(work, rows.shape[1], members, rivals)
        store(work.values, 0, measure(rows, centers, None, (1 << lanes) - 1, work))
        for lane in range(lanes):
            row, distance = item(work.queue, (0, first + lane)), item(work.values, (0, lane))
            cost = item(costs, row)
            if distance < cost:
                if len(gains):
                    weight = item(weights, row) if len(weights) else 1.0
                    gains[item(work.queue, (1, first + lane))] += (cost - distance) * weight
                else:
                    costs[row] = distance


def reduce_costs(
    block: Array,
    centers: Array,
    panel: Panel,
    costs: Array,
    weights: Array,
    gains: Array,
    scratch: Scratch,
) -> None:
    rows, (count, width) = len(block), centers.shape
    admit(block, width, (costs, np.float64, rows), optional(weights, rows), optional(gains, count))
    kernel = _reduce_costs[block.dtype, centers.dtype, panel.words.dtype]
    kernel(block, centers, panel, costs, weights, gains, scratch)


@Kernel
def _reduce_costs(
    rows: Array,
    centers: Array,
    panel: Panel,
    costs: Array,
    weights: Array,
    gains: Array,
    scratch: Scratch,
) -> None:
    work, steps, run = scratch.record[0], len(panel.words), SLOTS // STEP
    keys = Keys(work.keys, 0, 0)
    fetch, pace = fetch_ahead(rows, panel, min(run, steps))
    queued = oldest = 0
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        open_tile(rows, None, start, count, work, 0, 0)
        lines = scratch.lines[first_line(panel, scratch, start) :]
        pack_rows(rows, panel, scratch, start, work, 0, fetch)
        mark_tame(work, 0, count)
        tame = work.tame[0]
        wild = ~tame & (1 << count) - 1
        limit = key_limit(load_first(costs, start, count, TILE), panel)
        due = (start + TILE - oldest) * rows.shape[1] > CACHED_VALUES or start + TILE >= len(rows)
        for first in range(0, steps, run):
            ahead = (start + TILE) * rows.shape[1] + fetch
            upcoming = Prefetch(rows, ahead, 0 if first or scratch.filled else pace)
            screen(panel, first, min(first + run, steps), lines, work, 0, keys, upcoming)
            for center in range(first * STEP, min(first * STEP + SLOTS, len(centers))):
                near = wild | tame & (load(work.keys, center - first * STEP, TILE) <= limit)
                while near:
                    work.queue[0, queued], work.queue[1, queued] = start + first_lane(near), center
                    near, queued = near & near - 1, queued + 1
                if queued > SLOTS - TILE or (due and center == len(centers) - 1):
                    _visit(rows, centers, queued, costs, weights, gains, work)
                    queued, oldest = 0, start + TILE
