"""Every geometry and metric as a map into Euclidean space, where the kernels work."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backends.contract import Array
from .._rows.mapped import ColumnScales, LinearMap, RowMap, UnitLength, apply_maps
from .geometries import (
    EuclideanGeometry,
    GramGeometry,
    WeightedEuclideanGeometry,
    cholesky_factor,
    geometry_or_euclidean,
    real_array,
)


@dataclass(frozen=True)
class Space:
    """Rows pass through `before` into the coordinates of centres, then both through `into`."""

    before: tuple[RowMap, ...] = ()
    into: tuple[RowMap, ...] = ()
    out_of: tuple[RowMap, ...] = ()  # undoes `into`
    spherical: bool = False

    @property
    def maps(self) -> tuple[RowMap, ...]:
        return self.before + self.into

    def after(self, first: RowMap) -> "Space":
        return replace(self, before=(first, *self.before))

    def forward(self, vectors: Array) -> Array:
        return apply_maps(vectors, self.into)

    def back(self, vectors: Array) -> Array:
        return apply_maps(vectors, self.out_of)

    def checked_indices(self, indices: Any, shape: tuple[int, ...], name: str) -> Array:
        vectors = real_array(indices, name)
        if vectors.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {vectors.shape}")
        norms = np.linalg.norm(self.forward(vectors), axis=1)
        if (norms >= 1).any():
            raise ValueError(
                f"{name}: index {norms.argmax()} has norm {norms.max():.6g} in this geometry; the "
                "loss has no minimum unless that is under 1. Was it made for another geometry?"
            )
        return vectors


def metric_space(metric: str) -> Space:
    if metric not in ("euclidean", "cosine"):
        raise ValueError(f'metric must be "euclidean" or "cosine", not {metric!r}')
    return Space((UnitLength(),), spherical=True) if metric == "cosine" else Space()


def geometry_space(geometry: Any, width: int) -> Space:
    geometry = geometry_or_euclidean(geometry)
    if type(geometry) is EuclideanGeometry:
        return Space()
    if type(geometry) is WeightedEuclideanGeometry:
        gram = geometry.weights
    elif type(geometry) is GramGeometry:
        gram = geometry.gram_matrix
    else:
        basis = np.eye(width)
        products = [geometry.inner(np.broadcast_to(unit, basis.shape), basis) for unit in basis]
        gram = real_array(products, "the geometry's inner product")
    if len(gram) != width:
        raise ValueError(f"the geometry has {len(gram)} dimensions, but the rows have {width}")
    if gram.ndim == 2 and (np.diag(gram) > 0).all() and np.count_nonzero(gram) == width:
        gram = np.diag(gram)
    if gram.ndim == 1:
        return Space((), (ColumnScales(np.sqrt(gram)),), (ColumnScales(1 / np.sqrt(gram)),))
    factor = cholesky_factor(gram)
    forth, back = (LinearMap(matrix, in_order=True) for matrix in (factor, np.linalg.inv(factor)))
    return Space((), (forth,), (back,))
