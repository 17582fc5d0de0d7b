"""A Hugging Face dataset of one column of vectors, or that column."""

from typing import Any

from ..._backends.protocol import Array
from ..sources import RangeSource
from .pyarrow import from_lists, is_vector, list_width


def adapt(data: Any, name: str) -> Any:
    if hasattr(data, "column_name") and hasattr(data.source, "select_columns"):
        data = data.source.select_columns(data.column_name)
    if not (hasattr(data, "num_rows") and hasattr(data, "data")):
        raise TypeError(f"{name} must be a Dataset or a column of one, not {type(data).__name__}")
    # Through its own slices, which follow a shuffle or a filter.
    tables, schema = data.with_format("arrow"), data.data.schema
    vectors = [field.name for field in schema if is_vector(field.type)]
    if len(vectors) != 1:
        raise TypeError(
            f"{name} has {len(vectors)} columns of vectors among {', '.join(schema.names)}; "
            "choose one with select_columns"
        )
    tables = tables.select_columns(vectors)
    heads = (tables[at : at + 256].column(0) for at in range(0, len(data), 256))
    width = next(filter(None, map(list_width, heads)), 0)

    def read(start: int, stop: int) -> Array:
        return from_lists(tables[start:stop].column(0), name, width, start).read(0, stop - start)

    return RangeSource((len(data), width), read(0, min(len(data), 1)).dtype, read)
