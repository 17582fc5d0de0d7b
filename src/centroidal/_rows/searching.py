"""The row-wise job that puts a query to a back end's search."""

from typing import Any

import numpy as np

from .. import _backends
from .._backends.metrics import Metric
from .._backends.protocol import NEIGHBOURS, Backend, Query, Search
from .._runtime.prepared import PerBackend
from .driver import RowJob


def _search(backend: Backend, metric: Metric, k: int) -> Search:
    return (backend if backend.can_find(metric, k) else _backends.load("numpy")).Search(metric)


def search_job(metric: Metric, query: Query, dtypes: tuple[Any, ...]) -> RowJob:
    job = RowJob(PerBackend(_search, metric, query.k), query, metric.centers.shape[1], dtypes)
    job.reads = (metric.centers,)
    if query.kind == NEIGHBOURS:
        job.each = (query.k,)
    return job


def neighbours_job(metric: Metric, k: int, dtype: Any = np.int64) -> RowJob:
    """For each row, the `k` centres of least distance or loss, and those values."""
    return search_job(metric, Query(NEIGHBOURS, k), (dtype, np.float64))
