"""Row-by-row maps. BLAS would be faster, but its last bits vary with the CPU and the block."""

import numpy as np

from ..protocol import Array

VALUES = 2**16  # worked on at a time, to stay in cache
FEW_SUMS = 256  # with fewer, a NumPy call for each column costs more than its arithmetic


class Projection:
    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix

    @np.errstate(all="ignore")
    def apply(self, block: Array, out: Array) -> None:
        if out.size <= FEW_SUMS:
            for row, sums in zip(block, out, strict=True):
                sums[:] = np.add.accumulate(row[:, None] * self._matrix)[-1] + 0.0
            return
        step = max(min(VALUES // out.shape[1], 32 * VALUES // block.shape[1]), 8)
        for at in range(0, len(block), step):
            columns = np.ascontiguousarray(block[at : at + step].T, np.float64)
            sums, products = np.zeros((2, out.shape[1], columns.shape[1]))
            for column, factors in zip(columns, self._matrix[:, :, None], strict=True):
                sums += np.multiply(factors, column, out=products)
            out[at : at + step] = sums.T


@np.errstate(all="ignore")
def normalize(block: Array, out: Array) -> None:
    squares = np.square(block, out=out, dtype=np.float64).sum(axis=-1, keepdims=True)
    np.divide(
        block, np.where((squares > 0) & (squares < np.inf), np.sqrt(squares), np.nan), out=out
    )


@np.errstate(all="ignore")
def fill_residuals(block: Array, origin: Array, projected: Array, image: Array) -> None:
    step = max(VALUES // block.shape[1], 1)
    for at in range(0, len(block), step):
        rows, kept = block[at : at + step] - origin, projected[at : at + step] - image
        lost = np.square(rows, out=rows).sum(axis=-1) - np.square(kept, out=kept).sum(axis=-1)
        projected[at : at + step, -1] = np.sqrt(np.where(lost < 0, 0, lost))
