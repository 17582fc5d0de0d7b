"""How each cluster's index vector starts and changes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from .._backends.contract import SQUARES, TOTAL, Array
from .._rows.asking import check_width
from .._rows.parts import Parts, parts_of
from .geometries import geometry_or_euclidean, real_array
from .spaces import Space, geometry_space
from .sums import residual_sums


def checked_radius(index_radius: Any) -> float:
    if not isinstance(index_radius, Real) or not 0 <= float(index_radius) < 1:
        raise ValueError(f"index_radius must be at least 0 and under 1, not {index_radius!r}")
    return float(index_radius)


def _scaled(directions: Array, geometry: Any, radius: float) -> Array:
    """Each row at norm `radius`; zero rows stay zero. Dividing first prevents underflow."""
    peaks = np.abs(directions).max(axis=1, keepdims=True)
    units = directions / np.where(peaks > 0, peaks, 1)
    return np.asarray(
        radius * units / np.where(peaks > 0, np.reshape(geometry.norm(units), (-1, 1)), 1)
    )


class IndexStrategy(ABC):
    """Both methods return a `(n_clusters, n_features)` array and change no argument."""

    @abstractmethod
    def initialize(
        self, n_clusters: int, n_features: int, index_radius: float, rng: np.random.RandomState
    ) -> Array: ...

    @abstractmethod
    def update(
        self, X: Any, assignments: Any, centers: Any, indices: Any, index_radius: float
    ) -> Array: ...


class FixedIndices(IndexStrategy):
    def update(
        self, X: Any, assignments: Any, centers: Any, indices: Any, index_radius: float
    ) -> Array:
        checked_radius(index_radius)
        return real_array(indices, "indices")


class GlobalIndexStrategy(FixedIndices):
    """One fixed direction for every cluster."""

    def __init__(self, direction: Any, geometry: Any = None) -> None:
        self.direction = real_array(direction, "direction")
        self.geometry = geometry_or_euclidean(geometry)
        if self.direction.ndim != 1 or not self.direction.any():
            raise ValueError("direction must be a 1-D vector that is not zero")

    def initialize(self, n_clusters: int, n_features: int, index_radius: float, rng: Any) -> Array:
        check_width("direction", len(self.direction), n_features, " from the rows")
        index = _scaled(self.direction[None], self.geometry, checked_radius(index_radius))
        return np.repeat(index, n_clusters, axis=0)


class ClusterSpecificIndexStrategy(FixedIndices):
    """A fixed direction for each cluster; a zero row makes that cluster symmetric."""

    def __init__(self, directions: Any, geometry: Any = None) -> None:
        self.directions = real_array(directions, "directions")
        self.geometry = geometry_or_euclidean(geometry)
        if self.directions.ndim != 2:
            raise ValueError(
                f"directions must be (n_clusters, n_features), not {self.directions.shape}"
            )

    def initialize(self, n_clusters: int, n_features: int, index_radius: float, rng: Any) -> Array:
        if len(self.directions) != n_clusters:
            raise ValueError(
                f"directions has {len(self.directions)} rows, but there are {n_clusters} clusters"
            )
        check_width("directions", self.directions.shape[1], n_features, " from the rows")
        return _scaled(self.directions, self.geometry, checked_radius(index_radius))


def _as_assignments(values: Any) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "iu" and array.size:
        raise ValueError(f"assignments must be integers, not {array.dtype}")
    if np.can_cast(array.dtype, np.int32):
        return np.require(array, np.int32, ["C", "A", "E"])
    # Clipped, so that a value out of range stays out of range.
    low = -2 if array.dtype.kind != "u" else 0
    return np.asarray(
        np.clip(array, low, 2**31 - 1, out=np.empty(array.shape, np.int32), casting="unsafe")
    )


class BestResponseIndexStrategy(IndexStrategy):
    """The index of least loss for each cluster's rows and centre."""

    def __init__(self, geometry: Any = None) -> None:
        self.geometry = geometry_or_euclidean(geometry)

    def initialize(self, n_clusters: int, n_features: int, index_radius: float, rng: Any) -> Array:
        checked_radius(index_radius)
        return np.zeros((n_clusters, n_features))

    def update(
        self, X: Any, assignments: Any, centers: Any, indices: Any, index_radius: float
    ) -> Array:
        parts, radius = parts_of(X, "X"), checked_radius(index_radius)
        centers, indices = real_array(centers, "centers"), real_array(indices, "indices")
        if centers.ndim != 2 or not len(centers) or indices.shape != centers.shape:
            raise ValueError(
                f"centers and indices must both be (K, d), not {centers.shape} and {indices.shape}"
            )
        check_width("X", parts.width, centers.shape[1])
        parts.give("assignments", assignments, _as_assignments)
        return best_response(
            parts, geometry_space(self.geometry, parts.width), centers, indices, radius
        )


def best_response(
    parts: Parts, space: Space, centers: Array, indices: Array, radius: float
) -> Array:
    sums = residual_sums(parts, space.maps, space.forward(centers))
    # Relative to the cluster's own scale, so that units do not matter.
    squares = sums[:, SQUARES, None]
    skews = sums[:, :TOTAL] / np.where(squares, squares, 1)
    norms = np.sqrt((skews * skews).sum(axis=1, keepdims=True))
    return np.where(norms > 1e-12, space.back(-radius * skews / np.maximum(norms, 1e-12)), indices)


class CustomIndexStrategy(IndexStrategy):
    """Calls `update_fn` and `init_fn` with the arguments of `update` and `initialize`."""

    def __init__(
        self, update_fn: Callable[..., Any], init_fn: Callable[..., Any] | None = None
    ) -> None:
        if not callable(update_fn) or not (init_fn is None or callable(init_fn)):
            raise TypeError("update_fn and init_fn must be callable")
        self.update_fn, self.init_fn = update_fn, init_fn

    def initialize(self, n_clusters: int, n_features: int, index_radius: float, rng: Any) -> Array:
        checked_radius(index_radius)
        if self.init_fn is None:
            return np.zeros((n_clusters, n_features))
        return real_array(
            self.init_fn(n_clusters, n_features, index_radius, rng), "init_fn's result"
        )

    def update(
        self, X: Any, assignments: Any, centers: Any, indices: Any, index_radius: float
    ) -> Array:
        checked_radius(index_radius)
        return real_array(
            self.update_fn(X, assignments, centers, indices, index_radius), "update_fn's result"
        )
