"""Arrays packed by the CF conventions, as xarray and netCDF write them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._backends.protocol import Array
from ..sources import ConvertedSource

PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


def _numbers(attributes: Mapping[str, Any], key: str, name: str) -> Array:
    values = np.ravel(attributes.get(key, ()))
    if values.dtype.kind not in "biuf" or (values.size > 1 and key != "missing_value"):
        raise ValueError(f"{name} has the attribute {key}={attributes[key]!r}, which is no number")
    return values


def unpacked(source: Any, attributes: Any, name: str) -> Any:
    """The values that the stored ones stand for, with xarray's bits. Fill becomes NaN."""
    if not isinstance(attributes, Mapping) or not any(key in attributes for key in PACKING):
        return source
    scale, offset, fill, missing = (_numbers(attributes, key, name) for key in PACKING[:4])
    stored = meant = np.dtype(source.dtype)
    if stored.kind not in "iuf":
        return source
    if stored.kind != "f" and "_Unsigned" in attributes:
        unsigned = "true" in str(attributes["_Unsigned"]).lower()
        meant = np.dtype(f"{'u' if unsigned else 'i'}{stored.itemsize}")
    dtype = np.result_type(meant, np.float32)
    if scale.size or offset.size:  # their precision is that of the values before packing
        both = scale.dtype == offset.dtype and not (stored.kind != "f" and stored.itemsize == 4)
        narrow = scale.dtype == np.float32 and (both or not offset.size)
        dtype = np.dtype(np.float32 if narrow else np.float64)
    holes = [value.astype(stored) for value in (*fill, *missing) if not np.isnan(value)]
    if not (holes or scale.size or offset.size or meant != stored):
        return source

    def unpack(piece: Any) -> Array:
        raw = np.asarray(piece)
        values = raw.astype(meant, copy=False).astype(dtype)
        for factor in scale.astype(dtype):
            values *= factor
        for term in offset.astype(dtype):
            values += term
        for hole in holes:
            values[raw == hole] = np.nan
        return values

    return ConvertedSource(source, dtype, unpack)
