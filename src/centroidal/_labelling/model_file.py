"""The pickle-free .npz that a Labeller is saved as (docs/model-file.md)."""

import hashlib
import json
import math
import os
import tokenize
import zipfile
from typing import Any, BinaryIO

import numpy as np

from .._backends.protocol import MAX_CENTERS, MAX_WIDTH, Array
from .._runtime.atomic import StrPath, replacing
from .identities import array_sha256, check_sha256, stream_sha256

VERSION = 2
MAX_NOTES = 65_536  # bytes of JSON

# Each member's dtype and largest shape.
MEMBERS: dict[str, tuple[str, tuple[int, ...]]] = {
    "centroidal_format": ("<i8", ()),
    "centers": ("<f8", (MAX_CENTERS, MAX_WIDTH)),
    "lambda_open": ("<f8", ()),
    "local_of_old": ("<i8", (MAX_CENTERS,)),
    "offset": ("<i8", ()),
    "normalize": ("|b1", ()),
    "embed_op": ("<f8", (MAX_WIDTH, MAX_WIDTH)),
    "scales": ("<f8", (MAX_CENTERS,)),
    "indices": ("<f8", (MAX_CENTERS, MAX_WIDTH)),
    "factor": ("<f8", (MAX_WIDTH, MAX_WIDTH)),  # or only its diagonal, as one axis
    "residual_origin": ("<f8", (MAX_WIDTH,)),
    "residual_weight": ("<f8", ()),
    "lambda_embedded": ("<f8", ()),
    "notes": ("|u1", (MAX_NOTES,)),
}
RESIDUAL = {"residual_origin", "residual_weight", "lambda_embedded"}  # all, or none
SINCE_VERSION_2 = {"scales", "indices", "factor", *RESIDUAL}
OPTIONAL = {"embed_op", *SINCE_VERSION_2}


def _deciding_arrays(fields: dict[str, Any]) -> dict[str, Array]:
    names = [name for name in MEMBERS if name != "notes" and fields.get(name) is not None]
    return {name: np.asarray(fields[name], MEMBERS[name][0], order="C") for name in names}


def identity_of(fields: dict[str, Any]) -> str:
    hashes = {name: array_sha256(array) for name, array in _deciding_arrays(fields).items()}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode("ascii")).hexdigest()


def encoded_notes(notes: Any) -> bytes:
    text = json.dumps(dict(notes or {}), sort_keys=True, allow_nan=False).encode("ascii")
    if len(text) > MAX_NOTES:
        raise ValueError(f"notes may take {MAX_NOTES:,} bytes as JSON, not {len(text):,}")
    return text


def write(path: StrPath, fields: dict[str, Any]) -> None:
    """In the oldest version that can hold the model, so that more releases open it."""
    version = 1 if all(fields.get(name) is None for name in SINCE_VERSION_2) else VERSION
    arrays = _deciding_arrays({"centroidal_format": version, **fields})
    arrays["notes"] = np.frombuffer(encoded_notes(fields["notes"]), np.uint8)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")  # dated 1980, so the bytes do not vary
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def read(path: StrPath, expected_sha256: str | None) -> dict[str, Any]:
    """The arguments of the Labeller saved at `path`."""
    with open(path, "rb") as file:
        if expected_sha256 is not None:
            check_sha256(str(path), stream_sha256(file), expected_sha256)
        try:
            return _read_fields(file)
        except ValueError as error:
            raise ValueError(f"{path} cannot be loaded as a centroidal model: {error}") from None
        except (
            *(zipfile.BadZipFile, EOFError, OSError, RuntimeError, OverflowError),
            *(SyntaxError, TypeError, tokenize.TokenError),  # from a garbled array header
        ) as error:
            cause = f"it is truncated, corrupt or not an .npz ({error})"
            raise ValueError(f"{path} cannot be loaded as a centroidal model: {cause}") from None


def _read_fields(file: BinaryIO) -> dict[str, Any]:
    size = os.fstat(file.fileno()).st_size
    with zipfile.ZipFile(file) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if "centroidal_format" not in names:
            raise ValueError("it has no centroidal_format entry")
        version = int(_read_array(archive, "centroidal_format", size))
        if not 1 <= version <= VERSION:
            advice = "; upgrade centroidal" if version > VERSION else ""
            raise ValueError(
                f"its format is version {version}, and this release reads 1 to {VERSION}{advice}"
            )
        allowed = MEMBERS.keys() - (SINCE_VERSION_2 if version == 1 else set())
        if (
            not allowed - OPTIONAL <= set(names) <= allowed
            or len(set(names)) < len(names)
            or 0 < len(RESIDUAL & set(names)) < len(RESIDUAL)
        ):
            raise ValueError(f"its entries are {names[:20]}, not those of version {version}")
        arrays = {name: _read_array(archive, name, size) for name in names}
    del arrays["centroidal_format"]
    notes = json.loads(arrays.pop("notes").tobytes())
    if not isinstance(notes, dict):
        raise ValueError("its notes are not a JSON object")
    return {name: a if a.ndim else a.item() for name, a in arrays.items()} | {"notes": notes}


def _read_array(archive: zipfile.ZipFile, name: str, file_size: int) -> Array:
    """Checks what a member declares before any memory is set aside for it."""
    dtype, largest = MEMBERS[name]
    if f"{name}.npy" not in archive.namelist():
        raise ValueError(f"{name} is not a .npy entry")
    entry = archive.getinfo(f"{name}.npy")
    if entry.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed, and model files are not")
    with archive.open(entry) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise ValueError(f"{name} has an unknown header")
        shape, fortran, found = np.lib.format.read_array_header_1_0(member)
        if name == "factor" and len(shape) == 1:
            largest = largest[:1]
        if found.str != dtype or len(shape) != len(largest) or fortran:
            raise ValueError(
                f"{name} is {found.str} {shape}, not C-ordered {dtype} with {len(largest)} axes"
            )
        if not all(0 <= size <= most for size, most in zip(shape, largest, strict=True)):
            raise ValueError(f"{name} declares shape {shape}, past the limits of {largest}")
        size = math.prod(shape) * found.itemsize
        if size > file_size or size + member.tell() != entry.file_size:
            raise ValueError(f"{name} declares shape {shape}, which does not match its size")
        return np.frombuffer(member.read(size), found).reshape(shape)
