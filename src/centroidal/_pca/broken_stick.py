"""The broken-stick rule for how many principal axes to keep."""

import functools

import numpy as np

from .._backends.protocol import Array
from .._rows.types import Floats, RowsLike
from .._runtime.arguments import whole_number


def broken_stick(segments: int) -> Floats:
    """The expected lengths, longest first, of a unit stick broken into `segments` at random.

    Returns a float64 array of shape `(segments,)`. Fewer than one segment is a `ValueError`.
    """
    return _shares(whole_number(segments, "segments", 1)).copy()


@functools.lru_cache(8)
def _shares(count: int) -> Array:
    # Each suffix has a sum of its own, as in DECAF; a running sum would round differently.
    reciprocals = 1 / np.arange(1, count + 1)
    return np.array([np.sum(reciprocals[k:]) for k in range(count)]) / count


def broken_stick_dim(eigenvalues: RowsLike) -> int:
    """How many eigenvalues have at least their broken-stick share; not only the leading run.

    `eigenvalues` must be 1-D, not empty, finite and descending, or it is a `ValueError`.
    """
    values = np.asarray(eigenvalues, np.float64)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"eigenvalues must be 1-D and not empty, not of shape {values.shape}")
    if not np.isfinite(values).all() or (np.diff(values) > 0).any():
        raise ValueError("eigenvalues must be finite and in descending order")
    with np.errstate(invalid="ignore", divide="ignore"):
        return int(np.sum(broken_stick(len(values)) <= values / np.sum(values)))
