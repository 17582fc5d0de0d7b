"""A small block is packed once, since packing it costs more than screening a few centres."""

import numpy as np

from ..contract import UNUSED, Array, new_answers, winners_question
from .flat import search_all
from .methods import UNLIMITED, precisions
from .packing import Panel
from .panels import ALL, empty_panel, frame_of, pack_centers
from .search import BYTES
from .target import STEP, TILE
from .workspace import RECORD, WORKSPACE, new_lines


class Revisited:
    def __init__(self, block: Array, count: int) -> None:
        rows, width = block.shape
        self._bits = 16 if 16 in precisions(width, True) and width >= 32 else 32
        self._block = block
        self._frame = frame_of(block)
        self._question = winners_question(count)
        self._panel = empty_panel(count, width, self._bits)
        self._places, self._packed = len(self._panel[0]) * STEP, False
        tiles, words = -(-rows // TILE), self._panel[0][0].nbytes // (4 * STEP)
        self._memo = np.empty((tiles, RECORD["terms"].shape[1] * TILE), np.float32)
        self._lines = new_lines(tiles * words, width)

    def assign(self, centers: Array, winners: Array) -> int:
        block, frame, bits = self._block, self._frame, self._bits
        lines, record = WORKSPACE.arrays(block.shape[1])
        extremes = pack_centers(
            (centers.dtype, bits), centers, ALL, 0, self._places, frame, *self._panel, lines, record
        )
        answers = new_answers((winners.view(BYTES), UNUSED, UNUSED))
        invalid: int = search_all(
            (block.dtype, centers.dtype, bits, True),
            *(block, centers, None, frame, Panel(*self._panel, *extremes), None),
            *(self._question, answers, winners.itemsize, UNLIMITED),
            *(self._memo, self._packed, self._lines, record),
        )[1]
        self._packed = True
        return invalid if invalid < len(block) else -1
