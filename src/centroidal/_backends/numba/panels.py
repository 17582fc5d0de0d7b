"""Prepares centres for the screen."""

from typing import Any

import numpy as np

from ..contract import Array, ForRanges
from .packing import Frame, Panel, choose_frame, pack_centers
from .target import STEP, TILE
from .workspace import WORKSPACE

ALL: Array = np.empty(0, np.int32)  # as a list of rows or centres: every one, in order
PACK_SECONDS = 2e-10  # for each value


def frame_of(centers: Array) -> Frame:
    origin, split = np.empty(centers.shape[1]), np.empty((2, centers.shape[1]), np.float32)
    return Frame(origin, split, choose_frame(centers.dtype, centers, origin, split))


def empty_panel(count: int, width: int, bits: int) -> tuple[Array, Array]:
    steps, per_word = -(-count // STEP), 32 // bits
    words = np.empty((steps, -(-width // per_word) * per_word * STEP), _DTYPES[bits])
    return words, np.empty((steps, 5 * STEP), np.float32)


def panel_of(
    centers: Array, frame: Frame, bits: int, run: ForRanges | None = None, chosen: Array = ALL
) -> Panel:
    """Pack the centres `chosen` as 32-bit floats or as 16- or 8-bit integers."""
    count, width = len(chosen) or len(centers), centers.shape[1]
    words, terms = empty_panel(count, width, bits)

    def pack(first_tile: int, last_tile: int) -> tuple[float, float]:
        start, stop = first_tile * TILE, min(last_tile * TILE, len(words) * STEP)
        extremes: tuple[float, float] = pack_centers(
            (centers.dtype, bits),
            *(centers, chosen, start, stop, frame, words, terms),
            *WORKSPACE.arrays(width),
        )
        return extremes

    tiles = -(-count // TILE)
    if run is None:
        return Panel(words, terms, *pack(0, tiles))
    largest, coarsest = zip(*run(pack, tiles, TILE * width * PACK_SECONDS), strict=True)
    return Panel(words, terms, max(largest), max(coarsest))


_DTYPES: dict[int, np.dtype[Any]] = {
    32: np.dtype(np.float32),
    16: np.dtype(np.int16),
    8: np.dtype(np.int8),
}
