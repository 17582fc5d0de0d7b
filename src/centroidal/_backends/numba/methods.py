"""The search methods and what each is expected to cost. Costs steer speed, never an answer."""

import functools
import math
from typing import NamedTuple

from .grouping import group_count
from .panels import PACK_SECONDS
from .target import LANES, TILE, VNNI, X86

VECTOR_SECONDS = 1.5e-10  # one vector instruction


class Method(NamedTuple):
    bits: int  # of the screen: 32 for floats, 16 or 8 for integers; 64 is the plain scan
    pruned: bool = False


SCAN = Method(64)
UNLIMITED = (0.0, math.inf)  # as a budget of rechecks: so many a row, and so many in all


def scan_seconds(width: int) -> float:
    """To measure one row against one centre."""
    return 2e-9 + width * 1.2e-9 / LANES


def recheck_seconds(width: int) -> float:
    return 1e-8 + 1.5 * scan_seconds(width)


def screen_seconds(bits: int, width: int, k: int) -> float:
    """To screen one row against one centre."""
    instructions = -(-width * bits // 32) + k + {32: 2, 16: 5, 8: 7}[bits]
    return instructions * VECTOR_SECONDS / LANES


@functools.lru_cache(256)
def row_seconds(method: Method, count: int, width: int, k: int) -> float:
    """To search for one row, rechecks aside."""
    if method == SCAN:
        return count * scan_seconds(width) + 2e-9
    packing = 2e-9 + width * (8 if method.bits == 32 else 14) * VECTOR_SECONDS / LANES
    if method.pruned:
        count, packing = 2 * group_count(count) + count**0.75, 2 * packing + 1e-8
    return packing + count * screen_seconds(method.bits, width, k)


def prepare_seconds(method: Method, count: int, width: int) -> float:
    if method == SCAN:
        return 0.0
    packing = 5e-6 + count * (width * PACK_SECONDS + 4e-9)
    if not method.pruned:
        return packing
    pairs = 4 * count * group_count(count)
    return 3e-4 + 20 * packing + pairs * screen_seconds(method.bits, width, 1)


def call_seconds(method: Method, rows: int, count: int, width: int, k: int) -> float:
    """To search for `rows` rows, with the idle lanes and the rechecks that are usual."""
    if method == SCAN:
        return rows * row_seconds(method, count, width, k)
    idle = group_count(count) * TILE if method.pruned else -rows % TILE
    rechecks = {32: 0.0, 16: 0.05, 8: 1.1}[method.bits] * k * recheck_seconds(width)
    return (rows + idle) * row_seconds(method, count, width, k) + rows * rechecks


def precisions(width: int, by_distance: bool) -> list[int]:
    """The screens that can pay on this CPU. That for expectile loss needs float32 rows."""
    return (
        [32]
        + [16] * (by_distance and X86 and width >= 16)
        + [8] * (by_distance and VNNI and width >= 48)
    )


@functools.lru_cache(256)
def quick_choice(count: int, width: int, by_distance: bool) -> tuple[Method, float]:
    """A screen that needs no backing off, and the number of rows that repay preparing it."""
    fine = map(Method, precisions(width, by_distance)[:2])
    method = min(fine, key=lambda screen: call_seconds(screen, TILE, count, width, 1))
    saving = row_seconds(SCAN, count, width, 1) - row_seconds(method, count, width, 1)
    return method, prepare_seconds(method, count, width) / max(saving, 1e-30)


@functools.lru_cache(256)
def ranked(
    shape: tuple[int, int, int, int], by_distance: bool, prepared: frozenset[Method], calls: int
) -> tuple[Method, ...]:
    """Methods by expected time for (rows, centres, width, k), if `calls` share a preparation."""
    _, count, width, _ = shape
    screens = precisions(width, by_distance)
    pruned = [Method(bits, True) for bits in screens[:2] if by_distance and count >= 192]

    def seconds(method: Method) -> float:
        preparing = 0 if method in prepared else prepare_seconds(method, count, width)
        return call_seconds(method, *shape) + preparing / calls

    return tuple(sorted([*pruned, *map(Method, screens), SCAN], key=seconds))
