"""The order in which NumPy adds an axis. The kernels follow it, but NumPy does not document it."""

import numpy as np

from .protocol import Array


def _in_kernel_order(terms: Array) -> Array:
    """Sums along the last axis, as docs/exactness.md describes."""
    count = terms.shape[-1]
    if count > 128:
        half = count // 16 * 8
        return np.asarray(_in_kernel_order(terms[:, :half]) + _in_kernel_order(terms[:, half:]))
    whole = count // 8 * 8
    total = np.zeros(len(terms))
    if whole:
        sums = np.add.accumulate(terms[:, :whole].reshape(len(terms), -1, 8), axis=1)[:, -1]
        for _ in range(3):
            sums = sums[:, ::2] + sums[:, 1::2]
        total = sums[:, 0]
    for column in terms.T[whole:]:
        total = total + column
    return total


def numpy_adds_in_kernel_order() -> bool:
    """Tries each branch of the order, and a row past the 8,192 items of NumPy's buffer."""
    terms = 1 / np.arange(1.0, 16 * 8300 + 1)
    samples = (terms[: 16 * width].reshape(16, width) for width in (7, 101, 8300))
    return all(np.array_equal(rows.sum(axis=-1), _in_kernel_order(rows)) for rows in samples)
