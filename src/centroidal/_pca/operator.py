"""Principal axes, and projection onto them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._backends.contract import Array
from .._rows.asking import check_width
from .._rows.lazy import is_lazy, map_lazily, whole_rows
from .._rows.mapped import LinearMap
from .._rows.parts import Parts
from .._rows.rows import Rows, as_block
from .._runtime.blas import serial_blas
from .._runtime.pool import PARALLEL_SECONDS, map_ranges
from .covariance import covariance_of, pca_parts
from .policy import PCAPolicy, broken_stick_dim


def _descending(covariance: Array) -> tuple[Array, Callable[[int], Array]]:
    """Eigenvalues, and a function that gives the leading vectors: reordering them all is slow."""
    values, vectors = np.linalg.eigh(covariance)
    order = values.argsort()[::-1]
    return values[order], lambda count: vectors[:, order[:count]]


def eigendecomposition(rows: Any, *, block_rows: int | None = None) -> tuple[Array, Array]:
    """Eigenvalues, descending, and eigenvectors, as columns, of the covariance of `(N, D)` rows."""
    values, leading = _descending(covariance_of(rows, pca_parts(rows), block_rows)[0])
    return values, leading(len(values))


@dataclass(frozen=True, eq=False)
class PCAOperator:
    """A fitted projection. Two are equal only if they are the same object."""

    policy: PCAPolicy
    embed_op: Array = field(repr=False)  # (D, dim)
    dim: int
    eigenvalues: Array = field(repr=False)  # all D
    broken_stick_dim: int
    n_rows: int

    @property
    def identity(self) -> str:
        return self.policy.identity

    @cached_property
    def _map(self) -> LinearMap:
        return LinearMap(self.embed_op)

    @cached_property
    def _quick_rows(self) -> float:
        return PARALLEL_SECONDS / self._map.row_seconds(len(self.embed_op))

    def project(self, rows: Any) -> Any:
        """`rows @ embed_op`, uncentred, accumulated in float64: `(..., D)` to `(..., dim)`."""
        linear, width = self._map, len(self.embed_op)
        block = as_block(rows)
        if block is not None and block.shape[1] == width and len(block) < self._quick_rows:
            out = np.empty((len(block), self.dim))
            linear.apply(block, out)
            return out
        if is_lazy(rows):
            rows = whole_rows(rows)
            check_width("rows", rows.shape[-1], width, " by the operator")
            return map_lazily(self.project, rows, [np.float64], (self.dim,))[0]
        if isinstance(rows, list | tuple | np.ndarray) and np.ndim(rows[:1]) == 1:
            return self.project(np.asanyarray(rows)[None])[0]
        source = Rows(rows)
        check_width("rows", source.width, width, " by the operator")
        out = np.empty((source.count, self.dim))
        with serial_blas():
            size = source.block_size(linear.row_seconds(width))
            map_ranges(lambda a, b: linear.apply(source.block(a, b), out[a:b]), source.count, size)
        return out.reshape(*source.shape, self.dim)


def pca_operator(rows: Any, policy: PCAPolicy, *, block_rows: int | None = None) -> PCAOperator:
    """Fit the principal axes of `(N, D)` rows and keep as many as `policy` says.

    A C-ordered float64 array in memory gives DECAF's operator bit for bit. Anything else, or any
    call with `block_rows`, is streamed in bounded memory and is equal to rounding.
    """
    return fit_operator(rows, pca_parts(rows), policy, block_rows)


def fit_operator(
    rows: Any, parts: Parts, policy: PCAPolicy, block_rows: int | None = None
) -> PCAOperator:
    """Streams `parts` if `rows` is None, leaving out those of no weight."""
    if not isinstance(policy, PCAPolicy):
        raise TypeError(f"policy must be a PCAPolicy, such as PCAPolicy.fixed(21), not {policy!r}")
    if policy.k is not None and policy.k > parts.width:
        raise ValueError(f"{policy.identity} asks for more axes than the {parts.width} columns")
    covariance, count = covariance_of(rows, parts, block_rows)
    if not covariance.any():
        raise ValueError("the rows are constant, or vary too little to square in float64")
    values, leading = _descending(covariance)
    native = broken_stick_dim(values)
    dim = policy.k or native
    if dim < 1:
        raise ValueError("the broken-stick rule keeps no axis of these rows; use PCAPolicy.fixed")
    embed_op = np.ascontiguousarray(leading(dim))
    embed_op.flags.writeable = values.flags.writeable = False
    return PCAOperator(policy, embed_op, dim, values, native, count)
