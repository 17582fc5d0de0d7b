"""The types that public signatures use."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray


class HasShape(Protocol):
    @property
    def shape(self) -> Any: ...


class HasArray(Protocol):
    def __array__(self) -> Any: ...


# Arrays in memory, on disk or on Dask, frames, tensors, Arrow columns and nested lists.
RowsLike: TypeAlias = HasShape | HasArray | Sequence[Any]
RandomSeed: TypeAlias = int | np.integer[Any] | np.random.RandomState | np.random.Generator | None
Floats: TypeAlias = NDArray[np.float64]
Labels: TypeAlias = NDArray[np.signedinteger[Any]]
Diagnosed: TypeAlias = tuple[Labels, Floats, Floats]  # labels, q_margin, gap
