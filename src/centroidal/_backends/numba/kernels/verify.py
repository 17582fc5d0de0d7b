"""From a screened tile to its nearest centres: certify what bounds decide, recheck the rest."""

from typing import Any, NamedTuple

import numpy as np

from ...error_bounds import TAME_ROW
from ...metrics import Metric
from ...protocol import Array, Query
from ..cpu import TILE
from ..jit import helper
from ..simd import (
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
    store,
    where,
)
from .exact import flat_offsets, forget_neighbours, measure, offer, pair_up, scan_lane
from .pack import NEVER, Panel
from .results import ALL_LANES, thresholds_of
from .screen import ROUND_UP, TAG, lower_bound, upper_bound
from .workspace import NORM

BY_SLOT = -1  # in place of a first centre: `work.slot_centers` names each slot's centre


class Budget(NamedTuple):
    """The rechecks that a kernel may spend before it hands its rows to a finer method."""

    per_row: float
    in_all: float
    per_step: float = 0.0  # what the pruned search is charged for screening a step


UNLIMITED = Budget(0.0, np.inf)


class Slots(NamedTuple):
    """Which centres the lines of `work.keys` stand for."""

    first_center: int  # of consecutive ones, or BY_SLOT
    used: int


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
    store(work.starts, 0, flat_offsets(members, rows.shape[1]))
    work.certified[tile] = 0
    forget_neighbours(work, tile, k)


@helper
def sifted_depth(k: int, panel: Panel) -> int:
    """How many least keys to track. Coarse keys leave more rivals, and each sweep is dear."""
    return k + (2 if item_bytes(panel.words) == 1 else 1)


@helper
def mark_tame(work: Any, tile: int, count: int) -> None:
    work.tame[tile] = (load(work.terms, (tile, NORM), TILE) < TAME_ROW) & (1 << count) - 1


@helper
def scan_wild(rows: Array, metric: Metric, k: int, count: int, work: Any, tile: int) -> int:
    """Scan for the rows that the screen cannot hold. Returns how many distances that took."""
    wild, measured = ~work.tame[tile] & (1 << count) - 1, 0
    while wild:
        measured += scan_lane(rows, metric, k, work, tile, first_lane(wild))
        wild &= wild - 1
    return measured


@helper
def exact_limit(work: Any, tile: int, k: int, scale: float) -> Any:
    """The k-th least exact distance so far, in the screen's units, rounded up."""
    scaled = load(work.distances, (tile, k - 1), TILE) * (scale * scale * ROUND_UP)
    return minimum(maximum(convert(scaled, np.float32), 0), NEVER / 4)


@helper
def certify(panel: Panel, width: int, query: Query, first: int, work: Any, tile: int) -> int:
    """Settle bare labels from the keys alone, once they cover all centres. Returns those lanes.

    For `close_tile`, a settled lane that is outside gets the winner -1. Unless all are settled,
    those that are get the stand-in distance 0.
    """
    best = load(work.least, 0, TILE)
    upper = upper_bound(best, panel, width, work, tile)
    winners = look_up(work.slot_centers, best & TAG) if first == BY_SLOT else (best & TAG) + first
    alone = lower_bound(load(work.least, 1, TILE)) > upper
    units = panel.scaling.scale * panel.scaling.scale
    # Where the winner is in doubt, only the greatest threshold can prove a row outside.
    threshold = full(np.float32(query.lambda_open * units), TILE, 1)
    if len(query.thresholds):
        own = convert(thresholds_of(query, winners) * units, np.float32)
        threshold = where(alone, own, threshold)
    inside = alone & (upper * ROUND_UP < threshold)
    outside = (lower_bound(best) > threshold * ROUND_UP + 2.0**-120) & (upper < np.inf)
    settled: int = work.tame[tile] & (inside | outside)
    store(work.neighbours, (tile, 0), where(outside, -1, winners))
    work.certified[tile] = settled
    if settled != ALL_LANES:
        store(work.distances, (tile, 0), where(settled, 0, full(np.inf, TILE, 1)))
    return settled


@helper
def recheck(
    rows: Array,
    metric: Metric,
    panel: Panel,
    k: int,
    slots: Slots,
    work: Any,
    tile: int,
    lanes: int,
) -> int:
    """Offer `lanes` every screened centre that its key does not rule out. Returns how many.

    The least keys go first, so that exact distances rule out most of the others.
    """
    first, depth, scale = slots.first_center, sifted_depth(k, panel), panel.scaling.scale
    rechecks, turn = 0, 0
    limit = reinterpret(exact_limit(work, tile, k, scale), np.int32) | TAG
    tried = load(work.least, depth - 1, TILE)
    while lanes and turn < depth + slots.used:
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
            distances = measure(rows, metric.centers, metric.indices, survivors, work)
            offer(work, tile, k, survivors, rivals, distances)
            rechecks += count_lanes(survivors)
            limit = reinterpret(exact_limit(work, tile, k, scale), np.int32) | TAG
        turn += 1
    return rechecks
