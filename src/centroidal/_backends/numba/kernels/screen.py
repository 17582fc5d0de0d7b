"""The one screen loop, and the bounds that certify its result (docs/exactness.md).

A key is a lower bound on a squared distance, as float32 bits, with the centre's slot written
over the low bits. Keys compare as integers; negative ones are out of order but never ruled out.
"""

from typing import Any, NamedTuple

import numpy as np

from ...error_bounds import FAR, FLOOR
from ...protocol import Array
from ..cpu import STEP, TILE
from ..jit import helper
from ..simd import (
    as_sums,
    convert,
    dot_words,
    fma,
    full,
    item_bytes,
    join_halves,
    load,
    load_block,
    maximum,
    minimum,
    of_screen,
    prefetch,
    reinterpret,
    sift,
    spread,
    store,
    where,
)
from .pack import SEED, Panel, rounding_slack, span_of, step_items, usual_error, word_count
from .workspace import BIAS, ERROR, LENGTH, NORM, SLOTS, UNIT

TAG = SLOTS - 1
NO_KEY = np.int32(2**31 - 1)
ROUND_UP = 1 + 2.0**-20  # outweighs a few float32 roundings


class Prefetch(NamedTuple):
    """Rows to fetch into cache while a screen runs."""

    rows: Array
    start: int  # a flat offset
    pace: int  # from `fetch_ahead`; 0 fetches nothing


class Keys(NamedTuple):
    """Where a screen puts its keys."""

    lines: Array  # int32, (SLOTS, TILE)
    slot: int  # the first line to write
    depth: int  # how many of the least to sift into `work.least`


@helper
def forget_keys(work: Any, depth: int) -> None:
    for rank in range(depth):
        store(work.least, rank, full(NO_KEY, TILE, 1))


@helper
def _sift_keys(keys: Any, depth: int, work: Any) -> None:
    for rank in range(depth):
        least, keys = sift(load(work.least, rank, TILE), keys)
        store(work.least, rank, least)


@helper
def keep_keys(lower: Any, keys: Array, slot: int, depth: int, work: Any) -> None:
    tagged = reinterpret(lower, np.int32) & ~TAG | spread(work.slot_numbers, slot, lower)
    store(keys, slot, tagged)
    if depth == 2:  # the usual one gains from being unrolled
        _sift_keys(tagged, 2, work)
    else:
        _sift_keys(tagged, depth, work)


@helper
def fetch_ahead(rows: Array, panel: Panel, steps: int) -> tuple[int, int]:
    """Share the fetching of the next tile between `pack_tile` and a screen of `steps` steps.

    The screen takes up to a cache line a word. Returns how many items are left to packing, and
    the screen's pace, in 256ths of an item a span.
    """
    items, words = TILE * rows.shape[1], word_count(panel.words)
    screened = min(items, steps * words * (64 // item_bytes(rows)))
    spans = steps * ((words - 1) // span_of(panel.words) + 1)
    return items - screened, (screened << 8) // spans + 1


@helper
def screen(
    panel: Panel,
    start: int,
    stop: int,
    lines: Array,
    work: Any,
    tile: int,
    keys: Keys,
    upcoming: Prefetch,
) -> None:
    """Bound the distances from the tile, packed in `lines`, to panel steps `start:stop`."""
    words = panel.words
    terms = panel.terms
    at = tile * word_count(panel.words)
    block = full(np.float32(0), TILE, STEP)
    fetched, ahead, slot = upcoming.start, upcoming.start << 8, keys.slot
    for step in range(start, stop):
        sums = as_sums(spread(terms, (step, SEED * STEP), block), words)
        first = 0
        while True:
            ahead += upcoming.pace
            while fetched < ahead >> 8:
                prefetch(upcoming.rows, fetched)
                fetched += 64 // item_bytes(upcoming.rows)
            if of_screen(words, "short_sums"):
                seeds = (step, (SEED + first // span_of(words)) * STEP)
                sums = as_sums(spread(terms, seeds, block), words)
            last = min(first + span_of(words), word_count(words))
            for word in range(first, last):
                row_words = load(lines, (at + word) * TILE, TILE)
                sums = dot_words(sums, row_words, words, (step, word * step_items(words)))
            if of_screen(words, "short_sums"):  # the totals wait where their keys will go
                sums = join_halves(sums)
                if first:
                    sums = sums + as_sums(load_block(keys.lines, slot, block), words)
                store(keys.lines, slot, sums)
            if (first := last) == word_count(words):
                break
        bias = load(work.terms, (tile, BIAS), TILE)
        if item_bytes(words) == 4:
            lower = convert(sums, np.float32) + bias
        else:  # the panel's UNIT, ERROR and LENGTH carry the factor -2
            unit = load(work.terms, (tile, UNIT), TILE)
            lower = convert(sums, np.float32) * spread(terms, (step, UNIT * STEP), block)
            lower = fma(lower, unit, bias) + spread(terms, (step, BIAS * STEP), block)
        if item_bytes(words) == 1:
            error = load(work.terms, (tile, ERROR), TILE)
            length = load(work.terms, (tile, LENGTH), TILE)
            lower = fma(spread(terms, (step, LENGTH * STEP), block), error, lower)
            lower = fma(spread(terms, (step, ERROR * STEP), block), length + error, lower)
        keep_keys(lower, keys.lines, slot, keys.depth, work)
        slot += STEP


@helper
def key_limit(squares: Any, panel: Panel) -> Any:
    """The greatest key of a centre within these squared distances."""
    scaled = squares * (panel.scaling.scale * panel.scaling.scale * ROUND_UP)
    return reinterpret(convert(scaled, np.float32), np.int32) | TAG


@helper
def lower_bound(keys: Any) -> Any:
    return reinterpret(maximum(keys, 0) & ~TAG, np.float32)


@helper
def upper_bound(keys: Any, panel: Panel, width: int, work: Any, tile: int) -> Any:
    """An upper bound on the distance to every centre whose key is at most `keys`."""
    lower = reinterpret(maximum(keys, 0) | TAG, np.float32)
    norm = load(work.terms, (tile, NORM), TILE)
    share = full(rounding_slack(width, panel.words), TILE, 1)
    if item_bytes(panel.words) < 4:
        coarse = load(work.terms, (tile, ERROR), TILE) / load(work.terms, (tile, LENGTH), TILE)
        if item_bytes(panel.words) == 1:
            share = share + coarse + (coarse + 1) * panel.coarsest
        else:
            coarse, usual = maximum(coarse, panel.coarsest), usual_error(width)
            share = share + coarse * coarse * (1 / usual) + 1.01 * usual
    share = share * 1.1
    # The centre's length is not at hand: it is at most the largest, and at most |x| + |x - c|.
    by_largest = lower + share * 2 * (norm + panel.largest)
    by_triangle = (lower + share * 6 * norm) * (share * 8 + 1)
    upper = where(share <= 0.125, minimum(by_triangle, by_largest), by_largest)
    return where(lower < FAR / 2, upper + 16 * FLOOR, np.inf)
