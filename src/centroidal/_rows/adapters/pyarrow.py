"""Arrow tables and list columns."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._backends.protocol import Array
from ..sources import RangeSource
from .cells import refuse_column


def is_list(kind: Any) -> bool:
    """Lists of any sort, and fixed-shape tensors, which are stored as lists."""
    return hasattr(getattr(kind, "storage_type", kind), "value_field")


def is_number(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def is_vector(kind: Any) -> bool:
    return is_list(kind) and is_number(getattr(kind, "storage_type", kind).value_type)


def _numbers(values: Any) -> Array:
    """A null becomes NaN."""
    if pa.types.is_decimal(values.type):  # Arrow's own cast does not round to the nearest float
        values = values.cast(pa.string()).cast(pa.float64())
    array = np.asarray(values)
    return array.astype(np.float64) if array.dtype == object else array  # booleans and None


def list_width(column: Any) -> int:
    """The length of the first list that is not null, or 0."""
    kind = getattr(column.type, "storage_type", column.type)
    first = getattr(kind, "list_size", None) or pc.first(pc.list_value_length(column.cast(kind)))
    return first if isinstance(first, int) else first.as_py() or 0


def from_lists(column: Any, name: str, width: int, first_row: int = 0) -> RangeSource:
    """A column of lists of `width` numbers. A null, in or of a list, becomes NaN."""
    column = column.cast(getattr(column.type, "storage_type", column.type))
    lengths = pc.list_value_length(column)
    if (odd := pc.index(pc.not_equal(lengths, width), True).as_py()) >= 0:
        raise ValueError(f"{name}: row {first_row + odd} has {lengths[odd]} values, not {width}")

    def read(start: int, stop: int) -> Array:
        lists = column[start:stop]
        values = _numbers(pc.list_flatten(lists)).reshape(len(lists) - lists.null_count, width)
        if not lists.null_count:
            return values
        filled = np.full((len(lists), width), np.nan, np.result_type(values, np.float16))
        filled[np.asarray(lists.is_valid())] = values
        return filled

    return RangeSource((len(column), width), read(0, 0).dtype, read)


def from_columns(table: Any) -> RangeSource:
    def read(start: int, stop: int) -> Array:
        return np.array([_numbers(column) for column in table[start:stop].columns]).T

    return RangeSource(table.shape, read(0, 0).dtype, read)


def adapt(data: Any, name: str) -> Any:
    if isinstance(data, pa.Table | pa.RecordBatch):
        if data.num_columns == 1 and is_list(data.schema.types[0]):
            return adapt(data.column(0), name)
        for field in data.schema:
            if not is_number(field.type):
                raise refuse_column(name, field.name, field.type)
        return from_columns(data)
    if not is_list(data.type):
        return np.asarray(data)
    if not is_vector(data.type):
        raise TypeError(f"{name} must hold real numbers, not {data.type}")
    return from_lists(data, name, list_width(data))
