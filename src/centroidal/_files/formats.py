"""The table of formats that rows are read from."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .arrow import read_arrow
from .csv import read_csv
from .h5ad import read_h5ad
from .hdf5 import read_hdf5
from .netcdf import read_netcdf
from .npy import read_npy, read_npz
from .parquet import read_parquet
from .row_file import ZARR_MARKS, Layout, RowFile, Selection, listing
from .safetensors import read_safetensors
from .vecs import read_bin, read_vecs
from .zarr import read_zarr

READERS: dict[str, Callable[[Path, Selection], Layout]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".h5": read_hdf5,
    ".hdf5": read_hdf5,
    ".h5ad": read_h5ad,
    ".nc": read_netcdf,
    ".nc4": read_netcdf,
    ".zarr": read_zarr,
    ".safetensors": read_safetensors,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".arrow": read_arrow,
    ".arrows": read_arrow,
    ".feather": read_arrow,
    ".ipc": read_arrow,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".fvecs": read_vecs,
    ".bvecs": read_vecs,
    ".fbin": read_bin,
    ".u8bin": read_bin,
    ".i8bin": read_bin,
}
TABLES = (read_parquet, read_arrow, read_csv)
TEXT_SUFFIXES = (".csv", ".tsv")


def suffix_of(path: Path) -> str:
    """The format's suffix. A Zarr folder is known by its contents, whatever its name."""
    if not path.is_dir():
        return path.suffix.lower()
    return ".zarr" if any((path / mark).exists() for mark in ZARR_MARKS) else ""


def _open_file(path: Path, selection: Selection) -> RowFile:
    reader = READERS.get(suffix_of(path))
    if reader is None:
        raise ValueError(f"{path} is not in a known format; these work: {', '.join(READERS)}")
    if selection.id_columns and reader not in TABLES:
        raise ValueError(f"{path} is not Parquet, Arrow or CSV, so it has no id column")
    return RowFile(path, lambda: reader(path, selection))


def open_files(paths: Sequence[Path], selection: Selection) -> list[RowFile]:
    """Those with rows are like the first of them."""
    files, first = list[RowFile](), None
    for path in paths:
        file = _open_file(path, selection)
        if file.count and first:
            file = _like(first, file, selection)
        elif file.count:
            first = file
            selection = selection._replace(width=file.width, id_types=file.layout.id_types)
        files.append(file)
    return files


def _like(first: RowFile, file: RowFile, selection: Selection) -> RowFile:
    """The file, with its columns in the first one's order."""
    if file.is_vector != first.is_vector:  # it is more likely ids or labels than a row
        vector, other = (file, first) if file.is_vector else (first, file)
        raise ValueError(
            f"{vector.path} has shape ({vector.width},), but {other.path} has {other.shape}; "
            "a single vector is a row only among other single vectors"
        )
    wanted, found = first.layout.columns, file.layout.columns
    if wanted and found and wanted != found:
        if odd := sorted(set(wanted) ^ set(found)):
            raise ValueError(f"{file.path} and {first.path} differ in the columns {listing(odd)}")
        file = _open_file(file.path, selection._replace(columns=wanted))
        if file.layout.columns != wanted:
            raise ValueError(f"{file.path} has its columns in another order than {first.path}")
    if file.width != first.width:
        raise ValueError(
            f"{file.path} has {file.width} columns, but {first.path} has {first.width}"
        )
    return file
