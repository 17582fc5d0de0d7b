"""For each format, how to write copies of a block of rows, and its own library's way to read it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import h5py
import numpy as np
import pyarrow as arrow
from pyarrow import csv, parquet


class Format(NamedTuple):
    write: Callable
    read: Callable
    megabytes: int  # of float32 rows to time it on; fewer where writing is slow


def shape_of(block, copies):
    return copies * len(block), block.shape[1]


def write_raw(header, path, block, copies):
    with path.open("wb") as file:
        header(file, shape_of(block, copies))
        for _ in range(copies):
            block.tofile(file)


def npy_header(file, shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def write_fvecs(path, block, copies):
    widths = np.full(len(block), block.shape[1], "<i4")
    write_raw(lambda *_: None, path, np.column_stack([widths, block.view("<i4")]), copies)


def read_fvecs(path):
    words = np.fromfile(path, "<i4")
    return words.reshape(-1, words[0] + 1)[:, 1:].copy().view("<f4")


def write_lists(new, path, block, copies):
    table = arrow.table({"v": arrow.FixedSizeListArray.from_arrays(block.ravel(), block.shape[1])})
    with new(str(path), table.schema) as writer:
        for _ in range(copies):
            writer.write_table(
                table, None if new is parquet.ParquetWriter else 2**22 // block[0].size
            )


def write_hdf5(path, block, copies, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("rows", data=np.tile(block, (copies, 1)), **options)


def write_netcdf(path, block, copies):
    from netCDF4 import Dataset

    with Dataset(path, "w") as file:
        for name, size in zip("nd", shape_of(block, copies), strict=True):
            file.createDimension(name, size)
        file.createVariable("rows", "f4", ("n", "d"))[:] = np.tile(block, (copies, 1))


def read_netcdf(path):
    from netCDF4 import Dataset

    with Dataset(path) as file:
        return file["rows"][:]


def write_h5ad(path, block, copies):
    from anndata import AnnData

    AnnData(np.tile(block, (copies, 1))).write_h5ad(path)


def write_csv(path, block, copies):
    columns = np.tile(block, (copies, 1)).astype(float).T
    csv.write_csv(arrow.table({f"x{j}": column for j, column in enumerate(columns)}), path)


def write_vectors(path, block, copies):
    path.mkdir()
    for number, row in enumerate(block):
        np.save(path / f"{number}.npy", row)


def read_hdf5(key, path):
    with h5py.File(path) as file:
        return file[key][:]


FORMATS = {
    ".npy": Format(partial(write_raw, npy_header), np.load, 1000),
    " compressed.npz": Format(
        lambda path, block, _: np.savez_compressed(path, block), lambda p: np.load(p)["arr_0"], 100
    ),
    ".h5": Format(write_hdf5, partial(read_hdf5, "rows"), 1000),
    " gzip.h5": Format(partial(write_hdf5, compression="gzip"), partial(read_hdf5, "rows"), 100),
    ".h5ad": Format(write_h5ad, partial(read_hdf5, "X"), 400),
    ".nc": Format(write_netcdf, read_netcdf, 1000),
    ".parquet": Format(partial(write_lists, parquet.ParquetWriter), parquet.read_table, 400),
    ".arrow": Format(
        partial(write_lists, arrow.ipc.new_stream),
        lambda path: arrow.ipc.open_stream(arrow.OSFile(str(path))).read_all(),
        1000,
    ),
    ".csv": Format(write_csv, csv.read_csv, 100),
    ".fvecs": Format(write_fvecs, read_fvecs, 1000),
    ".fbin": Format(
        partial(write_raw, lambda file, shape: np.array(shape, "<u4").tofile(file)),
        lambda path: np.fromfile(path, "<f4", offset=8),
        1000,
    ),
    " folder of vectors": Format(write_vectors, lambda p: list(map(np.load, p.iterdir())), 2),
}
