"""From a screened tile to its answers: certify what the bounds decide and recheck the rest."""

from typing import Any

import numpy as np

from .. import contract
from ..bounds import TAME_ROW
from ..contract import DIAGNOSTICS, NEIGHBOURS, Answers, Array, Question
from .exact import forget_neighbours, measure, offer, pair_up, scan_lane
from .jit import helper
from .packing import NEVER, Panel
from .screen import ROUND_UP, TAG, lower_bound, upper_bound
from .simd import (
    convert,
    count_lanes,
    first_lane,
    full,
    item,
    item_bytes,
    load,
    look_up,
    maximum,
    minimum,
    reinterpret,
    sqrt,
    store,
    store_integer,
    where,
)
from .target import TILE
from .workspace import NORM

BY_SLOT = -1  # in place of a first centre: `work.slot_centers` names each slot's centre

is_outside = helper(contract.is_outside)
margin_and_gap = helper(contract.margin_and_gap)


@helper
def open_tile(
    rows: Array, order: Array | None, start: int, count: int, work: Any, tile: int, k: int
) -> None:
    """Give the tile `count` rows from position `start` of `order`, or else of the block."""
    members = minimum(load(work.slot_numbers, 0, TILE), count - 1) + start
    if order is not None:
        if start + TILE <= len(order):
            members = where((1 << count) - 1, load(order, start, TILE), item(order, start))
        else:
            members = look_up(order, members)
    store(work.members, tile, members)
    store(work.starts, 0, convert(members, np.int64) * rows.shape[1])
    forget_neighbours(work, tile, k)


@helper
def sifted_depth(k: int, panel: Panel) -> int:
    """How many least keys to track. Coarse keys leave more rivals, and each sweep is dear."""
    return k + (2 if item_bytes(panel.words) == 1 else 1)


@helper
def mark_tame(work: Any, tile: int, count: int) -> None:
    work.tame[tile] = (load(work.terms, (tile, NORM), TILE) < TAME_ROW) & (1 << count) - 1


@helper
def scan_wild(
    rows: Array, centers: Array, indices: Array | None, k: int, count: int, work: Any, tile: int
) -> int:
    """Scan for the rows that the screen cannot hold. Returns how many distances that took."""
    wild, measured = ~work.tame[tile] & (1 << count) - 1, 0
    while wild:
        measured += scan_lane(rows, centers, indices, work, tile, first_lane(wild), k)
        wild &= wild - 1
    return measured


@helper
def exact_limit(work: Any, tile: int, k: int, scale: float) -> Any:
    """The k-th least exact distance so far, in the screen's units, rounded up."""
    scaled = load(work.distances, (tile, k - 1), TILE) * (scale * scale * ROUND_UP)
    return minimum(maximum(convert(scaled, np.float32), 0), NEVER / 4)


@helper
def certify(
    panel: Panel, width: int, scale: float, question: Question, first: int, work: Any, tile: int
) -> int:
    """Settle bare labels from the keys alone, once they cover all centres. Returns those lanes."""
    best = load(work.least, 0, TILE)
    upper = upper_bound(best, panel, width, work, tile)
    threshold = question.lambda_open * scale * scale
    alone = lower_bound(load(work.least, 1, TILE)) > upper
    inside = alone & (upper < threshold / ROUND_UP)
    outside = (lower_bound(best) > threshold * ROUND_UP + 2.0**-120) & (upper < np.inf)
    settled: int = work.tame[tile] & (inside | outside)
    winners = look_up(work.slot_centers, best & TAG) if first == BY_SLOT else (best & TAG) + first
    store(work.neighbours, (tile, 0), where(outside, -1, winners))
    store(work.distances, (tile, 0), where(settled, 0, full(np.inf, TILE, 1)))
    return settled


@helper
def recheck(
    rows: Array,
    centers: Array,
    indices: Array | None,
    scale: float,
    k: int,
    first: int,
    slots: int,
    depth: int,
    work: Any,
    tile: int,
    lanes: int,
) -> int:
    """Offer `lanes` every screened centre that its key does not rule out. Returns how many.

    The least keys go first, so that exact distances rule out most of the others.
    """
    rechecks, turn = 0, 0
    limit = reinterpret(exact_limit(work, tile, k, scale), np.int32) | TAG
    tried = load(work.least, depth - 1, TILE)
    while lanes and turn < depth + slots:
        if turn < depth:
            keys = load(work.least, turn, TILE)
            survivors = lanes = lanes & (keys <= limit)
        else:
            keys = load(work.keys, turn - depth, TILE)
            survivors = lanes & (keys <= limit) & (keys > tried)
        if survivors:
            rivals = (keys & TAG) + first
            if first == BY_SLOT:
                rivals = look_up(work.slot_centers, keys & TAG)
            pair_up(work, rows.shape[1], load(work.members, tile, TILE), rivals)
            distances = measure(rows, centers, indices, survivors, work)
            offer(work, tile, k, survivors, rivals, distances)
            rechecks += count_lanes(survivors)
            limit = reinterpret(exact_limit(work, tile, k, scale), np.int32) | TAG
        turn += 1
    return rechecks


@helper
def close_tile(
    question: Question, answers: Answers, size: int, count: int, work: Any, tile: int, invalid: int
) -> int:
    """Write the tile's answers; winners are bytes, `size` each. Returns the first invalid row."""
    s1 = load(work.distances, (tile, 0), TILE)
    valid = s1 < np.inf
    failed = ~valid & (1 << count) - 1
    while failed:
        invalid = min(invalid, item(work.members, (tile, first_lane(failed))))
        failed &= failed - 1
    if question.kind == NEIGHBOURS:
        for lane in range(count):
            at = item(work.members, (tile, lane)) * question.k
            for rank in range(question.k):
                center = item(work.neighbours, (tile, rank, lane))
                store_integer(answers.winners, at + rank, center, size)
                answers.first[at + rank] = item(work.distances, (tile, rank, lane))
        return invalid

    winners = load(work.neighbours, (tile, 0), TILE)
    kept = valid & ~is_outside(s1, question.lambda_open) & (winners >= 0)
    store(work.neighbours, (tile, 0), where(kept, winners, len(question.codes) - 1))
    for lane in range(count):
        code = item(question.codes, item(work.neighbours, (tile, 0, lane)))
        store_integer(answers.winners, item(work.members, (tile, lane)), code, size)
    if question.kind == DIAGNOSTICS:
        s2 = where(-(question.k > 1), load(work.distances, (tile, 1), TILE), np.inf)
        margin, gap = margin_and_gap(s1, s2, question.lambda_open, sqrt)
        store(work.distances, (tile, 0), where(valid, margin, np.nan))
        store(work.distances, (tile, 1), where(valid, gap, np.nan))
        for lane in range(count):
            row = item(work.members, (tile, lane))
            store(answers.first, row, load(work.distances, (tile, 0, lane), 1))
            store(answers.second, row, load(work.distances, (tile, 1, lane), 1))
    return invalid
