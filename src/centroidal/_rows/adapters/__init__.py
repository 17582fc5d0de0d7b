"""Turns arrays and frames of other libraries into sources, without importing those libraries."""

from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from ..._backends.protocol import Array
from ..sources import OpenedRows, RangeSource, checked_piece
from .cells import from_cells, holds_vectors
from .packed import unpacked
from .sequence import holds_matrices, joined

# Each has a module here, with a function `adapt(data, name)`.
LIBRARIES = (
    "anndata",
    "datasets",
    "pandas",
    "polars",
    "pyarrow",
    "scipy",
    "sparse",
    "torch",
    "zarr",
)


def library_of(data: object) -> str:
    for kind in type(data).__mro__:
        if (name := kind.__module__.partition(".")[0]) in ("dask", *LIBRARIES):
            return name
    return ""


def adapt(data: Any, name: str) -> Any:
    """`data` as a NumPy array, or as a source that is read block by block."""
    if isinstance(data, list | tuple | np.ndarray) and holds_matrices(data):
        return joined([adapt(part, name) for part in data], name)
    if isinstance(data, np.ndarray):
        if hasattr(data, "mask"):
            raise TypeError(f"{name} is a masked array; fill it or drop the masked rows first")
        return from_cells(data, name) if holds_vectors(data) else np.asarray(data)
    if isinstance(data, OpenedRows | RangeSource):
        return data.source() if isinstance(data, OpenedRows) else data
    if isinstance(data[0] if isinstance(data, list | tuple) and data else data, str | PathLike):
        raise TypeError(f"{name} must be an array, not text or paths; read files with open_rows")
    if isinstance(data, Mapping):
        raise TypeError(f"{name} must be an array, not a {type(data).__name__}; pass one from it")
    if (library := library_of(data)) in LIBRARIES:
        source = import_module(f".{library}", __name__).adapt(data, name)
        return adapt(source, name) if library == "anndata" else source
    if isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "__getitem__"):
        return unpacked(data, getattr(data, "attrs", None), name)
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def in_memory(data: Any, name: str) -> Array:
    """All of `data` as a NumPy array, which may be a view of it."""
    source = adapt(data, name)
    if isinstance(source, np.ndarray) or not source.shape:
        return np.asarray(source)
    if not source.shape[0]:
        return np.empty(source.shape, source.dtype)
    return checked_piece(source[slice(0, source.shape[0]),], tuple(source.shape), name)
