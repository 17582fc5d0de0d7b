"""The row-wise job that puts a query to a back end's search."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import _backends
from .._backends.metrics import Metric
from .._backends.protocol import NEIGHBOURS, Array, Backend, Plan, Query, Results, Search
from .._runtime.pool import for_ranges
from .._runtime.prepared import PerBackend
from .._runtime.settings import active_backend
from .driver import BlockPlan, Fill, RowJob
from .rows import Rows


def _search(backend: Backend, metric: Metric, k: int) -> Search:
    return (backend if k <= backend.MAX_NEIGHBOURS else _backends.load("numpy")).Search(metric)


def _fill(search: Search | Plan, query: Query, block: Array, results: Sequence[Array]) -> int:
    return search.find(block, query, Results(*results))


class SearchJob(RowJob):
    """Its results are the fields of `Results` that the query fills, of these dtypes."""

    def __init__(self, metric: Metric, query: Query, dtypes: tuple[Any, ...]) -> None:
        self.query, self.dtypes, self.width = query, dtypes, metric.centers.shape[1]
        self.searches = PerBackend(_search, metric, query.k)
        self.reads = (metric.centers,)
        if query.kind == NEIGHBOURS:
            self.each = (query.k,)

    def small_fill(self, count: int) -> Fill | None:
        search = self.searches[active_backend()]
        return partial(_fill, search, self.query) if count <= search.small_rows else None

    def plan(self, rows: Rows) -> BlockPlan:
        plan = plan_for(self.searches[active_backend()], rows, self.query.k)
        return BlockPlan(partial(_fill, plan, self.query), plan.row_seconds, plan.best_rows)


def plan_for(search: Search, rows: Rows, k: int) -> Plan:
    return search.plan(rows.count, k, rows.sample, for_ranges)


def neighbours_job(metric: Metric, k: int, dtype: Any = np.int64) -> SearchJob:
    """For each row, the `k` centres of least distance or loss, and those values."""
    return SearchJob(metric, Query(NEIGHBOURS, k), (dtype, np.float64))
