"""The full matrix of distances. Unlike labels, it is right only to rounding."""

from typing import Any

import numpy as np

from .._backends.forking import no_fork
from .._backends.protocol import Array
from .._rows.rows import Rows
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .._runtime.public import public_call

# A squared distance under this share of the row's squared length may have lost too many digits.
CANCELLED = {np.float64: 2.0**-8, np.float32: 2.0**-24}
VALUES = 2**16  # worked on at a time


@public_call
def all_distances(data: Any, centers: Array, dtype: Any) -> Array:
    """By `|x|^2 - 2 x.c + |c|^2` about the centres' mean; where that cancels, term by term."""
    rows, origin = Rows(data, "X"), centers.mean(axis=0, dtype=np.float64)
    shifted, out = centers - origin, np.empty((rows.count, len(centers)), dtype)
    weights, norms = -2 * shifted.T, np.einsum("ij,ij->i", shifted, shifted)

    @np.errstate(all="ignore")
    def fill(start: int, stop: int) -> None:
        block = rows.block(start, stop)
        moved = block - origin
        own = np.einsum("ij,ij->i", moved, moved)[:, None]
        if not (own < np.inf).all():
            raise rows.invalid(start + int((own < np.inf).argmin()))
        with no_fork():
            squares = moved @ weights
        squares += norms
        squares += own
        unsure, step = np.flatnonzero(squares < CANCELLED[dtype] * own), VALUES // rows.width
        for at in range(0, len(unsure), step):
            row, center = np.divmod(unsure[at : at + step], len(centers))
            steps = np.subtract(block[row], centers[center], dtype=np.float64)
            squares[row, center] = np.einsum("ij,ij->i", steps, steps)
        np.sqrt(squares, out=out[start:stop])

    size = max(VALUES // (len(centers) + rows.width), 256)
    with serial_blas(rows.count > size):
        map_ranges(fill, rows.count, size)
    return out
