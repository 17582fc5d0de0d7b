"""Opens a file as a table, each format through its own library."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._backends.contract import Array
from .._runtime.extras import require
from .parquet import read_parquet
from .tables import Batch, Choice, Table, checked_table, listing, naming


def _opened_by(path: Path, open_array: Callable[[], Any]) -> Table:
    array = open_array()
    return checked_table(path, array.shape, array.dtype, open=open_array)


def _choose(path: Path, key: str | None, shapes: dict[str, tuple[int, ...]]) -> str:
    """The array that `key` names, or the only one that could be rows."""
    choices = [name for name, shape in shapes.items() if len(shape) >= 2]
    if key is not None and key.strip("/") in shapes:
        return key.strip("/")
    if key is None and len(choices) == 1:
        return choices[0]
    listed = listing(f"{name} {shapes[name]}" for name in choices or shapes)
    if not choices:
        raise ValueError(f"{path} holds no array with two or more axes; it has: {listed}")
    problem = "holds several arrays" if key is None else f"has no array {key!r}"
    raise ValueError(f"{path} {problem}; choose with --key from: {listed}")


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

    return checked_table(path, shape, dtype, stream=stream)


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


READERS = {
    ".npy": _npy,
    ".npz": _npz,
    **dict.fromkeys((".h5", ".hdf5"), _hdf5),
    ".zarr": _zarr,
    ".safetensors": _safetensors,
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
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
    if choice.id_column and reader is not read_parquet:
        raise ValueError(f"{path} is not Parquet, so it has no id column")
    with naming(path):
        return reader(path, choice)
