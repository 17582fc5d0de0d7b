"""The pass that k-means++ seeding rests on; see `Search.improve` in the contract."""

from typing import Any

import numpy as np

from ..contract import Array
from .exact import measure, pair_up
from .jit import Kernel, helper
from .packing import Frame, Memo, Panel, first_line, pack_rows
from .screen import ROUND_UP, TAG, fetch_ahead, screen
from .settle import mark_tame, open_tile
from .simd import (
    convert,
    first_lane,
    item,
    load,
    load_first,
    reinterpret,
    store,
)
from .target import STEP, TILE
from .workspace import SLOTS

CACHED_VALUES = 4096  # of rows, after which queued pairs are measured while still in cache


@helper
def _visit(
    rows: Array, centers: Array, count: int, limits: Array, weights: Array, gains: Array, work: Any
) -> None:
    """Measure the queued pairs. Queuing fills the lanes, which one tile's few pairs would not."""
    for first in range(0, count, TILE):
        lanes = min(TILE, count - first)
        members, rivals = load(work.queue, (0, first), TILE), load(work.queue, (1, first), TILE)
        pair_up(work, rows.shape[1], members, rivals)
        store(work.values, 0, measure(rows, centers, None, (1 << lanes) - 1, work))
        for lane in range(lanes):
            row, distance = item(work.queue, (0, first + lane)), item(work.values, (0, lane))
            limit = item(limits, row)
            if distance < limit:
                if len(gains):
                    weight = item(weights, row) if len(weights) else 1.0
                    gains[item(work.queue, (1, first + lane))] += (limit - distance) * weight
                else:
                    limits[row] = distance


@Kernel
def improve(
    rows: Array,
    centers: Array,
    frame: Frame,
    panel: Panel,
    limits: Array,
    weights: Array,
    gains: Array,
    memo: Memo,
    all_lines: Array,
    workspace: Array,
) -> None:
    work, steps, run = workspace[0], len(panel.words), SLOTS // STEP
    fetch, pace = fetch_ahead(rows, panel, min(run, steps))
    queued = oldest = 0
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        open_tile(rows, None, start, count, work, 0, 0)
        lines = all_lines[first_line(panel.words, memo, start) :]
        pack_rows(rows, frame, panel.words, lines, work, 0, fetch, memo, start // TILE)
        mark_tame(work, 0, count)
        tame = work.tame[0]
        wild = ~tame & (1 << count) - 1
        scaled = load_first(limits, start, count, TILE) * (frame.scale * frame.scale * ROUND_UP)
        limit = reinterpret(convert(scaled, np.float32), np.int32) | TAG
        due = (start + TILE - oldest) * rows.shape[1] > CACHED_VALUES or start + TILE >= len(rows)
        for first in range(0, steps, run):
            ahead = (start + TILE) * rows.shape[1] + fetch
            upcoming = (rows, ahead, 0 if first or memo.filled else pace)
            screen(panel, first, min(first + run, steps), lines, work, 0, work.keys, 0, 0, upcoming)
            for center in range(first * STEP, min(first * STEP + SLOTS, len(centers))):
                near = wild | tame & (load(work.keys, center - first * STEP, TILE) <= limit)
                while near:
                    work.queue[0, queued], work.queue[1, queued] = start + first_lane(near), center
                    near, queued = near & near - 1, queued + 1
                if queued > SLOTS - TILE or (due and center == len(centers) - 1):
                    _visit(rows, centers, queued, limits, weights, gains, work)
                    queued, oldest = 0, start + TILE
