"""Turns the screen's bounds on squared distance into bounds on expectile loss.

For any `L <= |t|^2` and `|u| <= 1`, twice the loss is at least `L + sqrt(L) <u, t>`.
"""

from typing import Any, NamedTuple

import numpy as np

from ...error_bounds import FLOOR, TAME_CENTER, rounding_slack
from ...metrics import Metric
from ...protocol import Array
from ..cpu import STEP, TILE
from ..jit import Kernel, helper
from ..simd import dot_words, fma, full, item, load, load_block, spread, sqrt
from .pack import Scaling, word_count
from .screen import keep_keys, lower_bound
from .workspace import NORM


class Tilts(NamedTuple):
    words: Array  # float32: the index vectors, laid out as a panel's words
    offsets: Array  # float32: -<u, c> in the screen's coordinates
    penalties: Array  # float32: each centre's part of the rounding bound
    share: float  # of a row's squared length: its part


def tilts_of(metric: Metric, scaling: Scaling) -> Tilts | None:
    centers, indices = metric
    if indices is None:
        return None
    count, width = centers.shape
    steps = -(-count // STEP)
    tilts = Tilts(
        np.zeros((steps, width * STEP), np.float32),
        np.zeros(steps * STEP, np.float32),
        np.zeros(steps * STEP, np.float32),
        4 * rounding_slack(width),
    )
    _fill_tilts[None](centers, indices, scaling, tilts)
    return tilts


@Kernel
def _fill_tilts(centers: Array, indices: Array, scaling: Scaling, tilts: Tilts) -> None:
    for center in range(len(centers)):
        norm = along = 0.0
        for j in range(centers.shape[1]):
            shifted = (item(centers, (center, j)) - item(scaling.wide, (0, j))) * scaling.scale
            norm, along = norm + shifted * shifted, along + shifted * item(indices, (center, j))
            tilts.words[center // STEP, j * STEP + center % STEP] = item(indices, (center, j))
        tame = norm < TAME_CENTER / 2
        tilts.offsets[center] = -along if tame else 0
        tilts.penalties[center] = tilts.share * norm + FLOOR if tame else np.inf


@helper
def tilt_keys(
    tilts: Tilts, start: int, stop: int, lines: Array, work: Any, tile: int, depth: int
) -> None:
    """Replace the keys of steps `start:stop` with those of the loss, and sift them."""
    width, block = word_count(tilts.words), full(np.float32(0), TILE, STEP)
    penalty = load(work.terms, (tile, NORM), TILE) * tilts.share
    for step in range(start, stop):
        slot, along = (step - start) * STEP, spread(tilts.offsets, step * STEP, block)
        for word in range(width):
            row_words = load(lines, (tile * width + word) * TILE, TILE)
            along = dot_words(along, row_words, tilts.words, (step, word * STEP))
        squares = lower_bound(load_block(work.keys, slot, block))
        doubled = fma(sqrt(squares), along, squares - penalty) - spread(
            tilts.penalties, step * STEP, block
        )
        keep_keys(doubled * 0.5, work.keys, slot, depth, work)
