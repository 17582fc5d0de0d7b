"""Inner products, and the expectile loss in them."""

from abc import ABC, abstractmethod
from typing import Any, Protocol, cast

import numpy as np

from .._backends.forking import no_fork
from .._backends.protocol import Array
from .._rows.adapters import in_memory
from .._rows.checks import real_array
from .._rows.sources import block_dtype
from .._rows.types import Floats, RowsLike
from .._runtime.pool import map_ranges
from .._runtime.public import public_call

CACHED_VALUES = 2**17


class Geometry(Protocol):
    """All that a geometry from another library needs."""

    def inner(self, a: Any, b: Any, /) -> Any: ...

    def norm(self, a: Any, /) -> Any: ...


class HilbertGeometry(ABC):
    """An inner product along the last axis, broadcasting over the others."""

    @abstractmethod
    def inner(self, a: Any, b: Any) -> Floats:
        """The inner products of `(..., d)` vectors `a` and `b`, of shape `(...)`."""

    def squared_norm(self, a: Any) -> Floats:
        """The inner product of each `(..., d)` vector in `a` with itself."""
        return self.inner(a, a)

    def norm(self, a: Any) -> Floats:
        """The length of each `(..., d)` vector in `a`."""
        return np.sqrt(np.maximum(self.squared_norm(a), 0))


class EuclideanGeometry(HilbertGeometry):
    """`sum(a * b)`, accumulated in float64."""

    def inner(self, a: Any, b: Any) -> Floats:
        return cast(Floats, np.vecdot(a, b, dtype=np.float64))


class UnspecifiedGeometry(EuclideanGeometry):
    """Stands where none was given. In a strategy, it gives way to the fit's geometry."""


class WeightedEuclideanGeometry(HilbertGeometry):
    """`sum(weights * a * b)`: for curves, the weights of a quadrature rule.

    Parameters
    ----------
    weights : array of shape (d,)
        Positive and finite, or it is a `ValueError`.
    """

    def __init__(self, weights: RowsLike) -> None:
        self.weights = real_array(weights, "weights")
        if self.weights.ndim != 1 or not self.weights.size or (self.weights <= 0).any():
            raise ValueError("weights must be a 1-D array of positive numbers")

    def inner(self, a: Any, b: Any) -> Floats:
        _check_widths(len(self.weights), a, b)
        return cast(Floats, np.vecdot(self.weights * a, b))


class GramGeometry(HilbertGeometry):
    """`a @ G @ b`: for coefficients in a basis whose Gram matrix is `G`.

    Parameters
    ----------
    gram_matrix : array of shape (d, d)
        Symmetric and positive definite, or it is a `ValueError`.
    """

    def __init__(self, gram_matrix: RowsLike) -> None:
        self.gram_matrix = real_array(gram_matrix, "gram_matrix")
        cholesky_factor(self.gram_matrix)

    def inner(self, a: Any, b: Any) -> Floats:
        _check_widths(len(self.gram_matrix), a, b)
        with no_fork():
            return cast(Floats, np.vecdot(a @ self.gram_matrix, b))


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
        with no_fork():
            return np.linalg.cholesky((gram + gram.T) / 2)
    except np.linalg.LinAlgError:
        raise ValueError("a Gram matrix must be positive definite") from None


def geometry_or_euclidean(geometry: Any) -> Any:
    if geometry is None:
        return UnspecifiedGeometry()
    if isinstance(geometry, type) or not (hasattr(geometry, "inner") and hasattr(geometry, "norm")):
        raise TypeError(
            "geometry must be an instance with the methods inner and norm, such as "
            f"WeightedEuclideanGeometry(weights), not a {type(geometry).__name__}"
        )
    return geometry


@public_call
def expectile_loss(
    residuals: RowsLike, index_vectors: RowsLike, geometry: Geometry | None = None
) -> Floats:
    """The expectile loss `(|t|^2 + |t| <u, t>) / 2`.

    Parameters
    ----------
    residuals : array of shape (d,) or (n, d)
        Each is `t`, a row less its centre.
    index_vectors : array of shape (d,), or of the residuals' shape
    geometry : HilbertGeometry, optional
        By default Euclidean.

    Returns
    -------
    float64, or an array of shape (n,)

    Raises
    ------
    ValueError
        For other shapes, NaN or infinity.
    """
    inner = geometry_or_euclidean(geometry).inner
    t, u = in_memory(residuals, "residuals"), real_array(index_vectors, "index_vectors")
    block_dtype(t.dtype, "residuals")
    if t.ndim not in (1, 2) or u.shape not in (t.shape, t.shape[-1:]):
        raise ValueError(
            "residuals must be (d,) or (n, d) and index_vectors (d,) or alike, "
            f"not {t.shape} and {u.shape}"
        )
    if not isinstance(geometry, HilbertGeometry | None):  # it may not broadcast
        u = np.broadcast_to(u, t.shape)

    def losses_of(t: Array, u: Array) -> Array:
        t = t.astype(np.float64, order="C", copy=False)
        with np.errstate(invalid="ignore"):
            squares = np.maximum(inner(t, t), 0)
            losses: Array = (squares + np.sqrt(squares) * inner(t, u)) / 2
        if not np.isfinite(losses).all():
            real_array(t, "residuals")  # which refuses NaN and infinity
        return losses

    step = max(CACHED_VALUES // max(t.shape[-1], 1), 1)
    if t.ndim == 1 or len(t) <= step:
        return losses_of(t, u)
    parts: list[Array] = []
    map_ranges(
        lambda a, b: losses_of(t[a:b], u[a:b] if u.ndim == 2 else u), len(t), step, parts.append
    )
    return np.concatenate(parts)
