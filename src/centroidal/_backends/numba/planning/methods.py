"""Prepares a metric for each search method, and runs that method's kernel."""

from typing import Any

from ...metrics import Metric
from ...protocol import Array, BlockCache, ForRanges, Query, Results
from ..gate import admit_search
from ..kernels.expectile import Tilts, tilts_of
from ..kernels.flat import scan, search_all
from ..kernels.pack import Scaling
from ..kernels.panels import panel_of, scaling_of
from ..kernels.pruned import search_groups
from ..kernels.verify import UNLIMITED, Budget
from ..kernels.workspace import WORKSPACE
from .cost_model import SCAN, Method, tile_packing
from .pivot_index import index_of, route_of


class Methods:
    _scaling: Scaling | None = None
    _tilts: Tilts | None = None

    def __init__(self, metric: Metric) -> None:
        self.metric, (self._count, self._width) = metric, metric.centers.shape
        self.prepared: dict[Method, Any] = {}  # a panel, or if pruned a pivot index or None

    def prepare(self, method: Method, for_ranges: ForRanges | None = None) -> Any:
        if method not in self.prepared:
            centers = self.metric.centers
            if (scaling := self._scaling) is None:
                scaling = scaling_of(centers)
                self._tilts, self._scaling = tilts_of(self.metric, scaling), scaling
            if method.pruned:
                assert for_ranges is not None
                self.prepared[method] = index_of(centers, scaling, method.bits, for_ranges)
            else:
                sharing = tile_packing(for_ranges, centers.shape[1]) if for_ranges else None
                self.prepared[method] = panel_of(centers, scaling, method.bits, over_tiles=sharing)
        return self.prepared[method]

    def run(
        self,
        method: Method,
        block: Array,
        query: Query,
        results: Results,
        budget: Budget = UNLIMITED,
        cache: BlockCache | None = None,
    ) -> tuple[int, int]:
        """Search for leading rows of the block, within the budget.

        Returns how many are done, and the first invalid row or the row count.
        """
        centers, indices = metric = self.metric
        raw = admit_search(block, self._width, query, results)
        variant = (block.dtype, centers.dtype, indices is not None, method.bits)
        if method is SCAN:
            return len(block), scan[variant](block, metric, query, raw, WORKSPACE.record)
        prepared, scratch = self.prepare(method), WORKSPACE.scratch(self._width)
        outcome = (0, len(block))
        if not method.pruned:
            kernel = search_all[variant]
            outcome = kernel(block, metric, prepared, self._tilts, query, raw, budget, scratch)
        elif prepared:
            kernel, route = search_groups[variant], route_of(block, prepared, cache)
            outcome = kernel(block, route, metric, prepared, query, raw, budget, scratch)
        return outcome
