"""Tells our own files from the user's data, so that no output replaces the wrong one.

Labels can look exactly like rows, so each file of labels carries a mark that readers ignore.
"""

import json
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from .._runtime.extras import require

Contents = Literal["labels", "a model", "a figure", "no numbers", "data"]

NPY_HEADER_BYTES = 448  # the mark of a .npy: NumPy itself pads a header to 128
NPY_START = b"\x93NUMPY\x01\x00" + (NPY_HEADER_BYTES - 10).to_bytes(2, "little")
MARK = b"centroidal labels"  # a zip's comment, or a key of Parquet's metadata
CSV_HEADER = re.compile(rb'"source","row",(".*",)?"(label|q_margin|gap)"\n')


def parquet_mark(names: Sequence[str]) -> dict[bytes, bytes]:
    """It lists the columns, so that it lapses when someone adds their own."""
    return {MARK: json.dumps(list(names)).encode()}


def contents(path: Path) -> Contents:
    """What a file holds, by its bytes. Whatever is not recognised may be data."""
    with suppress(ValueError, OSError, zipfile.BadZipFile):
        with path.open("rb") as file:
            head = file.read(4096)
        if head.startswith(NPY_START) and b"{'descr': '<i" in head[:32]:
            return "labels"
        if head.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                if "centroidal_format.npy" in archive.namelist():
                    return "a model"
                if archive.comment == _zip_mark(archive):
                    return "labels"
        if head.startswith(b"PAR1"):
            schema = require("pyarrow.parquet", "files").read_schema(path)
            if parquet_mark(schema.names).items() <= (schema.metadata or {}).items():
                return "labels"
        if CSV_HEADER.match(head):
            return "labels"
        if head.startswith((b"\x89PNG", b"%PDF")) and _is_from_matplotlib(path):
            return "a figure"
        if re.fullmatch(rb"[A-Za-z .]{0,200}\s*", head):
            return "no numbers"
    return "data"


def _is_from_matplotlib(path: Path) -> bool:
    """As a report is. It signs a PNG near its start, and a PDF near its end."""
    with path.open("rb") as file:
        head = file.read(4096)
        file.seek(max(path.stat().st_size - 2**16, 0))
        return b"Matplotlib" in head + file.read()


def _zip_mark(archive: Any) -> bytes:
    return MARK + b": " + " ".join(archive.namelist()).encode()


def mark_zip(archive: zipfile.ZipFile) -> None:
    archive.comment = _zip_mark(archive)


def refuse_overwriting(output: Path, inputs: Sequence[Path], writes: Contents) -> None:
    """An output may replace only an earlier output of its own kind."""
    folders = set(output.resolve().parents)
    for path in inputs:
        if (output.exists() and output.samefile(path)) or path.resolve() in folders:
            raise ValueError(f"the output {output} would overwrite the input {path}")
    # `-o shards/*.npy`, with the output's name forgotten, makes the first shard the output.
    if output.is_file() and (found := contents(output)) not in (writes, "no numbers"):
        raise ValueError(f"the output {output} holds {found}; delete it or choose another name")
