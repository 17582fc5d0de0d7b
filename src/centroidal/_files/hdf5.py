"""Reads HDF5 files."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from .._rows.adapters import adapt
from .._runtime.extras import require
from .row_file import Layout, Selection, choose_array


def read_hdf5(path: Path, selection: Selection) -> Layout:
    h5py, shapes = require("h5py", "files"), {}

    def note(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            shapes[name] = node.shape or ()

    with h5py.File(path, "r") as file:
        file.visititems(note)
        if selection.key and selection.key in file:  # links are not visited
            note(selection.key.strip("/"), file[selection.key])
        return dataset_layout(path, file, choose_array(path, selection, shapes))


def dataset_layout(path: Path, file: Any, key: str) -> Layout:
    h5py, properties = require("h5py", "files"), file[key].id.get_create_plist()
    _find_filters(h5py, properties)
    shape, dtype = file[key].shape or (), adapt(file[key], str(path)).dtype
    costly = bool(properties.get_nfilters())
    return Layout(shape, dtype, open=lambda: h5py.File(path, "r")[key], costly=costly)


def _find_filters(h5py: Any, properties: Any) -> None:
    """Zstd, Blosc and LZ4 come from hdf5plugin, which registers them when it is imported."""
    for number in range(properties.get_nfilters()):
        code = properties.get_filter(number)[0]
        if not h5py.h5z.filter_avail(code):
            with suppress(ImportError):
                import_module("hdf5plugin")
        if not h5py.h5z.filter_avail(code):
            raise ValueError(
                f"it needs the HDF5 filter {code}; pip install hdf5plugin may bring it"
            )
