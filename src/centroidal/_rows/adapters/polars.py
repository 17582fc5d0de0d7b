"""Polars frames and series."""

from typing import Any

import numpy as np

from ..sources import RangeSource
from .cells import refuse_column


def _is_number(dtype: Any) -> bool:
    return bool(dtype.is_integer() or dtype.is_float() or dtype.to_python() is bool)


def _from_series(series: Any, name: str) -> Any:
    if type(series.dtype).__name__ != "List":
        return series.to_numpy()
    if not _is_number(series.dtype.inner):
        raise refuse_column(name, series.name, series.dtype)
    lengths = series.list.len()
    width = lengths.drop_nulls().first() or 0
    if len(odd := (lengths != width).arg_true()):
        raise ValueError(f"{name}: row {odd[0]} has {lengths[odd[0]]} values, not {width}")
    return RangeSource(
        (len(series), width),
        np.dtype(np.float64),
        lambda a, b: series[a:b].list.to_array(width).to_numpy(),
    )


def adapt(frame: Any, name: str) -> Any:
    if not hasattr(type(frame), "shape"):
        raise TypeError(f"{name} is a {type(frame).__name__}; call its collect method first")
    if len(frame.shape) == 1:
        return _from_series(frame, name)
    if frame.width == 1 and frame.dtypes[0].is_nested():
        return _from_series(frame.to_series(), name)
    for column, dtype in frame.schema.items():
        if not _is_number(dtype):
            raise refuse_column(name, column, dtype)
    return RangeSource(frame.shape, np.dtype(np.float64), lambda a, b: frame[a:b].to_numpy())
