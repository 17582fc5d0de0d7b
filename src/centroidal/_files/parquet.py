"""Reads Parquet."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .._runtime.extras import require
from .row_file import Layout, Selection, Table


def read_parquet(path: Path, selection: Selection) -> Layout:
    parquet = require("pyarrow.parquet", "files")
    from .tables import table_layout

    # Buffered, so that memory does not depend on the size of a row group.
    open_file = partial(parquet.ParquetFile, path, buffer_size=2**20, pre_buffer=False)

    def batches(size: int, columns: list[str]) -> Iterator[Any]:
        with open_file() as file:
            yield from file.iter_batches(size, columns=columns)

    with open_file() as file:
        table = Table(file.schema_arrow, file.metadata.num_rows, batches)
    return table_layout(path, table, selection)
