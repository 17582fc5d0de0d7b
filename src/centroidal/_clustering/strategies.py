"""How each cluster's index vector starts and changes."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, Protocol

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import Array
from .._rows.checks import check_width, real_array
from .._rows.dask_partitions import partitions_to_fit
from .._rows.partitions import Partitions
from .._rows.types import Floats, RowsLike
from .._runtime.public import public_call
from .coordinates import Coordinates, coordinates_of_geometry
from .geometries import Geometry, UnspecifiedGeometry, geometry_or_euclidean
from .lloyd import Clusters
from .residuals import residual_sums


class Strategy(Protocol):
    """All that a strategy from another library needs: the methods of `IndexStrategy`."""

    def initialize(self, *args: Any, **options: Any) -> Any: ...

    def update(self, *args: Any, **options: Any) -> Any: ...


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
    ) -> Floats:
        """The first indices: `n_clusters` of `n_features` values, drawn from `rng` if at random.

        `index_radius` is their norm; outside `[0, 1)` it is a `ValueError`.
        """

    @abstractmethod
    def update(
        self, X: Any, assignments: Any, centers: Any, indices: Any, index_radius: float
    ) -> Floats:
        """The next indices, of norm `index_radius`.

        `X` is `(n, d)`, `assignments` is `(n,)` with -1 for rows to skip, and `centers` and
        `indices` are `(K, d)`, all in the user's coordinates. Shapes that do not match, NaN and
        assignments out of range are a `ValueError`.
        """


class FixedIndices(IndexStrategy):
    def update(
        self, X: Any, assignments: Any, centers: Any, indices: Any, index_radius: float
    ) -> Floats:
        checked_radius(index_radius)
        return real_array(indices, "indices")


class GlobalIndexStrategy(FixedIndices):
    """One fixed direction for every cluster.

    Parameters
    ----------
    direction : array of shape (d,)
        Finite and not zero, or it is a `ValueError`.
    geometry : HilbertGeometry, optional
        In which the radius is measured; by default the fit's, or outside a fit Euclidean.
    """

    def __init__(self, direction: RowsLike, geometry: Geometry | None = None) -> None:
        self.direction = real_array(direction, "direction")
        self.geometry = geometry_or_euclidean(geometry)
        if self.direction.ndim != 1 or not self.direction.any():
            raise ValueError("direction must be a 1-D vector that is not zero")

    def initialize(self, n_clusters: int, n_features: int, index_radius: float, rng: Any) -> Floats:
        check_width("direction", len(self.direction), n_features, " from the rows")
        index = _scaled(self.direction[None], self.geometry, checked_radius(index_radius))
        return np.repeat(index, n_clusters, axis=0)


class ClusterSpecificIndexStrategy(FixedIndices):
    """A fixed direction for each cluster.

    Parameters
    ----------
    directions : array of shape (n_clusters, d)
        A zero row makes that cluster symmetric. Another shape is a `ValueError`.
    geometry : HilbertGeometry, optional
        In which the radius is measured; by default the fit's, or outside a fit Euclidean.
    """

    def __init__(self, directions: RowsLike, geometry: Geometry | None = None) -> None:
        self.directions = real_array(directions, "directions")
        self.geometry = geometry_or_euclidean(geometry)
        if self.directions.ndim != 2:
            raise ValueError(
                f"directions must be (n_clusters, n_features), not {self.directions.shape}"
            )

    def initialize(self, n_clusters: int, n_features: int, index_radius: float, rng: Any) -> Floats:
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
    """The index of least loss for each cluster's rows and centre.

    Parameters
    ----------
    geometry : HilbertGeometry, optional
        In which the radius is measured; by default the fit's, or outside a fit Euclidean.
    """

    def __init__(self, geometry: Geometry | None = None) -> None:
        self.geometry = geometry_or_euclidean(geometry)

    def initialize(self, n_clusters: int, n_features: int, index_radius: float, rng: Any) -> Floats:
        checked_radius(index_radius)
        return np.zeros((n_clusters, n_features))

    @public_call
    def update(
        self, X: Any, assignments: Any, centers: Any, indices: Any, index_radius: float
    ) -> Floats:
        partitions, radius = partitions_to_fit(X, "X"), checked_radius(index_radius)
        centers, indices = real_array(centers, "centers"), real_array(indices, "indices")
        if centers.ndim != 2 or not len(centers) or indices.shape != centers.shape:
            raise ValueError(
                f"centers and indices must both be (K, d), not {centers.shape} and {indices.shape}"
            )
        check_width("X", partitions.width, centers.shape[1])
        partitions.give("assignments", assignments, _as_assignments)
        coordinates = coordinates_of_geometry(self.geometry, partitions.width)
        return best_response(partitions, coordinates, Clusters(centers, indices), radius)


def best_response(
    partitions: Partitions, coordinates: Coordinates, clusters: Clusters, radius: float
) -> Array:
    metric = Metric(coordinates.to_euclidean(clusters.centers))
    sums = residual_sums(partitions, coordinates.maps, metric)
    # Relative to the cluster's own scale, so that units do not matter.
    squares = sums.squares[:, None]
    skews = sums.vector / np.where(squares, squares, 1)
    norms = np.sqrt((skews * skews).sum(axis=1, keepdims=True))
    responses = coordinates.from_euclidean(-radius * skews / np.maximum(norms, 1e-12))
    return np.where(norms > 1e-12, responses, clusters.indices)


class CustomIndexStrategy(IndexStrategy):
    """A strategy made of the user's own functions.

    Parameters
    ----------
    update_fn : callable
        Called with the five arguments of `update`.
    init_fn : callable, optional
        Called with the four arguments of `initialize`; by default the indices start at zero.
    """

    def __init__(
        self, update_fn: Callable[..., Any], init_fn: Callable[..., Any] | None = None
    ) -> None:
        if not callable(update_fn) or not (init_fn is None or callable(init_fn)):
            raise TypeError("update_fn and init_fn must be callable")
        self.update_fn, self.init_fn = update_fn, init_fn

    def initialize(self, n_clusters: int, n_features: int, index_radius: float, rng: Any) -> Floats:
        checked_radius(index_radius)
        if self.init_fn is None:
            return np.zeros((n_clusters, n_features))
        return real_array(
            self.init_fn(n_clusters, n_features, index_radius, rng), "init_fn's result"
        )

    def update(
        self, X: Any, assignments: Any, centers: Any, indices: Any, index_radius: float
    ) -> Floats:
        checked_radius(index_radius)
        return real_array(
            self.update_fn(X, assignments, centers, indices, index_radius), "update_fn's result"
        )


class BoundStrategy:
    """A user's strategy with a fit's radius and geometry. It checks what the strategy returns."""

    def __init__(self, strategy: Any, radius: Any, geometry: Any, coordinates: Coordinates) -> None:
        strategy = BestResponseIndexStrategy() if strategy is None else strategy
        if not (hasattr(strategy, "initialize") and hasattr(strategy, "update")):
            raise TypeError(
                f"index_strategy needs the methods initialize and update; {strategy!r} lacks them"
            )
        inherits = isinstance(getattr(strategy, "geometry", None), UnspecifiedGeometry)
        if inherits and geometry is not None:
            strategy = copy.copy(strategy)
            strategy.geometry = geometry
        self._strategy, self.radius = strategy, checked_radius(radius)
        self._coordinates, self._inherits = coordinates, inherits
        self._responds = type(strategy) is BestResponseIndexStrategy
        self.may_draw = not self._responds  # random numbers
        # The user's own code may hold something for each row, so it sees all of them or none.
        self.takes_samples = type(strategy) in (
            BestResponseIndexStrategy,
            GlobalIndexStrategy,
            ClusterSpecificIndexStrategy,
        )
        self.is_kmeans = self.takes_samples and not self.radius

    def initialize(self, shape: tuple[int, ...], rng: np.random.RandomState | None) -> Array:
        return self._checked(self._strategy.initialize(*shape, self.radius, rng), shape)

    def update(self, partitions: Partitions, coordinates: Coordinates, clusters: Clusters) -> Array:
        if not self._responds:
            assignments = partitions.assignments().reshape(-1).copy()
            args = (partitions.as_matrix(), assignments, *map(np.copy, clusters), self.radius)
            return self._checked(self._strategy.update(*args), clusters.centers.shape)
        # Not through the public method, which has no place for weights.
        if self._inherits:
            return best_response(partitions, coordinates, clusters, self.radius)
        own = coordinates_of_geometry(self._strategy.geometry, partitions.width)
        indices = best_response(partitions, own, clusters, self.radius)
        return self._checked(indices, indices.shape)

    def _checked(self, indices: Any, shape: tuple[int, ...]) -> Array:
        return self._coordinates.checked_indices(indices, shape, "the strategy's result")
