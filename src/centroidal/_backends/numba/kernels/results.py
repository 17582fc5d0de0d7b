"""From a tile's nearest centres to what the query asks for."""

from typing import Any

import numpy as np

from ... import protocol
from ...protocol import DIAGNOSTICS, NEIGHBOURS, Query
from ..cpu import TILE
from ..gate import RawResults
from ..jit import helper
from ..simd import (
    convert,
    first_lane,
    full,
    item,
    load,
    look_up,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from .exact import from_lane

ALL_LANES = (1 << TILE) - 1

is_outside = helper(protocol.is_outside)
margin_and_gap = helper(protocol.margin_and_gap)


@helper
def thresholds_of(query: Query, centers: Any) -> Any:
    """That of each lane's centre. An idle or invalid lane may hold any number."""
    if len(query.thresholds):
        return look_up(query.thresholds, minimum(maximum(centers, 0), len(query.thresholds) - 1))
    return full(query.lambda_open, TILE, 1)


@helper
def write_winner(results: RawResults, at: int, winner: int) -> None:
    if len(results.int16):
        results.int16[np.uint64(at)] = winner
    elif len(results.int32):
        results.int32[np.uint64(at)] = winner
    else:
        results.int64[np.uint64(at)] = winner


@helper
def _write_labels(
    query: Query, results: RawResults, winners: Any, count: int, work: Any, tile: int
) -> None:
    """A negative winner stands for outside."""
    first, outside = item(work.members, (tile, 0)), len(query.codes) - 1
    adjacent = (load(work.members, tile, TILE) == from_lane(work, first)) == ALL_LANES
    if query.in_order and adjacent and not len(results.int64):
        labels = where(winners < 0, item(query.codes, outside), winners + item(query.codes, 0))
        if len(results.int16):
            store(results.int16, first, convert(labels, np.int16))
        else:
            store(results.int32, first, labels)
        return
    store(work.neighbours, (tile, 0), where(winners < 0, outside, winners))
    for lane in range(count):
        code = item(query.codes, item(work.neighbours, (tile, 0, lane)))
        write_winner(results, item(work.members, (tile, lane)), code)


@helper
def close_tile(
    query: Query, results: RawResults, count: int, work: Any, tile: int, invalid: int
) -> int:
    """Write the tile's results. Returns its first invalid row if that is before `invalid`.

    Kernels start `invalid` at the row count, so that it is a running minimum.
    """
    winners = load(work.neighbours, (tile, 0), TILE)
    if work.certified[tile] == ALL_LANES:
        _write_labels(query, results, winners, count, work, tile)
        return invalid
    s1 = load(work.distances, (tile, 0), TILE)
    valid = s1 < np.inf
    failed = ~valid & (1 << count) - 1
    while failed:
        invalid = min(invalid, item(work.members, (tile, first_lane(failed))))
        failed &= failed - 1
    if query.kind == NEIGHBOURS:
        for lane in range(count):
            at = item(work.members, (tile, lane)) * query.k
            for rank in range(query.k):
                center = item(work.neighbours, (tile, rank, lane))
                write_winner(results, at + rank, center)
                results.values[at + rank] = item(work.distances, (tile, rank, lane))
        return invalid

    thresholds = thresholds_of(query, winners)
    kept = valid & ~is_outside(s1, thresholds)
    _write_labels(query, results, where(kept, winners, -1), count, work, tile)
    if query.kind == DIAGNOSTICS:
        s2 = where(-(query.k > 1), load(work.distances, (tile, 1), TILE), np.inf)
        margin, gap = margin_and_gap(s1, s2, thresholds, sqrt)
        store(work.distances, (tile, 0), where(valid, margin, np.nan))
        store(work.distances, (tile, 1), where(valid, gap, np.nan))
        for lane in range(count):
            row = item(work.members, (tile, lane))
            store(results.values, row, load(work.distances, (tile, 0, lane), 1))
            store(results.gaps, row, load(work.distances, (tile, 1, lane), 1))
    return invalid
