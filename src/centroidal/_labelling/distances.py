"""The full matrix of distances. Unlike labels, it is right only to float64 rounding."""

from typing import Any

import numpy as np

from .._backends.contract import Array
from .._rows.rows import Rows
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges


def all_distances(data: Any, centers: Array, dtype: Any) -> Array:
    rows, origin = Rows(data, "X"), centers.mean(axis=0, dtype=np.float64)
    shifted, out = centers - origin, np.empty((rows.count, len(centers)), dtype)
    weights, norms = -2 * shifted.T, np.einsum("ij,ij->i", shifted, shifted)

    @np.errstate(all="ignore")
    def fill(start: int, stop: int) -> None:
        block = rows.block(start, stop) - origin
        own = np.einsum("ij,ij->i", block, block)
        if not (own < np.inf).all():
            raise rows.invalid(start + int((own < np.inf).argmin()))
        squares = block @ weights
        squares += norms
        squares += own[:, None]
        np.sqrt(np.maximum(squares, 0, out=squares), out=out[start:stop])

    size = max(2**16 // (len(centers) + rows.width), 256)
    with serial_blas(rows.count > size):
        map_ranges(fill, rows.count, size)
    return out
