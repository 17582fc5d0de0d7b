"""The k nearest centres."""

from typing import Any

import numpy as np

from .. import _backends
from .._backends.contract import UNUSED, Answers
from .._rows.rows import Rows, is_block
from .._runtime.settings import active_backend, whole_number
from .engine import ask, check_width, checked_centers, neighbours_question


def nearest(rows: Any, centers: Any, k: int = 1) -> tuple[Any, Any]:
    """Each row's `k` nearest centres, nearest first, ties by lowest index.

    `rows` is `(..., d)` and `centers` is `(K, d)`. Returns int64 indices and float64 squared
    distances, both `(..., k)`, with the bits of the float64 definition.
    """
    centers = checked_centers(centers)
    k = whole_number(k, "k", 1, len(centers))
    backend = active_backend()
    if k > backend.MAX_NEIGHBOURS:
        backend = _backends.load("numpy")
    search, question = backend.Search(centers), neighbours_question(k)
    if is_block(rows) and len(rows) <= search.quick_rows and rows.shape[1] == centers.shape[1]:
        indices, distances = np.empty((len(rows), k), np.int64), np.empty((len(rows), k))
        if search.answer(rows, question, Answers(indices.ravel(), distances.ravel(), UNUSED)) < 0:
            return indices, distances
    source = Rows(rows)
    check_width(source, centers.shape[1], " from the centres")
    indices, distances = ask(search, source, question, (np.int64, np.float64))
    return indices, distances
