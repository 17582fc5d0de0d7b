"""The pass that finds near duplicates; see `Search.lower_firsts` in the protocol."""

import numpy as np

from ...protocol import Array, Earlier
from ..cpu import STEP, TILE
from ..jit import Kernel
from ..simd import full, item, load, load_first, max_lanes, store_first, where
from .exact import measure, pair_up
from .pack import Panel, pack_rows
from .screen import Keys, Prefetch, key_limit, screen
from .verify import mark_tame, open_tile
from .workspace import Scratch

RUN = 256  # centres, after which a tile may find that it needs no more


@Kernel
def lower_firsts(
    sketch: Array, own: Array, panel: Panel, earlier: Earlier, firsts: Array, scratch: Scratch
) -> None:
    (rows, positions, threshold), work = earlier, scratch.record[0]
    limit, keys = key_limit(full(threshold, TILE, 1), panel), Keys(work.keys, 0, 0)
    for start in range(0, len(sketch), TILE):
        count = min(TILE, len(sketch) - start)
        found, members = load_first(firsts, start, count, TILE), load_first(own, start, count, TILE)
        first = 0
        while first < len(positions) and found > item(positions, first):
            if first == 0:
                open_tile(sketch, None, start, count, work, 0, 0)
                pack_rows(sketch, panel, scratch, start, work, 0, 0)
                mark_tame(work, 0, count)
            last, latest = min(first + RUN, len(positions)), max_lanes(found)
            while item(positions, last - 1) >= latest:
                last -= 1
            steps, upcoming = (last + STEP - 1) // STEP, Prefetch(sketch, 0, 0)
            screen(panel, first // STEP, steps, scratch.lines, work, 0, keys, upcoming)
            wild = ~work.tame[0] & (1 << count) - 1
            for center in range(first, last):
                near = wild | (load(work.keys, center - first, TILE) <= limit)
                if near:
                    position = full(np.int64(item(positions, center)), TILE, 1)
                    near &= position < found
                    if near:
                        pair_up(work, rows.shape[1], members, position)
                        near &= measure(rows, rows, None, near, work) <= threshold
                        found = where(near, position, found)
            first += RUN
        store_first(firsts, start, count, found)
