"""Fills the compile cache, by running a small job of every kind."""

from typing import Any, get_args

import numpy as np

from .. import _backends
from .._backends.metrics import Metric
from .._clustering.api import expectile_clustering, kmeans
from .._clustering.coordinates import MetricName
from .._labelling.labeller import Labeller
from .._runtime.settings import config
from .._selection.duplicates import near_duplicates

DTYPES = ("float32", "float64", "float16", "uint8", "int8")
SHORT: dict[str, Any] = {"max_iter": 2, "random_state": 0}


def compile_kernels(dtype: str) -> None:
    """All that rows of this dtype may need on this CPU."""
    backend: Any = _backends.load("numba")
    with config(backend="numba"):
        for width in (8, 64):  # wide rows have other screens
            rows = np.random.default_rng(0).uniform(1, 100, (3000, width)).astype(dtype)
            _run_jobs(rows)
            # Cosine and PCA hand the search float64 rows, and a fit has float64 centres.
            centers = rows[:300].astype(float)
            for block in (rows, rows.astype(float)):
                for metric in map(Metric, (centers, centers.astype(np.float32))):
                    backend.compile_searches(block, metric)
                backend.compile_searches(block, Metric(centers, np.zeros_like(centers)))
            # A cosine fit's samples are float32.
            backend.compile_searches(rows.astype(np.float32), Metric(centers))
            kmeans(rows.astype(np.float32), 3, effort="thorough", **SHORT)


def _run_jobs(rows: Any) -> None:
    for some in (rows, rows[:300]):
        kmeans(some, 200, init="k-means++", **SHORT)
    kmeans(rows, 3, effort="thorough", **SHORT)
    expectile_clustering(rows, 3, effort="quick", **SHORT)
    for metric in get_args(MetricName):
        for pca in (None, 4, rows.shape[1] - 1):
            Labeller.fit(rows, 3, metric=metric, pca=pca, coverage=0.5, **SHORT).pick(rows, 900)
        near_duplicates(rows, 0, metric=metric)
