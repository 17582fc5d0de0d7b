"""The pass that k-means++ seeding rests on; see `Search.improve` in the contract."""

import numpy as np

from ..contract import Array
from .exact import measure, pair_up
from .jit import Kernel
from .packing import Frame, Memo, Panel, first_line, pack_rows
from .screen import ROUND_UP, TAG, fetch_ahead, screen
from .settle import mark_tame, open_tile
from .simd import (
    convert,
    first_lane,
    full,
    item,
    load,
    load_first,
    reinterpret,
    store,
    store_first,
    where,
)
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
    memo: Memo,
    all_lines: Array,
    workspace: Array,
) -> None:
    work, steps, run = workspace[0], len(panel.words), SLOTS // STEP
    fetch, pace = fetch_ahead(rows, panel, min(run, steps))
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        open_tile(rows, None, start, count, work, 0, 0)
        lines = all_lines[first_line(panel.words, memo, start) :]
        pack_rows(rows, frame, panel.words, lines, work, 0, fetch, memo, start // TILE)
        mark_tame(work, 0, count)
        tame = work.tame[0]
        wild = ~tame & (1 << count) - 1
        held = load_first(limits, start, count, TILE)
        weight = load_first(weights, start, count, TILE) if len(weights) else full(1.0, TILE, 1)
        scaled = held * (frame.scale * frame.scale * ROUND_UP)
        limit = reinterpret(convert(scaled, np.float32), np.int32) | TAG
        for first in range(0, steps, run):
            ahead = (start + TILE) * rows.shape[1] + fetch
            upcoming = (rows, ahead, 0 if first or memo.filled else pace)
            screen(panel, first, min(first + run, steps), lines, work, 0, work.keys, 0, 0, upcoming)
            for center in range(first * STEP, min(first * STEP + SLOTS, len(centers))):
                near = wild | tame & (load(work.keys, center - first * STEP, TILE) <= limit)
                if not near:
                    continue
                same = full(np.int32(center), TILE, 1)
                pair_up(work, rows.shape[1], load(work.members, 0, TILE), same)
                distances = measure(rows, centers, None, near, work)
                near &= distances < held
                if not len(gains):
                    held = where(near, distances, held)
                    continue
                store(work.values, 0, (held - distances) * weight)
                gain = item(gains, center)
                while near:
                    gain += item(work.values, (0, first_lane(near)))
                    near &= near - 1
                gains[center] = gain
        if not len(gains):
            store_first(limits, start, count, held)
