"""Reads Zarr folders."""

from pathlib import Path

from .._rows.adapters import adapt
from .._runtime.extras import require
from .row_file import Layout, Selection, choose_array


def read_zarr(path: Path, selection: Selection) -> Layout:
    zarr = require("zarr", "files")
    # The folder's own metadata says that it has such chunks, so there is nothing to opt in to.
    known = "rectilinear_chunks" in zarr.config.get("array")
    with zarr.config.set({"array.rectilinear_chunks": True} if known else {}):
        node = zarr.open(path, mode="r")
        if isinstance(node, zarr.Group):
            members = sorted(node.members(max_depth=None))
            arrays = {name: array for name, array in members if isinstance(array, zarr.Array)}
            shapes = {name: array.shape for name, array in arrays.items()}
            node = arrays[choose_array(path, selection, shapes)]
    return Layout(node.shape, adapt(node, str(path)).dtype, open=lambda: node, costly=True)
