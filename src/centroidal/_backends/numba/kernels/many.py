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
    load_first,
    maximum,
    minimum,
    reinterpret,
    store,
    where,
)
from .exact import measure, pair_up
from .pack import Panel, pack_rows
from .screen import ROUND_UP, TAG, Keys, Prefetch, lower_bound, screen, upper_bound
from .verify import mark_tame, open_tile, write_winner
from .workspace import SLOTS, Scratch, aligned

MOST_BISECTIONS = 24
BUCKETS = 2  # for each candidate


class Lists(NamedTuple):
    """Scratch memory with a place for every centre."""

    keys: Array  # int32, (K, TILE)
    candidates: Array  # int32, (TILE, K)
    values: Array  # float64, (2, K): of one row's candidates, as measured and then in order
    ranked: Array  # int32, (K,): those candidates, in order
    buckets: Array  # int32


def new_lists(count: int) -> Lists:
    size = count + TILE
    return Lists(
        aligned(4 * size * TILE).view(np.int32).reshape(size, TILE),
        np.empty((TILE, size), np.int32),
        np.empty((2, size)),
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
        value = item(values, (0, i))
        least, most = min(least, value), max(most, value if value < np.inf else 0.0)
    scale = (size - 1) / (most - least) if most > least else 0.0
    for bucket in range(size + 1):
        buckets[bucket] = 0
    for i in range(count):
        buckets[_bucket(item(values, (0, i)), least, scale, size) + np.uint64(1)] += 1
    gap = 1
    for bucket in range(size):
        while 9 * gap < item(buckets, bucket + 1):
            gap = 3 * gap + 1
        buckets[bucket + 1] += item(buckets, bucket)
    for i in range(count):
        value = item(values, (0, i))
        own = _bucket(value, least, scale, size)
        at, buckets[own] = np.uint64(item(buckets, own)), item(buckets, own) + 1
        values[1, at], ranked[at] = value, item(lists.candidates, (lane, i))
    while gap:
        for i in range(gap, count):
            value, center, j = item(values, (1, i)), item(ranked, i), i
            while j >= gap:
                other, rival = item(values, (1, j - gap)), item(ranked, j - gap)
                if not (other > value or (other == value and rival > center)):
                    break
                values[1, j], ranked[j] = other, rival
                j -= gap
            values[1, j], ranked[j] = value, center
        gap //= 3


@helper
def _bucket(value: float, least: float, scale: float, size: int) -> Any:
    place = (value - least) * scale
    return np.uint64(place if 0 <= place < size - 1 else 0 if value == least else size - 1)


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
    sizes = work.queue[0]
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
        for center in range(len(centers)):
            near = (~tame | (load(lists.keys, center, TILE) <= limit)) & (1 << count) - 1
            while near:
                lane = np.uint64(first_lane(near))
                lists.candidates[lane, np.uint64(item(sizes, lane))] = center
                sizes[lane] += 1
                near &= near - 1
        for own in range(count):
            size, row = item(sizes, own), start + own
            for first in range(0, size, TILE):
                lanes = min(TILE, size - first)
                rivals = load_first(lists.candidates, (own, first), lanes, TILE)
                pair_up(work, width, full(row, TILE, 1), rivals)
                store(
                    lists.values, (0, first), measure(rows, centers, None, (1 << lanes) - 1, work)
                )
            _sort(lists, own, size)
            for rank in range(k):
                write_winner(results, row * k + rank, item(lists.ranked, rank))
                results.values[row * k + rank] = item(lists.values, (1, rank))
            if not item(lists.values, (1, 0)) < np.inf:
                invalid = min(invalid, row)
    return invalid
