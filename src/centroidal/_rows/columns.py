"""A frame's column names, which say what its numbers mean."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._backends.protocol import Array
from .adapters import library_of
from .adapters.sequence import holds_matrices
from .sources import OpenedRows

FRAMES = ("pandas", "polars", "pyarrow")
MOST_NAME_BYTES = 64_000  # that a model's notes can spare
LEAST_KEY_ROWS = 16  # fewer integers may be in order by chance
KEY_NAME = re.compile(
    r"(?i:(.*[_ .-])?(id|idx|uid|index)|unnamed: 0|__index_level_0__)|.*[a-z]I[dD]"
)


def column_names(data: Any) -> list[str]:
    """Those of a frame with several columns; otherwise none."""
    if type(data) is np.ndarray:
        return []
    if isinstance(data, list | tuple) and holds_matrices(data):
        return _shared_names(data)
    library = library_of(data)
    names: Sequence[Any] = []
    if library in FRAMES or library == "dask" or isinstance(data, OpenedRows):
        is_arrow = hasattr(type(data), "column_names")
        names = data.column_names if is_arrow else getattr(data, "columns", [])
    elif library == "anndata" and not only_numbered(genes := getattr(data, "var_names", [])):
        names = genes
    return list(map(str, names)) if len(names) > 1 else []


def _shared_names(frames: Sequence[Any]) -> list[str]:
    shared: list[str] = []
    for number, names in enumerate(map(column_names, frames)):
        if names and shared and names != shared:
            raise ValueError(f"frame {number} of the list has other columns, or another order")
        shared = shared or names
    return shared


def only_numbered(names: Sequence[str]) -> bool:
    return all(name.removeprefix("column_") == str(j) for j, name in enumerate(names))


def _digest(names: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(list(names)).encode()).hexdigest()


def column_notes(names: Sequence[str]) -> dict[str, Any]:
    """What to remember of these names: themselves or, if they are too many, their hash."""
    if not len(names):
        return {}
    if len(json.dumps(list(names))) < MOST_NAME_BYTES:
        return {"columns": list(names)}
    return {"columns_sha256": _digest(names)}


def notes_of_centers(centers: Any) -> dict[str, Any]:
    """`column_notes` for a frame of centres, unless its library only numbered the columns."""
    names = column_names(centers)
    return {} if only_numbered(names) else column_notes(names)


def check_columns(names: Sequence[str], notes: Mapping[str, Any], name: str = "rows") -> None:
    """Refuse names other than those that `notes` remembers, or in another order."""
    if names and notes.get("columns_sha256") not in (None, _digest(names)):
        raise ValueError(
            f"{name} has other columns than the model was fitted on, or has them in another order"
        )
    if isinstance(expected := notes.get("columns"), list):
        for found, fitted in zip(names, expected, strict=False):
            if found != fitted:
                raise ValueError(
                    f"{name} has the column {found!r} where the model was fitted on {fitted!r}; "
                    "put the columns in that order, or pass a plain array"
                )


def is_key(column: str, values: Array) -> bool:
    """Whether a numeric column plainly identifies rows, by its name or by counting them."""
    if values.dtype.kind in "iu" and len(values) >= LEAST_KEY_ROWS:
        rising = values[1:] > values[:-1]
        if rising.all() or (values[1:] < values[:-1]).all():
            return True
    whole = values.dtype.kind in "iu" or (values.dtype.kind == "f" and not (values % 1 > 0).any())
    return bool(whole and KEY_NAME.fullmatch(column))


def refuse_keys(frame: Any, name: str) -> None:
    """A fit on an id would cluster the ids."""
    if not (names := column_names(frame)):
        return
    if isinstance(frame, list | tuple):
        frame = next(filter(column_names, frame))
    if library_of(frame) == "dask":
        frame = frame.partitions[0].compute()
    if (library := library_of(frame)) not in FRAMES:  # a file's columns were judged on opening it
        return
    kinds = frame.schema.types if library == "pyarrow" else frame.dtypes
    for j, (column, kind) in enumerate(zip(names, kinds, strict=True)):
        if "int" not in str(kind).lower() and not KEY_NAME.fullmatch(column):
            continue
        values = frame.iloc[:, j] if library == "pandas" else frame[column]
        with np.errstate(invalid="ignore"):
            if is_key(column, np.asarray(values)):
                raise ValueError(
                    f"{name} has the column {column!r}, which looks like an id and not a feature; "
                    "drop it, or pass a plain array to fit on it too"
                )
