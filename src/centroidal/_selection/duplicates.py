"""For each row, the first earlier one that is nearly the same."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backends.protocol import Array
from .._clustering.coordinates import MetricName, coordinates_of_metric
from .._rows.adapters import in_memory
from .._rows.held import held, unpacked_rows
from .._rows.mapped import mapped
from .._rows.ranking import positions_by_value
from .._rows.rows import Rows, check_finite
from .._rows.types import RowsLike
from .._runtime.arguments import at_least_zero
from .._runtime.blas import serial_blas
from .._runtime.pool import for_ranges
from .._runtime.public import public_call
from .._runtime.settings import active_backend
from .leaves import LEAF_ROWS, first_within


@public_call
def near_duplicates(
    rows: RowsLike,
    threshold: float,
    *,
    metric: MetricName = "euclidean",
    labels: RowsLike | None = None,
) -> NDArray[np.int64]:
    """For each row, the first earlier row within a squared distance, by the float64 definition.

    `rows[near_duplicates(rows, threshold) < 0]` holds no two rows that close.

    Parameters
    ----------
    rows : rows of shape (..., d)
    threshold : float
        The greatest squared distance that counts; 0 finds exact repeats.
    metric : {"euclidean", "cosine"}
        "cosine" scales rows to unit length first. A similarity `s` is a threshold of `2 - 2 * s`.
    labels : integer array of shape (...), optional
        Compare only rows of the same label, which is far faster. Those labelled -1 are one group.

    Returns
    -------
    int64 array of shape (...)
        That row's flat position, or -1 if there is none.

    Raises
    ------
    ValueError
        For a bad argument, or an invalid row, which it names.
    TypeError
        If the rows are not real numbers.
    """
    threshold = at_least_zero(threshold, "threshold")
    given, maps = Rows(rows), coordinates_of_metric(metric).of_rows
    groups = _groups(labels, given.shape)
    firsts = np.full(given.count, -1, np.int64)
    if not given.count:
        return firsts.reshape(given.shape)
    if not isinstance(given.source, np.ndarray):  # rows are wanted in any order
        given = unpacked_rows(given)
    source = mapped(given, maps)
    check_finite(source)

    def search(start: int, stop: int) -> None:
        for positions in groups[start:stop]:
            found = first_within(_members(source, positions), threshold)
            firsts[positions] = np.where(found < np.arange(len(found)), positions[found], -1)

    # Small groups share the threads out among them; a large one uses them all itself.
    small = sum(len(positions) <= 2 * LEAF_ROWS for positions in groups)
    pairs = sum(len(positions) ** 2 for positions in groups[:small]) / max(small, 1)
    with serial_blas():
        if small:
            seconds = 1e-4 + pairs * active_backend().search_seconds(1000, source.width) / 1000
            for_ranges(search, small, seconds)
        search(small, len(groups))
    return firsts.reshape(given.shape)


def _groups(labels: Any, shape: tuple[int, ...]) -> list[Array]:
    """The positions of each label that several rows have, smallest group first."""
    if labels is None:
        return [np.arange(math.prod(shape))]
    values = in_memory(labels, "labels")
    if values.shape != shape or values.dtype.kind not in "iub":
        raise ValueError(
            f"labels must be integers of shape {shape}, not {values.dtype} {values.shape}"
        )
    groups = positions_by_value(values.ravel(), np.unique(values))
    return sorted((group for group in groups if len(group) > 1), key=len)


def _members(rows: Rows, positions: Array) -> Array:
    if rows.in_place and len(positions) == rows.count:
        return rows.block(0, rows.count)
    if len(positions) <= 2 * LEAF_ROWS:
        return rows.take(positions)
    return held(rows, len(positions), lambda start, stop: rows.take(positions[start:stop]))
