"""Searches that consider every centre: the plain scan, and the screen."""

import numpy as np

from ..contract import LABELS, Answers, Array, Question
from .exact import measure, offer, pair_up, scan_lane
from .jit import Kernel
from .packing import Frame, Memo, Panel, first_line, pack_rows, word_count
from .screen import fetch_ahead, forget_keys, screen
from .settle import certify, close_tile, mark_tame, open_tile, recheck, scan_wild, sifted_depth
from .simd import full, load
from .target import STEP, TILE
from .tilted import Tilts, tilt_keys
from .workspace import BATCH, BATCH_LINES, SLOTS

L2_BYTES = 786_432  # for one run of the panel, which a batch of tiles then shares


@Kernel
def scan(
    rows: Array,
    centers: Array,
    indices: Array | None,
    question: Question,
    answers: Answers,
    size: int,
    workspace: Array,
) -> int:
    """Measure every row against every centre. Returns the first invalid row, or the row count."""
    work, invalid = workspace[0], len(rows)
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        open_tile(rows, None, start, count, work, 0, question.k)
        if len(centers) < count:  # a row in each lane fills more lanes than a centre in each
            for center in range(len(centers)):
                same, lanes = full(np.int32(center), TILE, 1), (1 << count) - 1
                pair_up(work, rows.shape[1], load(work.members, 0, TILE), same)
                offer(
                    work, 0, question.k, lanes, same, measure(rows, centers, indices, lanes, work)
                )
        else:
            for lane in range(count):
                scan_lane(rows, centers, indices, work, 0, lane, question.k)
        invalid = close_tile(question, answers, size, count, work, 0, invalid)
    return invalid


@Kernel
def search_all(
    rows: Array,
    centers: Array,
    indices: Array | None,
    frame: Frame,
    panel: Panel,
    tilts: Tilts | None,
    question: Question,
    answers: Answers,
    size: int,
    budget: tuple[float, float],
    memo: Memo,
    all_lines: Array,
    workspace: Array,
) -> tuple[int, int]:
    """Screen rows against all centres until the rechecks pass `budget` (a row, and in all).

    Returns how many rows were answered, and the first invalid row or the row count.
    """
    work, k, width = workspace[0], question.k, rows.shape[1]
    steps, words = len(panel.words), word_count(panel.words)
    depth = sifted_depth(k, panel)
    run = min(max(L2_BYTES // (4 * words), 256), SLOTS) // STEP
    batch = 1 if steps <= run else min(max(BATCH_LINES // words, 1), BATCH)
    fetch, pace = fetch_ahead(rows, panel, min(run, steps))
    done = 0
    rechecks = 0
    invalid = len(rows)
    while done < len(rows) and rechecks <= budget[0] * done + budget[1]:
        count = min(batch * TILE, len(rows) - done)
        tiles = (count + TILE - 1) // TILE
        lines = all_lines[first_line(panel.words, memo, done) :]
        for tile in range(tiles):
            members = min(TILE, count - tile * TILE)
            open_tile(rows, None, done + tile * TILE, members, work, tile, k)
            pack_rows(rows, frame, panel.words, lines, work, tile, fetch, memo, done // TILE + tile)
            mark_tame(work, tile, members)
        for start in range(0, steps, run):
            stop = min(start + run, steps)
            for tile in range(tiles):
                ahead = (done + count + tile * TILE) * width + fetch
                upcoming = (rows, ahead, 0 if start or memo.filled else pace)
                forget_keys(work, depth)
                sifted = depth if tilts is None else 0
                screen(panel, start, stop, lines, work, tile, work.keys, 0, sifted, upcoming)
                if tilts is not None:
                    tilt_keys(tilts, start, stop, lines, work, tile, depth)
                unsure = work.tame[tile]
                if question.kind == LABELS and steps <= run:
                    unsure &= ~certify(panel, width, frame.scale, question, 0, work, tile)
                if unsure:
                    first, slots = start * STEP, (stop - start) * STEP
                    rechecks += recheck(
                        rows,
                        centers,
                        indices,
                        frame.scale,
                        k,
                        first,
                        slots,
                        depth,
                        work,
                        tile,
                        unsure,
                    )
        for tile in range(tiles):
            members = min(TILE, count - tile * TILE)
            rechecks += scan_wild(rows, centers, indices, k, members, work, tile)
            invalid = close_tile(question, answers, size, members, work, tile, invalid)
        done += count
    return done, invalid
