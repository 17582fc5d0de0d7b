"""Row-by-row maps."""

import numpy as np

from ..contract import Array

VALUES = 2**16  # widened at a time


class Projection:
    def __init__(self, matrix: Array, in_order: bool) -> None:
        self._matrix, self._in_order = matrix, in_order

    @np.errstate(all="ignore")
    def apply(self, block: Array, out: Array) -> None:
        step = max(VALUES // block.shape[1], 64)
        for at in range(0, len(block), step):
            rows, sums = block[at : at + step].astype(np.float64, copy=False), out[at : at + step]
            if not self._in_order:
                np.matmul(rows, self._matrix, out=sums)
                continue
            sums[:] = 0
            for column, factors in zip(rows.T, self._matrix, strict=True):
                sums += column[:, None] * factors


@np.errstate(all="ignore")
def normalize(block: Array, out: Array) -> None:
    squares = np.square(block, out=out, dtype=np.float64).sum(axis=-1, keepdims=True)
    np.divide(
        block, np.where((squares > 0) & (squares < np.inf), np.sqrt(squares), np.nan), out=out
    )
