"""SciPy's sparse arrays, made dense a block at a time."""

from typing import Any

from ..sources import RangeSource


def from_sparse_rows(matrix: Any) -> RangeSource:
    """For anything whose slices of rows are sparse arrays."""
    shape = tuple(map(int, matrix.shape))
    return RangeSource(shape, matrix.dtype, lambda start, stop: matrix[start:stop].toarray())


def adapt(matrix: Any, name: str) -> Any:
    if not hasattr(matrix, "nnz"):
        raise TypeError(f"{name} must be an array, not a {type(matrix).__name__}")
    if matrix.ndim == 1:
        return matrix.toarray()
    if matrix.ndim == 2:
        return from_sparse_rows(matrix.tocsr())
    flat = from_sparse_rows(matrix.reshape(-1, matrix.shape[-1]).tocsr())
    return RangeSource(matrix.shape, flat.dtype, flat.read)
