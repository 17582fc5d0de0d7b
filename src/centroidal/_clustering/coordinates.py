"""Every geometry and metric as a map into Euclidean space, where the kernels work."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._backends.forking import no_fork
from .._backends.protocol import Array
from .._rows.checks import real_array
from .._rows.mapped import RowMap, UnitLength, apply_maps, factor_map
from .geometries import (
    EuclideanGeometry,
    GramGeometry,
    UnspecifiedGeometry,
    WeightedEuclideanGeometry,
    cholesky_factor,
    geometry_or_euclidean,
)

MetricName = Literal["euclidean", "cosine"]


@dataclass(frozen=True)
class Coordinates:
    """Three sets of coordinates, and the maps between them: of rows, of centres, and Euclidean."""

    of_rows: tuple[RowMap, ...] = ()  # take rows to the coordinates of centres
    factor: tuple[RowMap, ...] = ()  # takes those to Euclidean ones
    inverse: tuple[RowMap, ...] = ()  # undoes `factor`
    spherical: bool = False  # centres have unit length

    @property
    def maps(self) -> tuple[RowMap, ...]:
        """From rows all the way to Euclidean coordinates."""
        return self.of_rows + self.factor

    def after(self, first: RowMap) -> "Coordinates":
        return replace(self, of_rows=(first, *self.of_rows))

    def to_euclidean(self, vectors: Array) -> Array:
        return apply_maps(vectors, self.factor)

    def from_euclidean(self, vectors: Array) -> Array:
        return apply_maps(vectors, self.inverse)

    def centers_at(self, euclidean: Array) -> Array:
        """Centres for these Euclidean points. On a sphere, one with no direction stays as it is."""
        centers = self.from_euclidean(euclidean)
        if not self.spherical:
            return centers
        units = apply_maps(centers, [UnitLength()])
        return np.where(np.isnan(units), centers, units)

    def checked_indices(self, indices: Any, shape: tuple[int, ...], name: str) -> Array:
        vectors = real_array(indices, name)
        if vectors.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {vectors.shape}")
        norms = np.linalg.norm(self.to_euclidean(vectors), axis=1)
        if (norms >= 1).any():
            raise ValueError(
                f"{name}: index {norms.argmax()} has norm {norms.max():.6g} in this geometry; the "
                "loss has no minimum unless that is under 1. Was it made for another geometry?"
            )
        return vectors


def coordinates_of_metric(metric: str) -> Coordinates:
    if metric not in ("euclidean", "cosine"):
        raise ValueError(f'metric must be "euclidean" or "cosine", not {metric!r}')
    return Coordinates((UnitLength(),), spherical=True) if metric == "cosine" else Coordinates()


def factor_of(geometry: Any, width: int) -> Array | None:
    """What takes the geometry to a Euclidean one: nothing, a scale for each column, or a matrix."""
    geometry = geometry_or_euclidean(geometry)
    if type(geometry) in (EuclideanGeometry, UnspecifiedGeometry):
        return None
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
    return np.sqrt(gram) if gram.ndim == 1 else cholesky_factor(gram)


def coordinates_of_factor(factor: Array | None) -> Coordinates:
    if factor is None:
        return Coordinates()
    with no_fork():
        inverse = 1 / factor if factor.ndim == 1 else np.linalg.inv(factor)
    return Coordinates((), (factor_map(factor),), (factor_map(inverse),))


def coordinates_of_geometry(geometry: Any, width: int) -> Coordinates:
    return coordinates_of_factor(factor_of(geometry, width))
