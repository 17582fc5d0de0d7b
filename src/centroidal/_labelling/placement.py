"""Where a model puts its centres and the rows that it is given."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._backends.forking import no_fork
from .._backends.metrics import Metric
from .._backends.protocol import MAX_WIDTH, Array
from .._clustering.coordinates import Coordinates
from .._pca.operator import PCAOperator
from .._rows.checks import checked_centers, finite_matrix, real_array
from .._rows.mapped import ResidualMap, factor_map
from .rule import checked_threshold
from .spaces import ModelSpace, embedded_space, residual_space


class Placement(NamedTuple):
    """The arguments of a Labeller that say how far a row is from each centre."""

    centers: Array
    indices: Array | None
    embed_op: Array | None
    normalize: bool
    factor: Array | None
    residual_origin: Array | None
    residual_weight: float

    @property
    def input_width(self) -> int:
        return int(self.centers.shape[1] if self.embed_op is None else len(self.embed_op))

    def embedded_space(self) -> ModelSpace:
        return embedded_space(Metric(self.centers, self.indices), self.normalize, self.factor)

    def raw_space(self) -> ModelSpace:
        if self.embed_op is None:
            return self.embedded_space()
        if self.residual_origin is None:
            return self.embedded_space().after(self.embed_op)
        metric, projection = (
            Metric(self.centers, self.indices),
            ResidualMap(self.embed_op, self.residual_origin, self.normalize),
        )
        return residual_space(metric, self.normalize, self.factor, projection, self.residual_weight)


def _of_shape(values: Any, name: str, *shapes: tuple[int, ...]) -> Array | None:
    if values is None:
        return None
    array = real_array(values, name)
    if array.shape not in shapes:
        raise ValueError(
            f"{name} must have shape {' or '.join(map(str, shapes))}, not {array.shape}"
        )
    return array


def _operator(embed_op: Any, width: int) -> Array:
    given = embed_op.embed_op if isinstance(embed_op, PCAOperator) else embed_op
    matrix = finite_matrix(given, "embed_op", "(D, d)").astype(np.float64)
    if matrix.shape[1] != width or not 1 <= len(matrix) <= MAX_WIDTH:
        raise ValueError(
            f"embed_op must have shape (D, {width}) with D from 1 to {MAX_WIDTH:,} "
            f"to match the centres, not {matrix.shape}"
        )
    return matrix


def is_orthonormal(embed_op: Array) -> bool:
    """Only then is what a projection loses in length its distance from the subspace."""
    with no_fork():
        return bool(np.abs(embed_op.T @ embed_op - np.eye(embed_op.shape[1])).max() < 1e-6)


def checked_placement(given: Placement) -> Placement:
    centers = checked_centers(given.centers, copy=True)
    width = centers.shape[1]
    embed_op = None if given.embed_op is None else _operator(given.embed_op, width)
    factor = _of_shape(given.factor, "factor", (width,), (width, width))
    indices, origin = given.indices, given.residual_origin
    if indices is not None:
        indices = Coordinates(
            factor=() if factor is None else (factor_map(factor),)
        ).checked_indices(indices, centers.shape, "indices")
        centers = centers.astype(np.float64)
    if origin is not None:
        if embed_op is None or width == MAX_WIDTH or not is_orthonormal(embed_op):
            raise ValueError("residual_origin needs an embed_op whose columns are orthonormal")
        origin = _of_shape(origin, "residual_origin", (len(embed_op),))
    weight = checked_threshold(given.residual_weight, "residual_weight")
    if weight == math.inf:
        raise ValueError("residual_weight must be finite")
    for array in (centers, indices, embed_op, factor, origin):
        if array is not None:
            array.flags.writeable = False
    return Placement(centers, indices, embed_op, bool(given.normalize), factor, origin, weight)
