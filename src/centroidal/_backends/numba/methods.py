"""The search methods and what each is expected to cost. Costs steer speed, never an answer."""

from typing import NamedTuple

from .grouping import group_count
from .panels import PACK_SECONDS
from .target import LANES, TILE, VNNI, X86

VECTOR_SECONDS = 1.5e-10  # one vector instruction


class Method(NamedTuple):
    bits: int  # of the screen: 32 for floats, 16 or 8 for integers; 64 is the plain scan
    pruned: bool = False


SCAN, FLOAT32 = Method(64), Method(32)


def scan_seconds(width: int) -> float:
    """To measure one row against one centre."""
    return 2e-9 + width * 1.2e-9 / LANES


def recheck_seconds(width: int) -> float:
    return 1e-8 + 1.5 * scan_seconds(width)


def screen_seconds(bits: int, width: int, k: int) -> float:
    """To screen one row against one centre."""
    instructions = -(-width * bits // 32) + k + {32: 2, 16: 5, 8: 7}[bits]
    return instructions * VECTOR_SECONDS / LANES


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
    rechecks = {32: 0.0, 16: 0.05, 8: 3.0}[method.bits] * k * recheck_seconds(width)
    return (rows + idle) * row_seconds(method, count, width, k) + rows * rechecks


def candidates(count: int, width: int) -> list[Method]:
    """The methods that can pay on this CPU for this shape."""
    precisions = [32] + [16] * (X86 and width >= 16) + [8] * (VNNI and width >= 48)
    pruned = [Method(bits, True) for bits in precisions[:2] if count >= 192]
    return [*pruned, *map(Method, precisions), SCAN]
