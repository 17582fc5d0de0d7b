"""A small block is packed once, since packing it costs more than screening a few centres."""

import numpy as np

from ..metrics import Metric
from ..protocol import Array, Query, Results
from .cpu import TILE
from .gate import admit, admit_search
from .kernels.expectile import tilts_of
from .kernels.flat import search_all
from .kernels.panels import panel_of, scaling_of
from .kernels.seeding_costs import reduce_costs
from .kernels.verify import UNLIMITED
from .kernels.workspace import RECORD, WORKSPACE, Scratch, new_lines
from .screens import screens_for

LEAST_QUANTISED = 32  # columns; below, few centres do not repay an integer screen's dearer keys


class PackedBlock:
    def __init__(self, block: Array) -> None:
        width = block.shape[1]
        admit(block, width)
        self._block, self._scaling = block, scaling_of(block)
        self._bits = (
            min(screens_for(width, False, coarse=False)) if width >= LEAST_QUANTISED else 32
        )
        self._packed: dict[int, Scratch] = {}  # for each screen that has run

    def _scratch(self, bits: int) -> Scratch:
        """The first kernel that is given it packs the rows, and later ones find them there."""
        if bits in self._packed:  # Dask may bring the block to another thread, with its own record
            lines, _, terms, _ = self._packed[bits]
            return Scratch(lines, WORKSPACE.record, terms, True)
        rows, width = self._block.shape
        tiles, words = -(-rows // TILE), -(-width * bits // 32)
        terms = np.empty((tiles, RECORD["terms"].shape[1] * TILE), np.float32)
        empty = Scratch(new_lines(tiles * words, width), WORKSPACE.record, terms)
        self._packed[bits] = empty
        return empty

    def find(self, metric: Metric, query: Query, results: Results) -> int:
        block, centers, tilted = self._block, metric.centers, metric.tilted
        raw = admit_search(block, centers.shape[1], query, results)
        bits = 32 if tilted else self._bits
        panel, tilts = panel_of(centers, self._scaling, bits), tilts_of(metric, self._scaling)
        kernel, scratch = search_all[block.dtype, centers.dtype, tilted, bits], self._scratch(bits)
        invalid: int = kernel(block, metric, panel, tilts, query, raw, UNLIMITED, scratch)[1]
        return invalid if invalid < len(block) else -1

    def reduce_costs(self, centers: Array, costs: Array, weights: Array, gains: Array) -> None:
        admit(self._block, centers.shape[1])
        panel, scratch = panel_of(centers, self._scaling, self._bits), self._scratch(self._bits)
        reduce_costs(self._block, centers, panel, costs, weights, gains, scratch)
