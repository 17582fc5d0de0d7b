"""Reads Parquet: a list column, or numeric columns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._rows.adapters import adapt, arrow_lists, is_arrow_list, is_arrow_number
from .._runtime.extras import require
from .tables import Batch, Choice, Table, checked_table, listing


def _feature_columns(path: Path, schema: Any, choice: Choice) -> list[str]:
    """One list column, or several numeric ones."""
    kinds = require("pyarrow", "files").types

    index = [
        name
        for name in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(name, str)
    ]
    fields = [field for field in schema if field.name not in (choice.id_column, *index)]
    lists = [f.name for f in fields if is_arrow_list(f.type) and is_arrow_number(f.type.value_type)]
    numbers = [field.name for field in fields if is_arrow_number(field.type)]
    floats = [field.name for field in fields if kinds.is_floating(field.type)]
    if choice.key is not None:
        names = [choice.key] if choice.key in schema.names else choice.key.split(",")
        if set(names) <= set(numbers) or (len(names) == 1 and names[0] in lists):
            return names
        problem = f"has no list column or numeric columns {choice.key!r}"
    elif choice.columns and set(choice.columns) <= set(numbers):
        return list(choice.columns)
    elif len(lists) == 1:
        return lists
    elif choice.columns:
        problem = f"lacks the columns {listing(c for c in choice.columns if c not in numbers)}"
    elif not lists and numbers and len(floats) in (0, len(numbers)):
        return numbers
    elif lists or numbers:
        problem = (
            "has several list columns"
            if lists
            else "mixes integer columns, which may be ids (see --id-column), with floats"
        )
    else:
        raise ValueError(f"{path} has no list or numeric column; it has: {listing(schema.names)}")
    raise ValueError(
        f"{path} {problem}; choose with --key NAME or --key A,B,... "
        f"from: {listing(lists + numbers)}"
    )


def read_parquet(path: Path, choice: Choice) -> Table:
    parquet = require("pyarrow.parquet", "files")
    # Buffered, so that memory does not depend on the size of a row group.
    open_file = partial(parquet.ParquetFile, path, buffer_size=2**20, pre_buffer=False)
    with open_file() as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
        if not count:  # its column types may be unknown, and do not matter
            return Table(path, (0, 1), np.dtype(np.uint8))
        names = _feature_columns(path, schema, choice)
        ids = [choice.id_column] * bool(choice.id_column)
        if not set(ids) <= set(schema.names):
            raise ValueError(
                f"{path} has no column {choice.id_column!r}; it has: {listing(schema.names)}"
            )
        head = next(file.iter_batches(256, columns=names))
    first, listed = adapt(head, str(path)), is_arrow_list(schema.field(names[0]).type)

    def stream(size: int) -> Iterator[Batch]:
        with open_file() as file:
            start = 0
            for batch in file.iter_batches(max(size // 4, 1), columns=names + ids):
                if listed:
                    rows = arrow_lists(batch.column(names[0]), str(path), first.shape[1], start)
                else:
                    rows = adapt(batch.select(names), str(path))
                yield (
                    np.ascontiguousarray(rows.read(0, len(batch))),
                    batch.column(ids[0]) if ids else None,
                )
                start += len(batch)

    shape = (count, first.shape[1])
    id_type = schema.field(ids[0]).type if ids else None
    if hasattr(id_type, "index_type"):  # each shard has categories of its own
        id_type = schema.field(ids[0]).type.value_type
    # A null further on becomes NaN, which needs a float.
    dtype = first.dtype if first.dtype.kind == "f" else np.float64
    return checked_table(
        path, shape, dtype, stream=stream, columns=() if listed else tuple(names), id_type=id_type
    )
