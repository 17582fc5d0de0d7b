"""A small block is packed once, since packing it costs more than screening a few centres."""

import functools

import numpy as np

from ..contract import NEAREST, UNUSED, Array, new_answers, winners_question
from .flat import search_all
from .improving import improve
from .methods import UNLIMITED, precisions
from .packing import Memo, Panel
from .panels import ALL, empty_panel, frame_of, pack_centers
from .search import BYTES
from .target import STEP, TILE
from .tilted import tilts_of
from .workspace import RECORD, WORKSPACE, new_lines

_winners_question = functools.lru_cache(1)(winners_question)


class Revisited:
    def __init__(self, block: Array, tilted: bool = False) -> None:
        rows, width = block.shape
        self._bits = 16 if 16 in precisions(width, not tilted) and width >= 32 else 32
        self._block = block
        self._frame = frame_of(block)
        tiles, words = -(-rows // TILE), -(-width * self._bits // 32)
        terms = np.empty((tiles, RECORD["terms"].shape[1] * TILE), np.float32)
        self._memo, self._filled = Memo(terms, False), Memo(terms, True)
        self._lines = new_lines(tiles * words, width)
        self._panels: dict[int, tuple[Array, Array]] = {}

    def _panel(self, centers: Array) -> Panel:
        (count, width), bits = centers.shape, self._bits
        steps = -(-count // STEP)
        if steps not in self._panels:
            self._panels[steps] = empty_panel(count, width, bits)
        arrays, scratch = self._panels[steps], WORKSPACE.arrays(width)
        extremes = pack_centers(
            (centers.dtype, bits), centers, ALL, 0, steps * STEP, self._frame, *arrays, *scratch
        )
        return Panel(*arrays, *extremes)

    def assign(self, centers: Array, indices: Array | None, winners: Array) -> int:
        block, frame, bits = self._block, self._frame, self._bits
        tilts, question, losses = None, _winners_question(len(centers)), UNUSED
        if indices is not None:
            tilts = tilts_of(centers, indices, frame)
            question, losses = NEAREST, np.empty(len(block))
        answers = new_answers((winners.view(BYTES), losses, UNUSED))
        invalid: int = search_all(
            (block.dtype, centers.dtype, bits, indices is None),
            *(block, centers, indices, frame, self._panel(centers), tilts),
            *(question, answers, winners.itemsize, UNLIMITED),
            *(self._memo, self._lines, WORKSPACE.record),
        )[1]
        self._memo = self._filled
        return invalid if invalid < len(block) else -1

    def improve(self, centers: Array, limits: Array, weights: Array, gains: Array) -> None:
        block, frame, bits = self._block, self._frame, self._bits
        improve(
            (block.dtype, centers.dtype, bits),
            *(block, centers, frame, self._panel(centers), limits, weights, gains),
            *(self._memo, self._lines, WORKSPACE.record),
        )
        self._memo = self._filled
