"""What Parquet, Arrow and CSV files share: rows are one list column, or numeric columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .._backends.protocol import Array
from .._rows.adapters.pyarrow import from_columns, from_lists, is_list, list_width
from .row_file import Layout, Selection, Table, listing
from .table_columns import feature_columns


def table_layout(path: Path, table: Table, selection: Selection) -> Layout:
    schema, ids = table.schema, list(selection.id_columns)
    if not table.rows:  # its column types may be unknown, and do not matter
        return Layout((0,), np.uint8)
    for name in ids:
        if name not in schema.names:
            raise ValueError(f"{path} has no column {name!r}; it has: {listing(schema.names)}")
    names = feature_columns(path, table, selection)
    kinds = [schema.field(name).type for name in names]
    listed, width = is_list(kinds[0]), len(names)
    if listed:
        widths = (list_width(batch.column(0)) for batch in table.batches(256, names))
        if not (width := getattr(kinds[0], "list_size", 0) or next(filter(None, widths), 0)):
            width = selection.width
        if not width:
            raise ValueError(f"{path} has no vector in its column {names[0]!r}")
    # Each shard has categories of its own, and the first one's types hold for all.
    id_types = selection.id_types or tuple(_plain(schema.field(name).type) for name in ids)

    def rows_of(batch: Any, start: int) -> Array:
        if listed:
            return from_lists(batch.column(names[0]), str(path), width, start).read(0, len(batch))
        return from_columns(batch.select(names)).read(0, len(batch))

    def ids_of(batch: Any) -> list[Any]:
        try:
            return [
                _cast(batch.column(name), kind) for name, kind in zip(ids, id_types, strict=True)
            ]
        except pa.ArrowException as error:
            raise ValueError(f"its ids do not fit the type of the first file's: {error}") from None

    def stream(size: int) -> Iterator[tuple[Array, list[Any]]]:
        start = 0
        for batch in table.batches(max(size // 4, 1), names + ids):
            yield rows_of(batch, start), ids_of(batch)
            start += len(batch)

    floats = {str(kind.value_type if listed else kind) for kind in kinds}
    # Integers are declared as float64, since a null further on becomes NaN.
    dtype = np.float32 if floats <= {"float", "halffloat"} else np.float64
    columns = tuple(names) if table.named and not listed else ()
    shape = (table.rows, width)
    return Layout(shape, dtype, stream=stream, costly=True, columns=columns, id_types=id_types)


def _plain(kind: Any) -> Any:
    """One that rows can be taken from, as they cannot from the views that Polars writes."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return {"string_view": pa.string(), "binary_view": pa.binary()}.get(str(kind), kind)


def _cast(values: Any, kind: Any) -> Any:
    if pa.types.is_dictionary(values.type):
        return values.dictionary.cast(kind).take(values.indices)
    return values.cast(kind)


def joined_ids(pieces: Sequence[Sequence[Any]]) -> list[Any]:
    """One array for each id column, from consecutive pieces of them all."""
    return [pa.concat_arrays(list(column)) for column in zip(*pieces, strict=True)]
