"""Reads .npy files, and the members of .npz files."""

import functools
import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._rows.rows import Rows
from .._runtime.scratch import ScratchFile
from .raw import raw_layout
from .row_file import BATCH_BYTES, Layout, Selection, choose_array


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]


def read_header(file: IO[bytes]) -> Header:
    old = np.lib.format.read_magic(file) == (1, 0)
    size = file.read(2 if old else 4)
    return _parsed(size + file.read(min(int.from_bytes(size, "little"), 2**16)), old)


@functools.lru_cache(16)  # parsing takes longer than reading a small file
def _parsed(text: bytes, old: bool) -> Header:
    npy = np.lib.format
    return Header(*(npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(BytesIO(text)))


def _streamed(open_file: Callable[[], AbstractContextManager[IO[bytes]]], header: Header) -> Layout:
    """For an array that can only be read from its start."""
    shape, fortran, dtype = header

    def stream(size: int) -> Iterator[tuple[Array, list[Any]]]:
        count = math.prod(shape[:-1])
        with open_file() as file:
            read_header(file)
            if fortran:  # its rows are scattered all through it
                copy = ScratchFile()
                while data := file.read(BATCH_BYTES):
                    copy.append(np.frombuffer(data, np.uint8))
                rows = Rows(copy.finish(dtype).reshape(shape, order="F"))
            for start in range(0, count, size):
                stop = min(start + size, count)
                if fortran:
                    yield rows.block(start, stop), []
                else:
                    data = file.read((stop - start) * shape[-1] * dtype.itemsize)
                    yield np.frombuffer(data, dtype).reshape(stop - start, shape[-1]), []

    return Layout(shape, dtype, stream=stream, costly=True)


def read_npy(path: Path, selection: Selection) -> Layout:
    with path.open("rb") as file:
        header, offset = read_header(file), file.tell()
    if header.dtype.hasobject:
        raise ValueError("it holds pickled Python objects")
    if header.fortran and len(header.shape) > 2:
        return _streamed(lambda: path.open("rb"), header)
    return raw_layout(path, offset, header.shape, header.dtype, header.fortran)


def read_npz(path: Path, selection: Selection) -> Layout:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        headers = {name.removesuffix(".npy"): read_header(archive.open(name)) for name in names}
    if "centroidal_format" in headers:
        raise ValueError(f"{path} is a model, not rows")
    key = choose_array(path, selection, {name: h.shape for name, h in headers.items()})

    @contextmanager
    def open_member() -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as member:
            yield member

    return _streamed(open_member, headers[key])
