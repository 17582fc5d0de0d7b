"""Reads CSV and TSV files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.extras import require
from .csv_cells import MISSING
from .csv_dialect import dialect_of
from .row_file import Layout, Selection, Table

BLOCK_BYTES = 2**22  # a line may be no longer


def _pieces(path: Path, offset: int, size: int) -> Iterator[bytes]:
    """Whole lines."""
    with path.open("rb") as file:
        file.seek(offset)
        while text := file.read(size) + file.readline():
            yield text


def _count_lines(path: Path, offset: int) -> int | None:
    """Those that are not blank. None if a line may not be a row, so that only a parser can tell."""
    with path.open("rb") as file:
        if not file.readline(BLOCK_BYTES).endswith(b"\n"):
            return None
    count = 0
    for text in _pieces(path, offset, 2**18):
        if b'"' in text:
            return None
        codes = np.frombuffer(text + b"\n", np.uint8)
        ends = np.flatnonzero(codes <= ord("\r"))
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
    kinds["flag"] = arrow.bool_()
    schema = arrow.schema(
        (name, kinds["text" if name in selection.id_columns else kind])
        for name, kind in dialect.columns.items()
    )
    parsed = {
        field.name: arrow.float64() if field.type == arrow.int64() else field.type
        for field in schema
    }

    def batches(size: int, columns: list[str]) -> Iterator[Any]:
        reading = csv.ReadOptions(block_size=BLOCK_BYTES, column_names=schema.names)
        parsing = csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=not lines)
        converting = csv.ConvertOptions(
            column_types=parsed,
            null_values=MISSING,
            decimal_point=dialect.decimal_point,
            include_columns=columns,
        )
        if lines:  # the streaming reader parses on only one thread
            tables = (
                csv.read_csv(arrow.py_buffer(text), reading, parsing, converting)
                for text in _pieces(path, dialect.offset, 4 * BLOCK_BYTES)
            )
            parts = (batch for table in tables for batch in table.to_batches())
        else:
            (file := arrow.OSFile(str(path))).seek(dialect.offset)
            parts = csv.open_csv(file, reading, parsing, converting)
        for part in parts:
            yield from (part.slice(start, size) for start in range(0, len(part), size))

    lines = _count_lines(path, dialect.offset)
    count = lines or sum(map(len, batches(BLOCK_BYTES, schema.names[:1])))
    table = Table(schema, count, batches, dialect.named, dialect.index_columns)
    return table_layout(path, table, selection)
