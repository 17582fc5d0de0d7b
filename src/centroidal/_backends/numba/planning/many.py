"""The plan for more neighbours than the other searches can keep in order."""

import numpy as np

from ...metrics import Metric
from ...protocol import Array, BlockCache, ForRanges, Query, Results
from ..cpu import TILE
from ..gate import admit_search
from ..kernels.many import new_lists, search_many
from ..kernels.workspace import WORKSPACE
from . import cost_model
from .methods import Methods

MOST_CENTERS = 2**19  # each takes 16 bytes a lane, in each thread


def suits(metric: Metric) -> bool:
    return not metric.tilted and len(metric.centers) <= MOST_CENTERS


class ManyPlan:
    best_rows = 4 * TILE

    def __init__(self, methods: Methods, k: int, for_ranges: ForRanges | None = None) -> None:
        self._centers = methods.metric.centers
        count, width = self._centers.shape
        self._method = cost_model.unplanned(count, width, False)[0]
        self._panel = methods.prepare(self._method, for_ranges)
        screening = cost_model.row_seconds(self._method, count, width, 32)
        self.row_seconds = screening + k * cost_model.recheck_seconds(width)

    def find(
        self, block: Array, query: Query, results: Results, cache: BlockCache | None = None
    ) -> int:
        centers, (count, width) = self._centers, self._centers.shape
        block = block.astype(np.float64, copy=False)  # once, and not for each of its neighbours
        raw, lists = admit_search(block, width, query, results), new_lists(count)
        kernel = search_many[block.dtype, centers.dtype, self._method.bits]
        invalid = kernel(block, centers, self._panel, query.k, raw, lists, WORKSPACE.scratch(width))
        return int(invalid) if invalid < len(block) else -1
