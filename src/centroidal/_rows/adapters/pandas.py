"""pandas frames, series and their `.values`."""

from typing import Any

import numpy as np

from ..sources import RangeSource
from .cells import from_cells, holds_vectors, refuse_column


def adapt(frame: Any, name: str) -> Any:
    if frame.ndim == 1 or frame.shape[1] == 1:
        cells = frame.to_numpy().reshape(-1)
        if holds_vectors(cells):
            return from_cells(cells, name)
        if frame.ndim == 1:
            return cells
    for column, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise refuse_column(name, column, dtype)
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        dtype = np.result_type(np.uint8, *set(frame.dtypes))
        return RangeSource(frame.shape, dtype, lambda a, b: frame.iloc[a:b].to_numpy(dtype))
    wide = np.dtype(np.float64)  # nullable columns: a missing value becomes NaN
    return RangeSource(
        frame.shape, wide, lambda a, b: frame.iloc[a:b].to_numpy(wide, na_value=np.nan)
    )
