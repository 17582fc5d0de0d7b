"""Reads Parquet: a list column, or numeric columns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._backends.protocol import Array
from .._runtime.extras import require
from .row_file import Layout, Selection, listing


def read_parquet(path: Path, selection: Selection) -> Layout:
    parquet = require("pyarrow.parquet", "files")
    from .._rows.adapters.pyarrow import from_columns, from_lists, is_list, list_width
    from .parquet_columns import feature_columns

    # Buffered, so that memory does not depend on the size of a row group.
    open_file = partial(parquet.ParquetFile, path, buffer_size=2**20, pre_buffer=False)
    ids = list(selection.id_columns)
    with open_file() as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
        if not count:  # its column types may be unknown, and do not matter
            return Layout((0,), np.uint8)
        for name in ids:
            if name not in schema.names:
                raise ValueError(f"{path} has no column {name!r}; it has: {listing(schema.names)}")
        names = feature_columns(path, file, selection)
        listed, width = is_list(schema.field(names[0]).type), len(names)
        if listed:
            widths = (
                list_width(batch.column(0)) for batch in file.iter_batches(256, columns=names)
            )
            if not (width := next(filter(None, widths), selection.width)):
                raise ValueError(f"{path} has no vector in its column {names[0]!r}")

    def rows_of(batch: Any, start: int) -> Array:
        if listed:
            return from_lists(batch.column(names[0]), str(path), width, start).read(0, len(batch))
        return from_columns(batch.select(names)).read(0, len(batch))

    def stream(size: int) -> Iterator[tuple[Array, list[Any]]]:
        with open_file() as file:
            start = 0
            for batch in file.iter_batches(max(size // 4, 1), columns=names + ids):
                yield rows_of(batch, start), [batch.column(name) for name in ids]
                start += len(batch)

    kinds = [schema.field(name).type for name in names]
    floats = {str(kind.value_type if listed else kind) for kind in kinds}
    # Integers are declared as float64, since a null further on becomes NaN.
    dtype = np.float32 if floats <= {"float", "halffloat"} else np.float64
    # Each shard has categories of its own.
    id_types = [schema.field(name).type for name in ids]
    id_types = [kind.value_type if hasattr(kind, "index_type") else kind for kind in id_types]
    columns = () if listed else tuple(names)
    return Layout((count, width), dtype, stream=stream, columns=columns, id_types=tuple(id_types))
