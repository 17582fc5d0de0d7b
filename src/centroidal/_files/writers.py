"""Writes labels batch by batch, to files that appear only when they are whole."""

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
from .row_file import Batch
from .shards import Shards

COLUMNS = ("label", "q_margin", "gap")


class Labelled(NamedTuple):
    batch: Batch
    results: Sequence[Array]  # as many of COLUMNS as were asked for


Write = Callable[[Labelled], None]


def _begin_npy(file: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    header = repr({"descr": dtype.str, "fortran_order": False, "shape": shape}).encode()
    file.write((NPY_START + header).ljust(NPY_HEADER_BYTES - 1) + b"\n")


def _appending(files: Sequence[IO[bytes]]) -> Write:
    def write(labelled: Labelled) -> None:
        for file, values in zip(files, labelled.results, strict=True):
            file.write(values.data)

    return write


@contextmanager
def _npy(
    path: Path, shards: Shards, dtypes: Sequence[Any], id_columns: Sequence[str]
) -> Iterator[Write]:
    with replacing(path) as file:
        _begin_npy(file, dtypes[0], shards.shape)
        yield _appending([file])


@contextmanager
def _npz(
    path: Path, shards: Shards, dtypes: Sequence[Any], id_columns: Sequence[str]
) -> Iterator[Write]:
    with replacing(path) as file, ExitStack() as stack:
        # A zip takes one member at a time, so the columns wait beside it.
        columns = [stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for _ in dtypes]
        yield _appending(columns)
        with zipfile.ZipFile(file, "w") as archive:
            for name, dtype, column in zip(COLUMNS, dtypes, columns, strict=False):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _begin_npy(member, dtype, shards.shape)
                    column.seek(0)
                    shutil.copyfileobj(column, member, 2**22)
            mark_zip(archive)


@contextmanager
def _parquet(
    path: Path, shards: Shards, dtypes: Sequence[Any], id_columns: Sequence[str]
) -> Iterator[Write]:
    arrow, parquet = require("pyarrow", "files"), require("pyarrow.parquet", "files")
    fields = [("source", arrow.dictionary(arrow.int32(), arrow.string())), ("row", arrow.int64())]
    fields += zip(COLUMNS, map(arrow.from_numpy_dtype, dtypes), strict=False)
    for name in id_columns:
        if name in dict(fields):
            raise ValueError(
                f"an id column cannot be called {name!r}: the output has one of its own"
            )
    first = shards.files[0]
    fields += zip_longest(id_columns, first.layout.id_types, fillvalue=arrow.null())
    schema = arrow.schema(fields, parquet_mark([name for name, _ in fields]))
    encodings = {
        "use_dictionary": ["source", "label"],
        "column_encoding": {"row": "DELTA_BINARY_PACKED"},
    }
    with replacing(path) as file, parquet.ParquetWriter(file, schema, **encodings) as writer:

        def write(labelled: Labelled) -> None:
            batch, count = labelled.batch, len(labelled.batch.rows)
            source = arrow.DictionaryArray.from_arrays(
                np.zeros(count, np.int32), [str(batch.file.path)]
            )
            columns = [source, np.arange(batch.start, batch.start + count), *labelled.results]
            try:
                table = arrow.table(columns + batch.ids, schema=schema)
            except arrow.ArrowException as error:
                raise ValueError(
                    f"the ids in {batch.file.path} do not fit the type of those in "
                    f"{first.path}: {error}"
                ) from None
            writer.write_table(table)

        yield write


WRITERS = {".npy": _npy, ".npz": _npz, ".parquet": _parquet}
