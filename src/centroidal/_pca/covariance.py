"""The covariance of rows: DECAF's formula in memory, or a streamed sum of blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backends.forking import no_fork
from .._backends.protocol import Array, is_block
from .._rows.dask_partitions import partitions_to_fit
from .._rows.partitions import Partition, Partitions
from .._runtime.arguments import whole_number
from .._runtime.blas import serial_blas
from .._runtime.pool import for_ranges, map_ranges
from .._runtime.settings import active_threads, config

MAX_PCA_WIDTH = 16_384  # the matrix takes 2 GB
BLOCK_BYTES = 2**27  # of centred rows, over all threads


def pca_partitions(rows: Any) -> Partitions:
    partitions = partitions_to_fit(rows, "rows")
    if len(partitions.shape) != 1 or partitions.count < 2:
        raise ValueError(
            f"rows must be 2-D with at least 2 rows, not {(*partitions.shape, partitions.width)}"
        )
    return partitions


def covariance_of(rows: Any, partitions: Partitions, block_rows: int | None) -> tuple[Array, int]:
    """The covariance, and how many rows went into it. It is exactly zero for constant rows."""
    if partitions.width > MAX_PCA_WIDTH:
        raise ValueError(f"PCA takes at most {MAX_PCA_WIDTH:,} columns, not {partitions.width:,}")
    in_memory = (
        isinstance(partitions.source, np.ndarray)
        and is_block(partitions.source)
        and rows is not None
        and not isinstance(rows, np.memmap)
    )
    if block_rows is not None:
        block_rows = whole_number(block_rows, "block_rows", 1)
    elif in_memory and partitions.source.dtype == np.float64:
        covariance = _in_memory(partitions.source)
        if covariance is not None:
            return covariance, partitions.count
    first = partitions.take(np.arange(min(partitions.count, 63)))
    origin = np.sort(first.astype(np.float64), axis=0)[len(first) // 2]
    counts, totals, products = zip(
        *partitions.each(_scatter, origin, block_rows, read_only=True), strict=True
    )
    count, covariance = sum(counts), _total(products)
    mean = _total(totals) / count
    with np.errstate(all="ignore"):
        covariance /= count
        covariance -= np.outer(mean, mean)
    if not np.isfinite(covariance).all():
        raise ValueError("rows are too large: their covariance overflows float64")
    return covariance, count


def _total(arrays: Sequence[Array]) -> Array:
    for array in arrays[1:]:
        np.add(arrays[0], array, out=arrays[0])
    return arrays[0]


@np.errstate(all="ignore")
def _in_memory(rows: Array) -> Array | None:
    """DECAF's bits; None where the streamed pass has a fault to report."""
    mean, centred = rows.mean(axis=0), np.empty_like(rows)
    for_ranges(
        lambda a, b: np.subtract(rows[a:b], mean, out=centred[a:b]), len(rows), 5e-10 * len(mean)
    )
    with no_fork():
        covariance: Array = np.dot(centred.T, centred) / len(rows)
    # The mean of equal values is rounded, so constant rows leave a trace of variance.
    constant = (rows[0] == rows[-1]).all() and not np.ptp(rows, axis=0).any()
    return covariance if np.isfinite(covariance).all() and not constant else None


def _scatter(
    partition: Partition, origin: Array, block_rows: int | None
) -> tuple[int, Array, Array]:
    """A pass: the count, sum and summed outer products of rows about `origin`."""
    rows, width = partition.rows, partition.rows.width
    # Narrow blocks stay in cache; wide ones must be long, to repay adding a D x D matrix.
    size = block_rows or min(max(2**16 // width, 8 * width), 2**23 // width)
    run = rows.whole_chunks(size * (1 if block_rows else max(2**20 // (size * width), 1)))
    threads = min(active_threads(), max(BLOCK_BYTES // (8 * width * max(size, width // 2)), 1))
    sums: list[Any] = []

    @np.errstate(all="ignore")
    def scatter(start: int, stop: int) -> list[Any]:
        block = rows.block(start, stop)
        if len(partition.weights):
            block = block[partition.weights[start:stop] > 0]
        total, products = np.zeros(width), None
        for at in range(0, len(block), size):
            centred = block[at : at + size] - origin
            with no_fork():
                total += np.ones(len(centred)) @ centred
                product = np.dot(centred.T, centred)
            products = product if products is None else _total([products, product])
        if not np.isfinite(total).all():
            rows.check(start, rows.block(start, stop))
        return [len(block), total, np.zeros((width, width)) if products is None else products]

    @np.errstate(all="ignore")
    def merge(partial: list[Any]) -> None:
        if not sums:
            sums.extend(partial)
            return
        for which, value in enumerate(partial):
            sums[which] += value

    # With too few blocks to keep our threads busy, BLAS keeps its own.
    ours = threads == active_threads() and rows.count >= 4 * threads * run
    with config(threads=threads if ours else 1), serial_blas(ours or active_threads() == 1):
        map_ranges(scatter, rows.count, run, merge)
    return sums[0], sums[1], sums[2]
