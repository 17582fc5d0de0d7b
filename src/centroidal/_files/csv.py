"""Reads CSV and TSV files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.extras import require
from .csv_dialect import MISSING, dialect_of
from .row_file import Layout, Selection, Table

BLOCK_BYTES = 2**22  # a line may be no longer


def _count_lines(path: Path, skip: int) -> int | None:
    """Those that are not blank, after the first few; None if only a parser can tell."""
    count = 0
    with path.open("rb") as file:
        if any(b"\r" in file.readline().rstrip(b"\r\n") for _ in range(skip)):
            return None
        while text := file.read(2**19) + file.readline():
            codes = np.frombuffer(text + b"\n", np.uint8)
            ends = np.flatnonzero(codes <= ord('"'))
            if (codes[ends] == ord('"')).any():
                return None
            ends = ends[(codes[ends] == ord("\n")) | (codes[ends] == ord("\r"))]
            count += int(np.count_nonzero(np.diff(ends, prepend=-1) > 1))
    return count


def read_csv(path: Path, selection: Selection) -> Layout:
    arrow, csv = require("pyarrow", "files"), require("pyarrow.csv", "files")
    from .tables import table_layout

    if (dialect := dialect_of(path, selection)) is None:
        return Layout((0,), np.uint8)
    # Ids stay as they are spelt. Whole numbers are told apart only to notice ids.
    kinds = {"text": arrow.string(), "whole": arrow.int64(), "fraction": arrow.float64()}
    schema = arrow.schema(
        (name, kinds["text" if name in selection.id_columns else kind])
        for name, kind in dialect.columns.items()
    )
    parsed = {
        field.name: arrow.float64() if field.type == arrow.int64() else field.type
        for field in schema
    }

    def batches(size: int, columns: list[str]) -> Iterator[Any]:
        with csv.open_csv(
            path,
            csv.ReadOptions(
                block_size=BLOCK_BYTES, skip_rows=dialect.skipped, column_names=schema.names
            ),
            csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=lines is None),
            csv.ConvertOptions(
                column_types=parsed,
                null_values=MISSING,
                decimal_point=dialect.decimal_point,
                include_columns=columns,
            ),
        ) as reader:
            for batch in reader:
                for start in range(0, len(batch), size):
                    yield batch.slice(start, size)

    lines = _count_lines(path, dialect.skipped)
    count = lines or sum(map(len, batches(BLOCK_BYTES, schema.names[:1])))
    table = Table(schema, count, batches, dialect.named, dialect.index_columns)
    return table_layout(path, table, selection)
