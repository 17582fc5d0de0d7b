"""Tells our own files from the user's data, so that no output replaces the wrong one."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._runtime.extras import require
from .readers import READERS, suffix_of


def contents(path: Path) -> str:
    """What a file holds, or "" if it is unreadable. A .npy of integers may be labels or data."""
    suffix = suffix_of(path)
    try:
        if suffix == ".npy":
            dtype = np.lib.format.open_memmap(path, "r").dtype
            return "integers" if dtype.kind == "i" and dtype.itemsize > 1 else "data"
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = set(archive.namelist())
            if "centroidal_format.npy" in names:
                return "a model"
            return "labels" if names <= {"label.npy", "q_margin.npy", "gap.npy"} else "data"
        if READERS.get(suffix) is READERS[".parquet"]:
            columns = require("pyarrow.parquet", "files").read_schema(path).names
            return "labels" if columns[:3] == ["source", "row", "label"] else "data"
    except (ValueError, OSError, zipfile.BadZipFile):
        return ""
    return "data" if suffix in READERS and path.exists() else ""


def refuse_overwriting(output: Path, inputs: Sequence[Path], replaceable: Sequence[str]) -> None:
    for path in inputs:
        if (
            output.exists() and output.samefile(path)
        ) or path.resolve() in output.resolve().parents:
            raise ValueError(f"the output {output} would overwrite the input {path}")
    # `-o shards/*.parquet`, with the output's name forgotten, makes the first shard the output.
    if output.is_file() and (found := contents(output)) not in ("", *replaceable):
        raise ValueError(f"the output {output} holds {found}; delete it or choose another name")
