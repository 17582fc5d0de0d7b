"""Writes labels batch by batch, to files that appear only when they are whole."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from .._backends.contract import Array
from .._runtime.atomic import replacing
from .._runtime.extras import require
from .inputs import Inputs
from .tables import Table

COLUMNS = ("label", "q_margin", "gap")


class Labelled(NamedTuple):
    table: Table
    start: int  # of the batch in its file
    block: Array
    ids: Any
    results: Sequence[Array]  # as many of COLUMNS as were asked for


Write = Callable[[Labelled], None]


def _begin_npy(file: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    np.lib.format.write_array_header_1_0(
        file, {"descr": dtype.str, "fortran_order": False, "shape": shape}
    )


def appending(files: Sequence[IO[bytes]]) -> Write:
    def write(batch: Labelled) -> None:
        for file, values in zip(files, batch.results, strict=True):
            file.write(values.data)

    return write


@contextmanager
def _npy(
    path: Path, inputs: Inputs, dtypes: Sequence[Any], id_column: str | None
) -> Iterator[Write]:
    with replacing(path) as file:
        _begin_npy(file, dtypes[0], inputs.shape)
        yield appending([file])


@contextmanager
def _npz(
    path: Path, inputs: Inputs, dtypes: Sequence[Any], id_column: str | None
) -> Iterator[Write]:
    with replacing(path) as file, ExitStack() as stack:
        # A zip takes one member at a time, so the columns wait beside it.
        columns = [stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for _ in dtypes]
        yield appending(columns)
        with zipfile.ZipFile(file, "w") as archive:
            for name, dtype, column in zip(COLUMNS, dtypes, columns, strict=False):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _begin_npy(member, dtype, inputs.shape)
                    column.seek(0)
                    shutil.copyfileobj(column, member, 2**22)


@contextmanager
def _parquet(
    path: Path, inputs: Inputs, dtypes: Sequence[Any], id_column: str | None
) -> Iterator[Write]:
    arrow, parquet = require("pyarrow", "files"), require("pyarrow.parquet", "files")
    fields = [("source", arrow.dictionary(arrow.int32(), arrow.string())), ("row", arrow.int64())]
    fields += zip(COLUMNS, map(arrow.from_numpy_dtype, dtypes), strict=False)
    if id_column in dict(fields):
        raise ValueError(
            f"the id column cannot be called {id_column!r}: the output has one of its own"
        )
    schema = arrow.schema(
        fields + [(id_column, inputs.tables[0].id_type or arrow.null())] * bool(id_column)
    )
    encodings = {
        "use_dictionary": ["source", "label"],
        "column_encoding": {"row": "DELTA_BINARY_PACKED"},
    }
    with replacing(path) as file, parquet.ParquetWriter(file, schema, **encodings) as writer:

        def write(batch: Labelled) -> None:
            count = len(batch.block)
            source = arrow.DictionaryArray.from_arrays(
                np.zeros(count, np.int32), [str(batch.table.path)]
            )
            columns = [source, np.arange(batch.start, batch.start + count), *batch.results]
            try:
                table = arrow.table(columns + [batch.ids] * bool(id_column), schema=schema)
            except arrow.ArrowException as error:
                raise ValueError(
                    f"the ids in {batch.table.path} do not fit the type of those in "
                    f"{inputs.tables[0].path}: {error}"
                ) from None
            writer.write_table(table)

        yield write


WRITERS = {".npy": _npy, ".npz": _npz, ".parquet": _parquet}
