"""Gives arrays from other libraries a NumPy `shape` and `dtype` and slices that convert."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from .._backends.contract import Array


@dataclass(frozen=True)
class Slices:
    """A 2-D source that converts a range of rows at a time, so that none is copied whole."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, int], Array]
    take: Callable[[Array], Array] | None = None  # sorted rows, where ranges are dear to reach

    def __getitem__(self, index: tuple[slice]) -> Array:
        return self.read(index[0].start, index[0].stop)


def library_of(data: object) -> str:
    """The array library that `data` comes from, found without importing it."""
    for kind in type(data).__mro__:
        if (name := kind.__module__.partition(".")[0]) in ("dask", *_ADAPTERS):
            return name
    return ""


def adapt(data: Any, name: str) -> Any:
    """`data` as a NumPy array, or as something sliceable that is read block by block."""
    if isinstance(data, np.ndarray):
        if hasattr(data, "mask"):
            raise TypeError(f"{name} is a masked array; fill it or drop the masked rows first")
        return np.asarray(data)
    if isinstance(data, str | PathLike | Mapping):
        raise TypeError(
            f"{name} must be an array, not a {type(data).__name__}; pass an array read from it"
        )
    if adapter := _ADAPTERS.get(library_of(data)):
        return adapter(data, name)
    if hasattr(data, "nnz"):
        raise TypeError(f"{name} is a sparse array; only dense rows work (see its toarray method)")
    if isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "__getitem__"):
        return data
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def _refuse_column(name: str, column: object, dtype: object) -> TypeError:
    return TypeError(
        f"{name} must hold real numbers, but column {column!r} holds {dtype}; "
        "select the numeric columns, or a single column of vectors"
    )


def _from_pandas(frame: Any, name: str) -> Any:
    if frame.ndim == 1 or frame.shape[1] == 1:
        cells = frame.to_numpy().reshape(-1)
        if cells.dtype == object and any(np.ndim(cell) == 1 for cell in cells):
            return _from_cells(cells, name)
        if frame.ndim == 1:
            return cells
    for column, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise _refuse_column(name, column, dtype)
    dtype = np.result_type(np.uint8, *{getattr(d, "numpy_dtype", d) for d in frame.dtypes})
    if all(isinstance(d, np.dtype) for d in frame.dtypes):
        return Slices(frame.shape, dtype, lambda a, b: frame.iloc[a:b].to_numpy(dtype))
    wide = np.dtype(np.float64)  # nullable columns: a missing value becomes NaN
    return Slices(frame.shape, wide, lambda a, b: frame.iloc[a:b].to_numpy(wide, na_value=np.nan))


def _from_cells(cells: Array, name: str) -> Slices:
    """A column with a vector in each cell. A missing one becomes NaN."""
    width = next(len(cell) for cell in cells if np.ndim(cell) == 1)

    def read(start: int, stop: int) -> Array:
        block = np.full((stop - start, width), np.nan)
        for row, cell in enumerate(map(np.asarray, cells[start:stop]), start):
            if cell.ndim and (cell.shape != (width,) or cell.dtype.kind not in "biuf"):
                raise ValueError(f"{name}: row {row} is not a vector of {width} real numbers")
            if cell.ndim:
                block[row - start] = cell
        return block

    return Slices((len(cells), width), np.dtype(np.float64), read)


def column_names(data: Any) -> list[str]:
    """Those of a frame with several columns; otherwise none."""
    if library_of(data) not in ("pandas", "polars", "pyarrow"):
        return []
    names = (
        data.column_names if hasattr(type(data), "column_names") else getattr(data, "columns", [])
    )
    return list(map(str, names)) if len(names) > 1 else []


def _from_polars(frame: Any, name: str) -> Any:
    if len(frame.shape) == 1:
        return frame.to_numpy()
    if frame.width == 1 and frame.dtypes[0].is_nested():
        return frame.to_series().to_numpy()
    for column, dtype in frame.schema.items():
        if not (dtype.is_integer() or dtype.is_float() or dtype.to_python() is bool):
            raise _refuse_column(name, column, dtype)
    narrow = {str(dtype) for dtype in frame.dtypes} == {"Float32"}
    dtype = np.dtype(np.float32 if narrow else np.float64)
    return Slices(frame.shape, dtype, lambda a, b: frame[a:b].to_numpy())


def _from_arrow(data: Any, name: str) -> Any:
    import pyarrow as pa

    if isinstance(data, pa.Table | pa.RecordBatch):
        if data.num_columns == 1 and is_arrow_list(data.schema.types[0]):
            return _from_arrow(data.column(0), name)
        for field in data.schema:
            if not is_arrow_number(field.type):
                raise _refuse_column(name, field.name, field.type)
        dtype = np.result_type(np.uint8, *map(_arrow_dtype, data.columns))
        return Slices(data.shape, dtype, lambda a, b: np.array(data[a:b].columns, dtype).T)
    if not is_arrow_list(data.type):
        return np.asarray(data)
    if not is_arrow_number(data.type.value_type):
        raise TypeError(f"{name} must hold real numbers, not {data.type}")
    return arrow_lists(data, name)


def is_arrow_list(kind: Any) -> bool:
    """Lists of any sort, and fixed-shape tensors, which are stored as lists."""
    return hasattr(getattr(kind, "storage_type", kind), "value_field")


def is_arrow_number(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def _arrow_dtype(values: Any) -> np.dtype[Any]:
    return np.dtype(np.float64) if values.null_count else np.asarray(values[:0]).dtype


def arrow_lists(column: Any, name: str, width: int | None = None, first_row: int = 0) -> Slices:
    """An Arrow column of equally long lists. A null, in or of a list, becomes NaN."""
    import pyarrow.compute as pc

    if hasattr(column.type, "storage_type"):
        column = column.cast(column.type.storage_type)
    lengths = pc.list_value_length(column)
    if width is None:
        width = getattr(column.type, "list_size", None) or pc.first(lengths).as_py() or 0
    if (odd := pc.index(pc.not_equal(lengths, width), True).as_py()) >= 0:
        raise ValueError(f"{name}: row {first_row + odd} has {lengths[odd]} values, not {width}")
    dtype = np.dtype(np.float64) if column.null_count else _arrow_dtype(pc.list_flatten(column))

    def read(start: int, stop: int) -> Array:
        part = column[start:stop]
        values = np.asarray(pc.list_flatten(part), dtype).reshape(-1, width)
        if not part.null_count:
            return values
        filled = np.full((len(part), width), np.nan)
        filled[np.asarray(part.is_valid())] = values
        return filled

    return Slices((len(column), width), dtype, read)


def _from_torch(tensor: Any, name: str) -> Any:
    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is on the device {tensor.device}; move it with .cpu() first")
    if str(tensor.layout) != "torch.strided":
        raise TypeError(f"{name} is a sparse tensor; only dense rows work")
    tensor = tensor.detach()
    if str(tensor.dtype) != "torch.bfloat16":
        return tensor.numpy(force=True)
    return _Bfloat16(tensor)


class _Bfloat16:
    dtype = np.dtype(np.float32)  # holds every bfloat16 exactly

    def __init__(self, tensor: Any) -> None:
        self._tensor, self.shape = tensor, tuple(tensor.shape)

    def __getitem__(self, index: Any) -> Any:
        return self._tensor[index].float().numpy()


def _from_zarr(array: Any, name: str) -> Any:
    if not hasattr(array, "dtype"):
        raise TypeError(f"{name} must be an array, not a Zarr group; pass one of its arrays")
    codecs = (*(getattr(array, "filters", None) or ()), *getattr(array, "compressors", ()))
    # Other codecs notice a short chunk. So does a shard, unless its index was put at its start.
    if not codecs or "Blosc" not in type(codecs[-1]).__name__ or getattr(array, "shards", True):
        return array
    from .blosc_guard import guarded

    return guarded(array)


_ADAPTERS = {
    "pandas": _from_pandas,
    "polars": _from_polars,
    "pyarrow": _from_arrow,
    "torch": _from_torch,
    "zarr": _from_zarr,
}
