"""Searches that consider every centre: the plain scan, and the screen."""

import numpy as np

from ...metrics import Metric
from ...protocol import LABELS, Array, Query
from ..cpu import STEP, TILE
from ..gate import RawResults
from ..jit import Kernel
from ..simd import full, load
from .exact import measure, offer, pair_up, scan_lane
from .expectile import Tilts, tilt_keys
from .pack import Panel, first_line, pack_rows, word_count
from .results import close_tile
from .screen import Keys, Prefetch, fetch_ahead, forget_keys, screen
from .verify import Budget, Slots, certify, mark_tame, open_tile, recheck, scan_wild, sifted_depth
from .workspace import BATCH, BATCH_LINES, SLOTS, Scratch

L2_BYTES = 786_432  # for one run of the panel, which a batch of tiles then shares


@Kernel
def scan(rows: Array, metric: Metric, query: Query, results: RawResults, record: Array) -> int:
    """Measure every row against every centre. Returns the first invalid row, or the row count."""
    (centers, indices), work, invalid = metric, record[0], len(rows)
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        open_tile(rows, None, start, count, work, 0, query.k)
        if len(centers) < count:  # a row in each lane fills more lanes than a centre in each
            for center in range(len(centers)):
                same, lanes = full(np.int32(center), TILE, 1), (1 << count) - 1
                pair_up(work, rows.shape[1], load(work.members, 0, TILE), same)
                offer(work, 0, query.k, lanes, same, measure(rows, centers, indices, lanes, work))
        else:
            for lane in range(count):
                scan_lane(rows, metric, query.k, work, 0, lane)
        invalid = close_tile(query, results, count, work, 0, invalid)
    return invalid


@Kernel
def search_all(
    rows: Array,
    metric: Metric,
    panel: Panel,
    tilts: Tilts | None,
    query: Query,
    results: RawResults,
    budget: Budget,
    scratch: Scratch,
) -> tuple[int, int]:
    """Screen rows against all centres until the rechecks pass the budget.

    Returns how many leading rows are done, and the first invalid row or the row count.
    """
    work, k, width = scratch.record[0], query.k, rows.shape[1]
    steps, words = len(panel.words), word_count(panel.words)
    depth = sifted_depth(k, panel)
    run = min(max(L2_BYTES // (4 * words), 256), SLOTS) // STEP
    batch = 1 if steps <= run else min(max(BATCH_LINES // words, 1), BATCH)
    fetch, pace = fetch_ahead(rows, panel, min(run, steps))
    done = 0
    rechecks = 0
    invalid = len(rows)
    while done < len(rows) and rechecks <= budget.per_row * done + budget.in_all:
        count = min(batch * TILE, len(rows) - done)
        tiles = (count + TILE - 1) // TILE
        lines = scratch.lines[first_line(panel, scratch, done) :]
        for tile in range(tiles):
            filled = min(TILE, count - tile * TILE)
            open_tile(rows, None, done + tile * TILE, filled, work, tile, k)
            pack_rows(rows, panel, scratch, done, work, tile, fetch)
            mark_tame(work, tile, filled)
        for start in range(0, steps, run):
            stop = min(start + run, steps)
            for tile in range(tiles):
                ahead = (done + count + tile * TILE) * width + fetch
                upcoming = Prefetch(rows, ahead, 0 if start or scratch.filled else pace)
                forget_keys(work, depth)
                keys = Keys(work.keys, 0, depth if tilts is None else 0)
                screen(panel, start, stop, lines, work, tile, keys, upcoming)
                unsure = work.tame[tile]
                if tilts is not None:
                    tilt_keys(tilts, start, stop, lines, work, tile, depth)
                elif query.kind == LABELS and steps <= run:
                    unsure &= ~certify(panel, width, query, 0, work, tile)
                if unsure:
                    slots = Slots(start * STEP, (stop - start) * STEP)
                    rechecks += recheck(rows, metric, panel, k, slots, work, tile, unsure)
        for tile in range(tiles):
            filled = min(TILE, count - tile * TILE)
            rechecks += scan_wild(rows, metric, k, filled, work, tile)
            invalid = close_tile(query, results, filled, work, tile, invalid)
        done += count
    return done, invalid
