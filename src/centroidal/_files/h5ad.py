"""Reads AnnData's .h5ad files."""

from pathlib import Path
from typing import Any

from .._rows.adapters import adapt
from .._rows.columns import only_numbered
from .._runtime.extras import require
from .hdf5 import dataset_layout
from .row_file import Layout, Selection, choose_array

SPARSE = ("csr_matrix", "csc_matrix")


def read_h5ad(path: Path, selection: Selection) -> Layout:
    h5py, shapes = require("h5py", "files"), {}
    with h5py.File(path, "r") as file:
        inner = (f"{group}/{name}" for group in ("obsm", "layers") for name in file.get(group, ()))
        for name in ("X", *inner, "raw/X"):
            if isinstance(node := file.get(name), h5py.Dataset):
                shapes[name] = node.shape
            elif node is not None and node.attrs.get("encoding-type") in SPARSE:
                shapes[name] = tuple(map(int, node.attrs["shape"]))
        short = [name for name in shapes if name.partition("/")[2] == selection.key]
        if selection.key not in shapes and len(short) == 1:  # X_pca for obsm/X_pca
            selection = selection._replace(key=short[0])
        if selection.key is None and "X" in shapes:
            selection = selection._replace(key="X")
        key = choose_array(path, selection, shapes)
        columns = () if key.startswith("obsm/") else _genes(file, key)
        if isinstance(file[key], h5py.Dataset):
            return dataset_layout(path, file, key)._replace(columns=columns)
        dtype = file[key]["data"].dtype
    sparse_dataset = require("anndata.io", "anndata").sparse_dataset

    def open_sparse() -> Any:
        return adapt(sparse_dataset(h5py.File(path, "r")[key]), str(path))

    return Layout(shapes[key], dtype, open=open_sparse, columns=columns)


def _genes(file: Any, key: str) -> tuple[str, ...]:
    """The names of the columns, unless they are only numbered."""
    variables = file["raw/var" if key == "raw/X" else "var"]
    index = variables[variables.attrs["_index"]]
    names = tuple((index if hasattr(index, "asstr") else index["values"]).asstr()[:])
    return () if only_numbered(names) else names
