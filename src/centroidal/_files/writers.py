"""Writes results batch by batch, to files that appear only when they are whole."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._runtime.atomic import replacing
from .._runtime.extras import require
from .ownership import NPY_HEADER_BYTES, NPY_START, mark_zip, parquet_mark
from .shards import Shards

FORMULA_START = r"^([=+\-@\t\r])"  # a spreadsheet would run such a cell


class Outline(NamedTuple):
    """What an output will hold."""

    rows: Shards
    dtypes: dict[str, Any]  # of each result, by name
    shape: tuple[int, ...]  # of each result, in an array


class Lines(NamedTuple):
    """The results for some rows."""

    positions: Array
    results: Sequence[Array]
    ids: Sequence[Any]


Write = Callable[[Lines], None]


def _begin_npy(file: IO[bytes], dtype: Any, shape: tuple[int, ...]) -> None:
    header = repr({"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}).encode()
    file.write((NPY_START + header).ljust(NPY_HEADER_BYTES - 1) + b"\n")


def _appending(files: Sequence[IO[bytes]]) -> Write:
    def write(lines: Lines) -> None:
        for file, values in zip(files, lines.results, strict=False):
            file.write(values.data)

    return write


@contextmanager
def _npy(path: Path, outline: Outline) -> Iterator[Write]:
    """The first result alone."""
    with replacing(path) as file:
        _begin_npy(file, next(iter(outline.dtypes.values())), outline.shape)
        yield _appending([file])


@contextmanager
def _npz(path: Path, outline: Outline) -> Iterator[Write]:
    rows, dtypes, shape = outline
    with replacing(path) as file, ExitStack() as stack:
        # A zip takes one member at a time, so the columns wait beside it.
        columns = [stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for _ in dtypes]
        yield _appending(columns)
        with zipfile.ZipFile(file, "w") as archive:
            for (name, dtype), column in zip(dtypes.items(), columns, strict=True):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _begin_npy(member, dtype, shape)
                    column.seek(0)
                    shutil.copyfileobj(column, member, 2**22)
            sources = np.array(list(map(str, rows.paths)))
            for name, values in [("source", sources), ("offset", rows.offsets)]:
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, values)
            mark_zip(archive)


def _schema(outline: Outline) -> Any:
    arrow, rows = require("pyarrow", "files"), outline.rows
    fields = dict.fromkeys(rows.places(np.empty(0, np.int64)), arrow.int64())
    fields["source"] = arrow.dictionary(arrow.int32(), arrow.string())
    fields |= {name: arrow.from_numpy_dtype(dtype) for name, dtype in outline.dtypes.items()}
    for name in fields.keys() & rows.id_columns:
        raise ValueError(f"an id column cannot be called {name!r}: the output has one of its own")
    fields |= zip_longest(rows.id_columns, rows.files[0].layout.id_types, fillvalue=arrow.null())
    return arrow.schema(fields, parquet_mark(list(fields)))


def _table(rows: Shards, lines: Lines, schema: Any) -> Any:
    arrow = require("pyarrow", "files")
    numbers, *places = rows.places(lines.positions).values()
    first, last = numbers.min(), numbers.max()
    names = list(map(str, rows.paths[first : last + 1]))
    source = arrow.DictionaryArray.from_arrays(numbers - first, names)
    return arrow.table([source, *places, *lines.results, *lines.ids], schema=schema)


@contextmanager
def _parquet(path: Path, outline: Outline) -> Iterator[Write]:
    parquet, schema = require("pyarrow.parquet", "files"), _schema(outline)
    counters = outline.rows.places(np.empty(0, np.int64)).keys() - {"source"}
    encodings = {
        "use_dictionary": ["source", "label"],
        "column_encoding": dict.fromkeys(counters, "DELTA_BINARY_PACKED"),
    }
    with replacing(path) as file, parquet.ParquetWriter(file, schema, **encodings) as writer:
        yield lambda lines: writer.write_table(_table(outline.rows, lines, schema))


@contextmanager
def _csv(path: Path, outline: Outline) -> Iterator[Write]:
    arrow, compute, csv = (require(f"pyarrow{part}", "files") for part in ("", ".compute", ".csv"))
    schema, ids = _schema(outline), outline.rows.id_columns
    # The results come last, so that a column which someone adds shows in the header.
    names = [name for name in schema.names if name not in outline.dtypes] + list(outline.dtypes)

    def as_text(values: Any) -> Any:
        try:
            text = values.cast(arrow.string())
        except arrow.ArrowException:
            raise ValueError(f"a CSV file cannot hold ids of the type {values.type}") from None
        if arrow.types.is_integer(values.type):
            return text
        return compute.replace_substring_regex(text, FORMULA_START, r"'\1")

    def safe(table: Any) -> Any:
        columns = [as_text(table[n]) if n == "source" or n in ids else table[n] for n in names]
        return arrow.table(columns, as_text(arrow.array(names)).to_pylist())

    with replacing(path) as file, csv.CSVWriter(file, safe(schema.empty_table()).schema) as writer:
        yield lambda lines: writer.write_table(safe(_table(outline.rows, lines, schema)))


WRITERS = {".npy": _npy, ".npz": _npz, ".parquet": _parquet, ".csv": _csv}
TABLE_SUFFIXES = (".parquet", ".csv")  # these name each row, and so can leave some out
