"""Per-cluster sums of residuals over a whole data set."""

from collections.abc import Sequence

import numpy as np

from .._backends.contract import Array
from .._rows.mapped import RowMap
from .._rows.parts import Part, Parts, sum_blocks
from .._runtime.settings import active_backend

RUN_VALUES = 2**20  # fixes where partial sums meet, and so their bits


def run_length(width: int, clusters: int) -> int:
    return max(RUN_VALUES // width, 8 * clusters)


def _residual_pass(part: Part, centers: Array, indices: Array | None, together: bool) -> Array:
    rows, backend, weights = part.rows, active_backend(), part.weights

    def add(start: int, block: Array, sums: Array) -> None:
        span = slice(start, start + len(block))
        clusters = np.zeros(len(block), np.int32) if together else part.state["assignments"][span]
        bad = backend.residual_sums(block, clusters, weights[span], centers, indices, sums)
        if bad >= 0:
            error = rows.invalid(start + bad)
            if 0 <= clusters[bad] < len(centers):
                raise error
            raise error.because(
                f"has an assignment that is neither -1 nor in range({len(centers)})"
            )

    size = run_length(rows.width, len(centers))
    return sum_blocks(rows, size, (len(centers), rows.width + 4), add)


def residual_sums(
    parts: Parts,
    maps: Sequence[RowMap],
    centers: Array,
    indices: Array | None = None,
    *,
    together: bool = False,
) -> Array:
    """The back end's `residual_sums` of all rows; with `together`, as one cluster."""
    results = parts.run(_residual_pass, centers, indices, together, maps=maps, keep=False)
    total = results[0] if results else np.zeros((len(centers), centers.shape[1] + 4))
    for result in results[1:]:
        total = total + result
    check_sums(total)
    return total


def check_sums(sums: Array) -> None:
    if np.count_nonzero(np.isfinite(sums)) < sums.size:
        raise ValueError("the rows or weights are too large: their sums overflow float64")
