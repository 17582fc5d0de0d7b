"""Policies, the operators that they give, and projection."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._backends.forking import cached_property, no_fork
from .._backends.protocol import LABELS, Array, Backend, Query, Results
from .._rows.columns import column_notes
from .._rows.driver import RowJob, run_job
from .._rows.mapped import LinearMap
from .._rows.partitions import Partitions
from .._rows.types import Floats, RowsLike
from .._runtime.arguments import whole_number
from .._runtime.pool import PARALLEL_SECONDS
from .._runtime.prepared import PerBackend
from .._runtime.public import public_call
from .broken_stick import broken_stick_dim
from .covariance import covariance_of, pca_partitions

NATIVE_AUTO = "native_auto:broken_stick"


@dataclass(frozen=True)
class PCAPolicy:
    """Keep `k` axes ("fixed_k"), or as many as the broken-stick rule gives ("native_auto").

    Parameters
    ----------
    kind : {"fixed_k", "native_auto"}
    k : int, optional
        At least 1 for "fixed_k", and None otherwise; anything else is a `ValueError`.
    """

    kind: str
    k: int | None = None

    def __post_init__(self) -> None:
        if self.kind == "fixed_k":
            object.__setattr__(self, "k", whole_number(self.k, "k", 1))
        elif self.kind != "native_auto":
            raise ValueError(f'kind must be "fixed_k" or "native_auto", not {self.kind!r}')
        elif self.k is not None:
            raise ValueError(f'"native_auto" chooses k itself, but k={self.k!r} was given')

    @classmethod
    def fixed(cls, k: int) -> Self:
        """Keep `k` axes."""
        return cls("fixed_k", k)

    @classmethod
    def native_auto(cls) -> Self:
        """Keep as many axes as `broken_stick_dim` gives."""
        return cls("native_auto")

    @classmethod
    def from_identity(cls, text: str) -> Self:
        """The policy whose `identity` is `text`; any other text is a `ValueError`."""
        if text == NATIVE_AUTO:
            return cls.native_auto()
        if isinstance(text, str) and (match := re.fullmatch(r"fixed_k:([1-9][0-9]*)", text)):
            return cls.fixed(int(match[1]))
        raise ValueError(f'a policy identity is "fixed_k:N" or "{NATIVE_AUTO}", not {text!r}')

    @property
    def identity(self) -> str:
        """Text to store, such as "fixed_k:21"."""
        return NATIVE_AUTO if self.k is None else f"fixed_k:{self.k}"

    def operator(self, rows: RowsLike) -> "PCAOperator":
        """`pca_operator` of the `(N, D)` `rows`, under this policy."""
        return pca_operator(rows, self)


def _descending(covariance: Array) -> tuple[Array, Callable[[int], Array]]:
    """Eigenvalues, and a function that gives the leading vectors: reordering them all is slow."""
    with no_fork():
        values, vectors = np.linalg.eigh(covariance)
    order = values.argsort()[::-1]
    return values[order], lambda count: vectors[:, order[:count]]


@public_call
def eigendecomposition(rows: RowsLike, *, block_rows: int | None = None) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of the rows' covariance.

    Parameters
    ----------
    rows : rows of shape (N, D)
    block_rows : int, optional
        As for `pca_operator`.

    Returns
    -------
    eigenvalues : float64 array of shape (D,), descending
    eigenvectors : float64 array of shape (D, D), one in each column

    Raises
    ------
    ValueError
        Unless the rows are 2-D, finite and at least 2.
    """
    values, leading = _descending(covariance_of(rows, pca_partitions(rows), block_rows)[0])
    return values, leading(len(values))


def _is_one_row(rows: Any) -> bool:
    if isinstance(rows, np.ndarray):
        return rows.ndim == 1 and rows.dtype != object
    return isinstance(rows, list | tuple) and np.ndim(rows[:1]) == 1


class _Projector:
    """A row-wise job's worker that projects. It is its own plan."""

    best_rows = 1

    def __init__(self, backend: Backend, matrix: Array) -> None:
        self._projection = backend.Projection(matrix)
        self.row_seconds = LinearMap(matrix).row_seconds(len(matrix))
        self.small_rows = int(PARALLEL_SECONDS / self.row_seconds)

    def plan(self, *_: object) -> "_Projector":
        return self

    def find(self, block: Array, query: Query, results: Results) -> int:
        self._projection.apply(block, results[0])
        return -1


@dataclass(frozen=True, eq=False)
class PCAOperator:
    """A fitted projection, from `pca_operator`. Two are equal only if they are the same object.

    Attributes
    ----------
    policy : PCAPolicy
    embed_op : float64 array of shape (D, dim)
        The axes that were kept, one in each column.
    dim : int
    eigenvalues : float64 array of shape (D,)
    broken_stick_dim : int
        How many axes the broken-stick rule would keep, whatever the policy.
    n_rows : int
        How many rows were fitted.
    columns : tuple of str
        The column names of a fitted frame, which a frame must match to be projected.
    """

    policy: PCAPolicy
    embed_op: Floats = field(repr=False)
    dim: int
    eigenvalues: Floats = field(repr=False)
    broken_stick_dim: int
    n_rows: int
    columns: tuple[str, ...] = field(default=(), repr=False)

    @property
    def identity(self) -> str:
        """The policy's."""
        return self.policy.identity

    @cached_property
    def _job(self) -> RowJob:
        workers, (width, dim) = PerBackend(_Projector, self.embed_op), self.embed_op.shape
        job = RowJob(workers, Query(LABELS, 1), width, (np.float64,))
        job.each, job.columns, job.width_hint = (
            (dim,),
            column_notes(self.columns),
            " by the operator",
        )
        return job

    @public_call
    def project(self, rows: RowsLike) -> Floats:
        """`rows @ embed_op`, uncentred, with the same bits on any back end, CPU and threads.

        Parameters
        ----------
        rows : rows of shape (..., D), or one of shape (D,)

        Returns
        -------
        float64 array of shape (..., dim)
            A Dask array for Dask rows.

        Raises
        ------
        ValueError
            For another width, or a frame with other columns than the fitted one.
        """
        if _is_one_row(rows):
            return self.project(np.asanyarray(rows)[None])[0]  # type: ignore[no-any-return]
        projected: Floats = run_job(self._job, rows)[0]
        return projected


@public_call
def pca_operator(
    rows: RowsLike, policy: PCAPolicy, *, block_rows: int | None = None
) -> PCAOperator:
    """Fit the principal axes of the rows, and keep as many as the policy says.

    A C-ordered float64 array in memory gives DECAF's operator bit for bit. Anything else is
    streamed in bounded memory, and is equal to rounding.

    Parameters
    ----------
    rows : rows of shape (N, D)
        At least 2, of at most 16,384 columns.
    policy : PCAPolicy
    block_rows : int, optional
        Stream so many rows at a time, whatever the input.

    Returns
    -------
    PCAOperator

    Raises
    ------
    ValueError
        For another shape, NaN or infinity, constant rows, or a policy that keeps no axis or over D.
    TypeError
        If `policy` is no `PCAPolicy`.
    """
    partitions = pca_partitions(rows)
    if not isinstance(policy, PCAPolicy):
        raise TypeError(f"policy must be a PCAPolicy, such as PCAPolicy.fixed(21), not {policy!r}")
    return fit_operator(rows, partitions, policy, block_rows)


def fit_operator(
    rows: Any, partitions: Partitions, policy: PCAPolicy, block_rows: int | None = None
) -> PCAOperator:
    """Streams `partitions` if `rows` is None, leaving out those of no weight."""
    if policy.k is not None and policy.k > partitions.width:
        raise ValueError(
            f"{policy.identity} asks for more axes than the {partitions.width} columns"
        )
    covariance, count = covariance_of(rows, partitions, block_rows)
    if not covariance.any():
        raise ValueError("the rows are constant, or vary too little to square in float64")
    values, leading = _descending(covariance)
    native = broken_stick_dim(values)
    dim = policy.k or native
    if dim < 1:
        raise ValueError("the broken-stick rule keeps no axis of these rows; use PCAPolicy.fixed")
    embed_op = np.ascontiguousarray(leading(dim))
    embed_op.flags.writeable = values.flags.writeable = False
    return PCAOperator(policy, embed_op, dim, values, native, count, tuple(partitions.columns))
