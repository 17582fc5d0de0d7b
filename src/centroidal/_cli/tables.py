"""One file's rows, each format through its own library."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._backends.contract import Array
from .._rows.adapters import adapt, arrow_lists, is_arrow_list, is_arrow_number
from .._rows.rows import Rows, block_dtype
from .._runtime.extras import require

BATCH_BYTES, BATCH_ROWS = 2**25, 2**20

Batch = tuple[Array, Any]  # rows, and their Arrow ids or None


@dataclass(frozen=True)
class Choice:
    """What to read from a file that holds several things."""

    key: str | None = None
    id_column: str | None = None
    columns: tuple[
        str, ...
    ] = ()  # numeric Parquet columns, in the order of the model or first file


@dataclass(frozen=True)
class Table:
    """It holds no file open. It has `open` if any range can be read, and `stream` otherwise."""

    path: Path
    shape: tuple[int, ...]  # (..., width)
    dtype: np.dtype[Any]  # of its blocks
    open: Callable[[], Any] | None = None
    stream: Callable[[int], Iterator[Batch]] | None = None
    columns: tuple[str, ...] = ()
    id_type: Any = None

    @property
    def count(self) -> int:
        return math.prod(self.shape[:-1])

    def batches(self) -> Iterator[Batch]:
        size = min(max(BATCH_BYTES // (self.shape[-1] * self.dtype.itemsize), 1), BATCH_ROWS)
        with naming(self.path):
            if self.stream:
                yield from self.stream(size)
            elif self.open:
                rows = Rows(self.open(), str(self.path))
                # A view of a mapped file takes no heap, and long batches keep the threads busy.
                size = min(16 * size, BATCH_ROWS) if rows.in_place else rows.whole_chunks(size)
                for start in range(0, rows.count, size):
                    yield rows.block(start, min(start + size, rows.count)), None


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Each library has errors of its own for a damaged file; make them one that names it."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        if str(error).startswith(str(path)):
            raise
        raise ValueError(f"{path} cannot be read: {error}") from error


def _checked(path: Path, shape: tuple[int, ...], dtype: Any, **access: Any) -> Table:
    if len(shape) < 2 or not shape[-1]:
        raise ValueError(f"{path} has shape {shape}, but rows need (..., d) with at least two axes")
    return Table(path, tuple(shape), block_dtype(np.dtype(dtype), str(path)), **access)


def _opened_by(path: Path, open_array: Callable[[], Any]) -> Table:
    array = open_array()
    return _checked(path, array.shape, array.dtype, open=open_array)


def _choose(path: Path, key: str | None, shapes: dict[str, tuple[int, ...]]) -> str:
    """The array that `key` names, or the only one that could be rows."""
    choices = [name for name, shape in shapes.items() if len(shape) >= 2]
    if key is not None and key.strip("/") in shapes:
        return key.strip("/")
    if key is None and len(choices) == 1:
        return choices[0]
    listed = _listing(f"{name} {shapes[name]}" for name in choices or shapes)
    if not choices:
        raise ValueError(f"{path} holds no array with two or more axes; it has: {listed}")
    problem = "holds several arrays" if key is None else f"has no array {key!r}"
    raise ValueError(f"{path} {problem}; choose with --key from: {listed}")


def _listing(names: Iterable[str]) -> str:
    listed = list(names)
    return (", ".join(listed[:30]) or "nothing") + (
        f" and {len(listed) - 30} more" if listed[30:] else ""
    )


def _npy(path: Path, choice: Choice) -> Table:
    return _opened_by(path, partial(np.lib.format.open_memmap, path, "r"))


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    return (
        npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    )(member)


def _npz(path: Path, choice: Choice) -> Table:
    with zipfile.ZipFile(path) as archive:
        headers = {
            n[:-4]: _header(archive.open(n)) for n in archive.namelist() if n.endswith(".npy")
        }
    if "centroidal_format" in headers:
        raise ValueError(f"{path} is a model, not rows")
    key = _choose(path, choice.key, {name: header[0] for name, header in headers.items()})
    shape, fortran, dtype = headers[key]

    def stream(size: int) -> Iterator[Batch]:
        with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as member:
            _header(member)
            if fortran:  # its rows are scattered through the member
                with tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(member, copy)
                    copy.flush()
                    array = np.memmap(copy, dtype, "r", shape=shape, order="F")
                    yield from _opened_by(path, lambda: array).batches()
                return
            for left in range(math.prod(shape[:-1]), 0, -size):
                data = member.read(min(size, left) * shape[-1] * dtype.itemsize)
                yield np.frombuffer(data, dtype).reshape(min(size, left), shape[-1]), None

    return _checked(path, shape, dtype, stream=stream)


def _hdf5(path: Path, choice: Choice) -> Table:
    h5py, shapes = require("h5py", "files"), {}

    def note(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            shapes[name] = node.shape or ()

    with h5py.File(path, "r") as file:
        file.visititems(note)
        if choice.key and choice.key in file:  # links are not visited
            note(choice.key.strip("/"), file[choice.key])
    key = _choose(path, choice.key, shapes)
    return _opened_by(path, lambda: h5py.File(path, "r")[key])


def _zarr(path: Path, choice: Choice) -> Table:
    zarr = require("zarr", "files")
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Group):
        arrays = {name: a for name, a in node.members(max_depth=None) if isinstance(a, zarr.Array)}
        node = arrays[
            _choose(path, choice.key, {name: a.shape for name, a in sorted(arrays.items())})
        ]
    return _opened_by(path, lambda: node)


class _Tensor:
    """A safetensors slice as an array-like."""

    def __init__(self, path: Path, key: str) -> None:
        self._file = require("safetensors", "files").safe_open(path, "np")
        self._slice = self._file.get_slice(key)
        self.shape, kind = tuple(self._slice.get_shape()), self._slice.get_dtype()
        if kind == "BF16":
            require("ml_dtypes", "files")  # teaches NumPy the type
        corner = self._slice[(slice(0, 1),) * len(self.shape)] if all(self.shape) else np.empty(0)
        self.dtype = np.dtype(np.float32) if kind == "BF16" else corner.dtype

    def __getitem__(self, index: Any) -> Array:
        return np.asarray(self._slice[index], self.dtype)


def _safetensors(path: Path, choice: Choice) -> Table:
    with require("safetensors", "files").safe_open(path, "np") as file:
        names = file.keys()
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
    return _opened_by(path, partial(_Tensor, path, _choose(path, choice.key, shapes)))


def _parquet_columns(path: Path, schema: Any, choice: Choice) -> list[str]:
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
        problem = f"lacks the columns {_listing(c for c in choice.columns if c not in numbers)}"
    elif not lists and numbers and len(floats) in (0, len(numbers)):
        return numbers
    elif lists or numbers:
        problem = (
            "has several list columns"
            if lists
            else "mixes integer columns, which may be ids (see --id-column), with floats"
        )
    else:
        raise ValueError(f"{path} has no list or numeric column; it has: {_listing(schema.names)}")
    raise ValueError(
        f"{path} {problem}; choose with --key NAME or --key A,B,... "
        f"from: {_listing(lists + numbers)}"
    )


def _parquet(path: Path, choice: Choice) -> Table:
    parquet = require("pyarrow.parquet", "files")
    # Buffered, so that memory does not depend on the size of a row group.
    open_file = partial(parquet.ParquetFile, path, buffer_size=2**20, pre_buffer=False)
    with open_file() as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
        if not count:  # its column types may be unknown, and do not matter
            return Table(path, (0, 1), np.dtype(np.uint8))
        names, ids = (
            _parquet_columns(path, schema, choice),
            [choice.id_column] * bool(choice.id_column),
        )
        if not set(ids) <= set(schema.names):
            raise ValueError(
                f"{path} has no column {choice.id_column!r}; it has: {_listing(schema.names)}"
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
    return _checked(
        path, shape, dtype, stream=stream, columns=() if listed else tuple(names), id_type=id_type
    )


READERS = {
    ".npy": _npy,
    ".npz": _npz,
    **dict.fromkeys((".h5", ".hdf5"), _hdf5),
    ".zarr": _zarr,
    ".safetensors": _safetensors,
    **dict.fromkeys((".parquet", ".pq"), _parquet),
}


def suffix_of(path: Path) -> str:
    """The format's suffix. A Zarr folder is known by its contents, whatever its name."""
    if not path.is_dir():
        return path.suffix.lower()
    return (
        ".zarr"
        if any((path / mark).exists() for mark in ("zarr.json", ".zarray", ".zgroup"))
        else ""
    )


def open_table(path: Path, choice: Choice) -> Table:
    reader = READERS.get(suffix_of(path))
    if reader is None:
        raise ValueError(f"{path} is not in a known format; these work: {', '.join(READERS)}")
    if choice.id_column and reader is not _parquet:
        raise ValueError(f"{path} is not Parquet, so it has no id column")
    with naming(path):
        return reader(path, choice)
