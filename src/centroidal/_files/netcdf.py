"""Reads NetCDF-4 files."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._backends.forking import no_fork
from .._rows.adapters.packed import unpacked
from .._runtime.extras import require
from .row_file import Layout, Selection, choose_array

_LOCK = threading.Lock()  # the library lets go of the GIL, but is not safe between threads


def _variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    yield from ((prefix + name, variable) for name, variable in group.variables.items())
    for name, inner in group.groups.items():
        yield from _variables(inner, f"{prefix}{name}/")


class _Variable:
    """Its stored values. Each read opens the file, so that none is closed outside the lock."""

    def __init__(self, path: Path, key: str, variable: Any) -> None:
        self._path, self._key = path, key
        self.shape, self.dtype, chunks = (
            variable.shape,
            np.dtype(variable.dtype),
            variable.chunking(),
        )
        self.chunks = tuple(chunks) if isinstance(chunks, list) else None

    def __getitem__(self, index: Any) -> Any:
        with no_fork(), _LOCK, require("netCDF4", "netcdf").Dataset(self._path) as file:
            file.set_auto_maskandscale(False)
            return file[self._key][index]


def read_netcdf(path: Path, selection: Selection) -> Layout:
    netcdf = require("netCDF4", "netcdf")
    with no_fork(), _LOCK, netcdf.Dataset(path) as file:
        if file.disk_format != "HDF5":  # the library reads zeros where such a file was cut short
            raise ValueError("it is NetCDF-3; convert it with nccopy -k nc4")
        variables = dict(_variables(file))
        key = choose_array(path, selection, {name: v.shape for name, v in variables.items()})
        variable = variables[key]
        stored, attributes = _Variable(path, key, variable), dict(variable.__dict__)
        costly = any(variable.filters().values())
    if stored.dtype.kind in "iuf" and stored.dtype.itemsize > 1:  # what is masked or unwritten
        attributes.setdefault("_FillValue", netcdf.default_fillvals[stored.dtype.str[1:]])
    source = unpacked(stored, attributes, str(path))
    return Layout(source.shape, source.dtype, open=lambda: source, costly=costly)
