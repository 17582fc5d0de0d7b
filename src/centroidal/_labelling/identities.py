"""Hashes that pin arrays and files."""

import functools
import hashlib
from typing import Any, BinaryIO

import numpy as np

from .._runtime.arguments import whole_number
from .._runtime.atomic import StrPath

ARRAY_SHA256_DEFINITION = "sha256(dtype.str + json(list(shape)) + C-order bytes)"
BLOCK = 16 * 1024**2


def array_sha256(a: Any) -> str:
    """Hex SHA-256 of an array's dtype, shape and C-order bytes, whatever its layout.

    `a` is anything that `np.asarray` takes, and is not copied whole. Objects are a `TypeError`.
    """
    array = np.asarray(a)
    if array.dtype.hasobject:
        raise TypeError("an object array has no bytes of its own to hash")
    digest = hashlib.sha256(_header(array.dtype, array.shape))
    _feed(digest, array)
    return digest.hexdigest()


@functools.lru_cache(64)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    return f"{dtype.str}{list(shape)}".encode("ascii")  # a list of integers prints as JSON has it


def _feed(digest: Any, array: Any) -> None:
    if array.size > 256 and array.flags.c_contiguous and array.dtype.kind in "biufc":
        digest.update(array)
    elif array.nbytes <= BLOCK or array.size == 1:
        digest.update(array.tobytes())
    elif len(array) == 1:
        _feed(digest, array[0])
    else:
        step = max(BLOCK * len(array) // array.nbytes, 1)
        for start in range(0, len(array), step):
            _feed(digest, array[start : start + step])


def stream_sha256(file: BinaryIO, block: int = BLOCK) -> str:
    digest = hashlib.sha256()
    while data := file.read(block):
        digest.update(data)
    return digest.hexdigest()


def file_sha256(path: StrPath, block: int = BLOCK) -> str:
    """Hex SHA-256 of the file at `path`, read `block` bytes at a time. It may raise `OSError`."""
    with open(path, "rb") as file:
        return stream_sha256(file, whole_number(block, "block", 1))


def check_sha256(subject: str, found: str, expected: str) -> None:
    if not isinstance(expected, str):
        raise TypeError(f"an expected SHA-256 must be a hex string, not {expected!r}")
    if found != expected.strip().lower():
        raise ValueError(f"{subject} has sha256 {found}, but {expected} is expected")
