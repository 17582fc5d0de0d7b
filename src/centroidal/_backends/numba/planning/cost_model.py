"""What each search method is expected to cost. `python -m benchmarks costs` checks it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ...protocol import ForRanges
from ..cpu import LANES, STEP, TILE
from ..kernels.workspace import SLOTS
from ..screens import SCREENS, screens_for

VECTOR_SECONDS = 1.5e-10  # one vector instruction
MEASURE_SECONDS = 1.2e-9  # one register's worth of columns, by the float64 definition
PACK_SECONDS = 2e-10  # one value of a centre, into a panel
ROW_SECONDS = 2e-9  # the least that a row or a pair costs: opening, comparing, writing
RECHECK_SECONDS = 1e-8  # to single out a pair whose centre is not in cache
PANEL_SECONDS = 5e-6  # Python's share of preparing a panel
INDEX_SECONDS = 3e-4  # and of preparing a pivot index
LEAST_PRUNED = 192  # centres; with fewer, routing rows costs more than it saves


class Method(NamedTuple):
    bits: int  # of its screen; 64 is the plain scan
    pruned: bool = False


SCAN = Method(64)


class Workload(NamedTuple):
    rows: int
    centers: int
    width: int
    k: int = 1
    tilted: bool = False


def group_count(centers: int) -> int:
    """Balances screening the pivots twice against screening the groups that are left."""
    return min(max(round(0.55 * centers**0.6 / STEP), 1) * STEP, centers, SLOTS)


def scan_seconds(width: int) -> float:
    """To measure one row against one centre."""
    return ROW_SECONDS + width * MEASURE_SECONDS / LANES


def recheck_seconds(width: int) -> float:
    return RECHECK_SECONDS + 1.5 * scan_seconds(width)


def screen_seconds(bits: int, width: int, k: int) -> float:
    """To screen one row against one centre."""
    instructions = -(-width * bits // 32) + k + SCREENS[bits].key_instructions
    return instructions * VECTOR_SECONDS / LANES


@functools.lru_cache(256)
def row_seconds(method: Method, count: int, width: int, k: int) -> float:
    """To search for one row, rechecks aside."""
    if method == SCAN:
        return ROW_SECONDS + count * scan_seconds(width)
    instructions = width * SCREENS[method.bits].packing_instructions
    packing = ROW_SECONDS + instructions * VECTOR_SECONDS / LANES
    if method.pruned:  # a row is packed and screened once to be routed, and again to be searched
        count, packing = 2 * group_count(count) + count**0.75, 2 * packing + RECHECK_SECONDS
    return packing + count * screen_seconds(method.bits, width, k)


def prepare_seconds(method: Method, count: int, width: int) -> float:
    if method == SCAN:
        return 0.0
    packing = PANEL_SECONDS + count * (width * PACK_SECONDS + 2 * ROW_SECONDS)
    if not method.pruned:
        return packing
    pairs = 4 * count * group_count(count)
    return INDEX_SECONDS + 20 * packing + pairs * screen_seconds(method.bits, width, 1)


def call_seconds(method: Method, load: Workload) -> float:
    """To search for the workload's rows, with the idle lanes and the rechecks that are usual."""
    each = row_seconds(method, load.centers, load.width, load.k)
    if method == SCAN:
        return load.rows * each
    idle = group_count(load.centers) * TILE if method.pruned else -load.rows % TILE
    rechecks = SCREENS[method.bits].usual_rechecks * load.k * recheck_seconds(load.width)
    return (load.rows + idle) * each + load.rows * rechecks


def remedy_seconds(width: int) -> float:
    """What a remedy's NumPy calls add for one row."""
    return 1.5e-7 + 1.5e-9 * width


def tile_packing(for_ranges: ForRanges, width: int) -> Callable[[Any, int], list[Any]]:
    """Shares out the packing of a panel's tiles."""
    return lambda pack, tiles: for_ranges(pack, tiles, TILE * width * PACK_SECONDS)


@functools.lru_cache(256)
def unplanned(count: int, width: int, tilted: bool) -> tuple[Method, float]:
    """A screen that needs no backing off, and the number of rows that repay preparing it."""
    fine = map(Method, screens_for(width, tilted, coarse=False))
    method = min(fine, key=lambda screen: call_seconds(screen, Workload(TILE, count, width)))
    saving = row_seconds(SCAN, count, width, 1) - row_seconds(method, count, width, 1)
    return method, prepare_seconds(method, count, width) / max(saving, 1e-30)


@functools.lru_cache(256)
def search_seconds(count: int, width: int) -> float:
    return row_seconds(unplanned(count, width, False)[0], count, width, 1)


@functools.lru_cache(256)
def ranked(load: Workload, prepared: frozenset[Method], calls: int) -> tuple[Method, ...]:
    """Methods by expected time, if so many calls share a preparation."""
    methods = [*map(Method, screens_for(load.width, load.tilted, coarse=True)), SCAN]
    if load.centers >= LEAST_PRUNED and not load.tilted:
        methods[:0] = [Method(bits, True) for bits in screens_for(load.width, False, coarse=False)]

    def seconds(method: Method) -> float:
        preparing = 0 if method in prepared else prepare_seconds(method, load.centers, load.width)
        return call_seconds(method, load) + preparing / calls

    return tuple(sorted(methods, key=seconds))
