"""The pass that k-means++ seeding rests on; see `Search.improve` in the contract."""

import numpy as np

from ..contract import Array
from .exact import measure
from .jit import Kernel
from .packing import Frame, Panel, pack_tile
from .screen import ROUND_UP, TAG, fetch_ahead, screen
from .settle import mark_tame, open_tile
from .simd import convert, first_lane, item, load, reinterpret
from .target import STEP, TILE
from .workspace import SLOTS


@Kernel
def improve(
    rows: Array,
    centers: Array,
    frame: Frame,
    panel: Panel,
    limits: Array,
    weights: Array,
    gains: Array,
    lines: Array,
    workspace: Array,
) -> None:
    work, steps, run = workspace[0], len(panel.words), SLOTS // STEP
    fetch, pace = fetch_ahead(rows, panel, min(run, steps))
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        open_tile(rows, None, start, count, work, 0, 0)
        pack_tile(rows, frame, panel.words, lines, work, 0, fetch, False)
        mark_tame(work, 0, count)
        tame = work.tame[0]
        wild = ~tame & (1 << count) - 1
        for lane in range(count):
            work.measured[lane] = item(limits, start + lane)
        scaled = load(work.measured, 0, TILE) * (frame.scale * frame.scale * ROUND_UP)
        limit = reinterpret(convert(scaled, np.float32), np.int32) | TAG
        for first in range(0, steps, run):
            upcoming = (rows, (start + TILE) * rows.shape[1] + fetch, 0 if first else pace)
            screen(panel, first, min(first + run, steps), lines, work, 0, work.keys, 0, 0, upcoming)
            for center in range(first * STEP, min(first * STEP + SLOTS, len(centers))):
                near = wild | tame & (load(work.keys, center - first * STEP, TILE) <= limit)
                while near:
                    row = start + first_lane(near)
                    near &= near - 1
                    distance = measure(rows, row, centers, center, None, work)
                    if distance < item(limits, row):
                        if len(gains):
                            weight = item(weights, row) if len(weights) else 1.0
                            gains[center] += (item(limits, row) - distance) * weight
                        else:
                            limits[row] = distance
