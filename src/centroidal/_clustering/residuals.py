"""Per-cluster sums of residuals over a whole data set."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import Array
from .._backends.sums import ResidualSums, total_of, zero_residual_sums
from .._rows.mapped import RowMap, UnitLength, apply_maps
from .._rows.partitions import Partition, Partitions
from .._rows.runs import sum_blocks
from .._runtime.settings import active_backend
from .coordinates import Coordinates

RUN_VALUES = 2**20  # fixes where partial sums meet, and so their bits


def run_length(width: int, clusters: int) -> int:
    return max(RUN_VALUES // width, 8 * clusters)


def _sum_partition(partition: Partition, metric: Metric, together: bool) -> ResidualSums:
    rows, backend, (count, width) = partition.rows, active_backend(), metric.centers.shape

    def add(start: int, block: Array, sums: ResidualSums) -> None:
        span = slice(start, start + len(block))
        clusters = np.zeros(len(block), np.int32) if together else partition.kept.assignments[span]
        bad = backend.add_residuals(block, clusters, partition.weights[span], metric, sums)
        if bad >= 0:
            error = rows.invalid(start + bad)
            if 0 <= clusters[bad] < count:
                raise error
            raise error.but(cause=f"has an assignment that is neither -1 nor in range({count})")

    zeros = partial(zero_residual_sums, count, width)
    return sum_blocks(rows, run_length(width, count), zeros, add)


def residual_sums(
    partitions: Partitions, maps: Sequence[RowMap], metric: Metric, *, together: bool = False
) -> ResidualSums:
    """Over all rows, by the assignments that the partitions hold or `together` as one cluster."""
    results = partitions.each(_sum_partition, metric, together, maps=maps, read_only=True)
    total: ResidualSums = total_of(results or [zero_residual_sums(*metric.centers.shape)])
    check_sums(np.concatenate(total, axis=None))
    return total


def class_means(
    partitions: Partitions, coordinates: Coordinates, classes: Array, count: int
) -> Array:
    """In the coordinates of centres. Rows of class -1 are left out."""
    width = apply_maps(np.zeros((1, partitions.width)), coordinates.of_rows).shape[1]
    partitions.give("assignments", classes, lambda values: values.astype(np.int32))
    zeros = np.zeros((count, width))  # about zero, and with no tilt, residuals are the rows
    sums = residual_sums(partitions, coordinates.of_rows, Metric(zeros, zeros))
    return apply_maps(sums.vector / sums.weight[:, None], [UnitLength()] * coordinates.spherical)


def check_sums(sums: Array) -> None:
    if np.count_nonzero(np.isfinite(sums)) < sums.size:
        raise ValueError("the rows or weights are too large: their sums overflow float64")
