"""The search for many neighbours: keep every key, bisect for a bound on the k-th, and sort."""

from typing import Any, NamedTuple

import numpy as np

from ...protocol import Array
from ..cpu import STEP, TILE
from ..gate import RawResults
from ..jit import Kernel, helper
from ..simd import (
    convert,
    first_lane,
    full,
    item,
    load,
    maximum,
    minimum,
    reinterpret,
    store,
    where,
)
from .exact import measure, pair_up
from .pack import Panel, pack_rows
from .results import write_winner
from .screen import ROUND_UP, TAG, Keys, Prefetch, lower_bound, screen, upper_bound
from .verify import mark_tame, open_tile
from .workspace import SLOTS, Scratch, aligned

MOST_BISECTIONS = 24
BUCKETS = 2  # for each candidate


class Lists(NamedTuple):
    """Scratch memory with a place for every centre."""

    keys: Array  # int32, (K, TILE)
    candidates: Array  # int32, (TILE, K)
    values: Array  # float64, (TILE + 1, K): their distances, and then one row's in order
    ranked: Array  # int32, (K,): those candidates, in order
    buckets: Array  # int32


def new_lists(count: int) -> Lists:
    size = count + TILE
    return Lists(
        aligned(4 * size * TILE).view(np.int32).reshape(size, TILE),
        np.empty((TILE, size), np.int32),
        np.empty((TILE + 1, size)),
        np.empty(size, np.int32),
        np.empty(BUCKETS * size + 1, np.int32),
    )


@helper
def _kth_key_or_more(keys: Array, count: int, k: int, lanes: int) -> Any:
    """In each lane, a key that at least `k` others do not exceed, and few more than that."""
    low = high = maximum(load(keys, 0, TILE), 0)
    for center in range(count):
        own = maximum(load(keys, center, TILE), 0)
        low = minimum(low, own)
        if center < k:
            high = maximum(high, own)
    for _ in range(MOST_BISECTIONS):
        middle = reinterpret(lower_bound(low) * 0.5 + lower_bound(high) * 0.5, np.int32)
        below = full(np.int32(0), TILE, 1)
        for center in range(count):
            below = below + minimum(maximum(middle - maximum(load(keys, center, TILE), 0), 0), 1)
        enough = below >= k
        low, high = where(enough, low, middle), where(enough, middle, high)
        lanes &= ~(enough & (below <= k + k // 8 + 4)) & (high - low > 2 * SLOTS)
        if not lanes:
            break
    return high


@helper
def _sort(lists: Lists, lane: int, count: int) -> None:
    """By distance, then index. Buckets leave little for Shell's sort, unless a value is far out."""
    values, ranked, buckets, size = lists.values, lists.ranked, lists.buckets, BUCKETS * count
    least, most = np.inf, 0.0
    for i in range(count):
        value = item(values, (lane, i))
        least, most = min(least, value), max(most, value if value < np.inf else 0.0)
    scale = (size - 1) / (most - least) if most > least else 0.0
    for bucket in range(size + 1):
        buckets[bucket] = 0
    for i in range(count):
        buckets[_bucket(item(values, (lane, i)), least, scale, size) + np.uint64(1)] += 1
    gap = 1
    for bucket in range(size):
        while 9 * gap < item(buckets, bucket + 1):
            gap = 3 * gap + 1
        buckets[bucket + 1] += item(buckets, bucket)
    for i in range(count):
        value = item(values, (lane, i))
        own = _bucket(value, least, scale, size)
        at, buckets[own] = np.uint64(item(buckets, own)), item(buckets, own) + 1
        values[TILE, at], ranked[at] = value, item(lists.candidates, (lane, i))
    while gap:
        for i in range(gap, count):
            value, center, j = item(values, (TILE, i)), item(ranked, i), i
            while j >= gap:
                other, rival = item(values, (TILE, j - gap)), item(ranked, j - gap)
                if not (other > value or (other == value and rival > center)):
                    break
                values[TILE, j], ranked[j] = other, rival
                j -= gap
            values[TILE, j], ranked[j] = value, center
        gap //= 3


@helper
def _bucket(value: float, least: float, scale: float, size: int) -> Any:
    place = (value - least) * scale
    return np.uint64(place if 0 <= place < size - 1 else 0 if value == least else size - 1)


@helper
def _measure_queued(
    rows: Array, centers: Array, start: int, queued: int, lists: Lists, sizes: Array, work: Any
) -> int:
    """Measure a tile's worth of pairs, and list them by lane. Returns how many are left.

    Pairs come centre by centre, so that each centre is fetched once for the whole tile.
    """
    count = min(queued, TILE)
    pair_up(work, rows.shape[1], load(work.queue, 0, TILE) + start, load(work.queue, 1, TILE))
    store(work.values, 0, measure(rows, centers, None, (1 << count) - 1, work))
    for pair in range(count):
        lane = np.uint64(item(work.queue, (0, pair)))
        at = np.uint64(item(sizes, lane))
        lists.candidates[lane, at] = item(work.queue, (1, pair))
        lists.values[lane, at], sizes[lane] = item(work.values, (0, pair)), at + 1
    for line in range(2):
        store(work.queue, line, load(work.queue, (line, TILE), TILE))
    return queued - count


@Kernel
def search_many(
    rows: Array,
    centers: Array,
    panel: Panel,
    k: int,
    results: RawResults,
    lists: Lists,
    scratch: Scratch,
) -> int:
    """Returns the first invalid row, or the row count."""
    work, width, steps, invalid = scratch.record[0], rows.shape[1], len(panel.words), len(rows)
    sizes = work.neighbours[0, 0]
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        open_tile(rows, None, start, count, work, 0, 0)
        pack_rows(rows, panel, scratch, start, work, 0, 0)
        mark_tame(work, 0, count)
        for first in range(0, steps, SLOTS // STEP):
            last, keys = min(first + SLOTS // STEP, steps), Keys(lists.keys[first * STEP :], 0, 0)
            screen(panel, first, last, scratch.lines, work, 0, keys, Prefetch(rows, 0, 0))
        tame = work.tame[0]
        upper = upper_bound(
            _kth_key_or_more(lists.keys, len(centers), k, tame), panel, width, work, 0
        )
        limit = reinterpret(convert(upper * ROUND_UP, np.float32), np.int32) | TAG
        store(sizes, 0, full(np.int32(0), TILE, 1))
        queued = 0
        for center in range(len(centers)):
            near = (~tame | (load(lists.keys, center, TILE) <= limit)) & (1 << count) - 1
            while near:
                store(work.queue, (0, queued), full(np.int32(first_lane(near)), 1, 1))
                store(work.queue, (1, queued), full(np.int32(center), 1, 1))
                queued, near = queued + 1, near & near - 1
            while queued >= TILE or (queued and center + 1 == len(centers)):
                queued = _measure_queued(rows, centers, start, queued, lists, sizes, work)
        for own in range(count):
            size, row = item(sizes, own), start + own
            _sort(lists, own, size)
            for rank in range(k):
                write_winner(results, row * k + rank, item(lists.ranked, rank))
                results.values[row * k + rank] = item(lists.values, (TILE, rank))
            if not item(lists.values, (TILE, 0)) < np.inf:
                invalid = min(invalid, row)
    return invalid
