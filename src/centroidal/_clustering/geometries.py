"""Inner products, and the expectile loss in them."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .._backends.contract import Array
from .._rows.adapters import adapt
from .._rows.rows import block_dtype


def real_array(values: Any, name: str) -> Array:
    """A finite float64 copy."""
    source = adapt(values, name)
    block_dtype(source.dtype, name)
    array = np.array(
        source if isinstance(source, np.ndarray) else source[slice(0, source.shape[0]),],
        np.float64,
        order="C",
    )
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError(f"{name} holds NaN or infinity")
    return array


class HilbertGeometry(ABC):
    """An inner product along the last axis, broadcasting over the others."""

    @abstractmethod
    def inner(self, a: Any, b: Any) -> Any: ...

    def squared_norm(self, a: Any) -> Any:
        return self.inner(a, a)

    def norm(self, a: Any) -> Any:
        return np.sqrt(np.maximum(self.squared_norm(a), 0))


class EuclideanGeometry(HilbertGeometry):
    def inner(self, a: Any, b: Any) -> Any:
        return np.vecdot(a, b, dtype=np.float64)


class WeightedEuclideanGeometry(HilbertGeometry):
    """`sum(weights * a * b)`: for curves, the weights of a quadrature rule."""

    def __init__(self, weights: Any) -> None:
        self.weights = real_array(weights, "weights")
        if self.weights.ndim != 1 or not self.weights.size or (self.weights <= 0).any():
            raise ValueError("weights must be a 1-D array of positive numbers")

    def inner(self, a: Any, b: Any) -> Any:
        _check_widths(len(self.weights), a, b)
        return np.vecdot(self.weights * a, b)


class GramGeometry(HilbertGeometry):
    """`a @ G @ b`: for coefficients in a basis whose Gram matrix is `G`."""

    def __init__(self, gram_matrix: Any) -> None:
        self.gram_matrix = real_array(gram_matrix, "gram_matrix")
        cholesky_factor(self.gram_matrix)

    def inner(self, a: Any, b: Any) -> Any:
        _check_widths(len(self.gram_matrix), a, b)
        return np.vecdot(a @ self.gram_matrix, b)


def _check_widths(width: int, *vectors: Any) -> None:
    for vector in vectors:
        if np.shape(vector)[-1:] != (width,):
            raise ValueError(
                f"the geometry has {width} dimensions, but vectors have shape {np.shape(vector)}"
            )


def cholesky_factor(gram: Array) -> Array:
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1] or not gram.size:
        raise ValueError(f"a Gram matrix must be square, not of shape {gram.shape}")
    lengths = np.sqrt(np.abs(np.diag(gram)))
    if (np.abs(gram - gram.T) > 1e-6 * np.outer(lengths, lengths)).any():
        raise ValueError("a Gram matrix must be symmetric")
    try:
        return np.linalg.cholesky((gram + gram.T) / 2)
    except np.linalg.LinAlgError:
        raise ValueError("a Gram matrix must be positive definite") from None


def geometry_or_euclidean(geometry: Any) -> Any:
    if geometry is None:
        return EuclideanGeometry()
    if isinstance(geometry, type) or not (hasattr(geometry, "inner") and hasattr(geometry, "norm")):
        raise TypeError(
            "geometry must be an instance with the methods inner and norm, such as "
            f"WeightedEuclideanGeometry(weights), not a {type(geometry).__name__}"
        )
    return geometry


def expectile_loss(residuals: Any, index_vectors: Any, geometry: Any = None) -> Any:
    """`(|t|^2 + |t| <u, t>) / 2` for `(d,)` or `(n, d)` residuals and one or `n` index vectors."""
    geometry = geometry_or_euclidean(geometry)
    t, u = real_array(residuals, "residuals"), real_array(index_vectors, "index_vectors")
    if t.ndim not in (1, 2) or u.shape not in (t.shape, t.shape[-1:]):
        raise ValueError(
            "residuals must be (d,) or (n, d) and index_vectors (d,) or alike, "
            f"not {t.shape} and {u.shape}"
        )
    if not isinstance(geometry, HilbertGeometry):  # it may not broadcast
        u = np.broadcast_to(u, t.shape)
    squares = np.maximum(geometry.inner(t, t), 0)
    return (squares + np.sqrt(squares) * geometry.inner(t, u)) / 2
