"""Turns the screen's bounds on squared distance into bounds on expectile loss.

For any `L <= |t|^2` and `|u| <= 1`, twice the loss is at least `L + sqrt(L) <u, t>`.
"""

from typing import Any, NamedTuple

import numpy as np

from .. import bounds
from ..contract import Array
from .jit import helper
from .packing import Frame, word_count
from .screen import keep_keys, lower_bound
from .simd import dot_words, fma, full, load, load_block, spread, sqrt
from .target import STEP, TILE
from .workspace import NORM


class Tilts(NamedTuple):
    words: Array  # float32: the index vectors, laid out as a panel's words
    offsets: Array  # float32: -<u, c> in the screen's coordinates
    penalties: Array  # float32: each centre's part of the rounding bound
    share: float  # of a row's squared length: its part


def tilts_of(centers: Array, indices: Array, frame: Frame) -> Tilts:
    count, width = centers.shape
    padded, share = -(-count // STEP) * STEP, 4 * bounds.rounding_slack(width)
    words, (offsets, penalties) = (
        np.zeros((padded, width), np.float32),
        np.zeros((2, padded), np.float32),
    )
    with np.errstate(all="ignore"):
        shifted = (centers - frame.origin) * frame.scale
        norms = np.einsum("ij,ij->i", shifted, shifted)
        tame = norms < bounds.TAME_CENTER / 2
        words[:count] = indices
        offsets[:count] = np.where(tame, -np.einsum("ij,ij->i", shifted, indices), 0)
        penalties[:count] = np.where(tame, share * norms + bounds.FLOOR, np.inf)
    words = np.ascontiguousarray(words.reshape(-1, STEP, width).transpose(0, 2, 1))
    return Tilts(words.reshape(len(words), -1), offsets, penalties, share)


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
