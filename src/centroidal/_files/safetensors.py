"""Reads safetensors files. The library checks one; its own reads would map it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.extras import require
from .raw import raw_layout
from .row_file import Layout, Selection, choose_array

NARROW_FLOATS = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
NUMPY_TYPES = {"BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind, sizes in {"F": (2, 4, 8), "I": (1, 2, 4, 8), "U": (1, 2, 4, 8)}.items()
    for size in sizes
}


def _dtype(code: str) -> Any:
    if code in NARROW_FLOATS:
        return np.dtype(getattr(require("ml_dtypes", "files"), NARROW_FLOATS[code]))
    if code not in NUMPY_TYPES:
        raise ValueError(f"its tensor has the type {code}, which is not supported")
    return np.dtype(NUMPY_TYPES[code])


def read_safetensors(path: Path, selection: Selection) -> Layout:
    with require("safetensors", "files").safe_open(path, "np") as checked, path.open("rb") as file:
        names = checked.keys()
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    shapes = {name: tuple(header[name]["shape"]) for name in names}
    key = choose_array(path, selection, shapes)
    offset = data_start + header[key]["data_offsets"][0]
    return raw_layout(path, offset, shapes[key], _dtype(header[key]["dtype"]))
