"""The table of formats that rows are read from."""

from collections.abc import Callable
from pathlib import Path

from .hdf5 import read_hdf5
from .npy import read_npy, read_npz
from .parquet import read_parquet
from .row_file import ZARR_MARKS, Layout, RowFile, Selection
from .safetensors import read_safetensors
from .zarr import read_zarr

READERS: dict[str, Callable[[Path, Selection], Layout]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".h5": read_hdf5,
    ".hdf5": read_hdf5,
    ".zarr": read_zarr,
    ".safetensors": read_safetensors,
    ".parquet": read_parquet,
    ".pq": read_parquet,
}


def suffix_of(path: Path) -> str:
    """The format's suffix. A Zarr folder is known by its contents, whatever its name."""
    if not path.is_dir():
        return path.suffix.lower()
    return ".zarr" if any((path / mark).exists() for mark in ZARR_MARKS) else ""


def open_file(path: Path, selection: Selection) -> RowFile:
    reader = READERS.get(suffix_of(path))
    if reader is None:
        raise ValueError(f"{path} is not in a known format; these work: {', '.join(READERS)}")
    if selection.id_columns and reader is not read_parquet:
        raise ValueError(f"{path} is not Parquet, so it has no id column")
    return RowFile(path, lambda: reader(path, selection))
