"""Arrays too large for memory, in a file that has no name and so is never left behind."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._backends.protocol import Array

MOST_HELD_BYTES = 2**27


class ScratchError(OSError):
    """The temporary folder is at fault, not the input."""


@contextmanager
def _blaming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ScratchError(
            f"cannot write to the temporary folder {tempfile.gettempdir()} ({error.strerror}); "
            "set TMPDIR to one with more room"
        ) from None


def has_room_for(size: int) -> bool:
    """Whether a `Spool` of so many bytes leaves a fifth of the temporary folder's free space."""
    return size <= MOST_HELD_BYTES or size < 0.8 * shutil.disk_usage(tempfile.gettempdir()).free


class ScratchFile:
    """It grows by plain writes. A full disk fails those, but kills a write through a mapping."""

    def __init__(self) -> None:
        with _blaming_the_folder():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def append(self, values: Array) -> None:
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        with _blaming_the_folder():
            while len(data):
                data = data[self._file.write(data.data) :]

    def finish(self, dtype: Any) -> Array:
        """All that was appended, as a flat array that is mapped from the file."""
        with self._file as file:
            return np.asarray(np.memmap(file, dtype, "r+")) if file.tell() else np.empty(0, dtype)


class Spool:
    """As a `ScratchFile`, but it stays in memory while it is small."""

    def __init__(self, most_bytes: int | None = None) -> None:
        self._held: list[Array] = []
        self._room = MOST_HELD_BYTES if most_bytes is None else most_bytes
        self._file: ScratchFile | None = None

    def append(self, values: Array) -> None:
        self._held.append(values.reshape(-1))
        self._room -= values.nbytes
        if self._room < 0:
            self._file = self._file or ScratchFile()
            while self._held:
                self._file.append(self._held.pop(0))

    def finish(self, dtype: Any) -> Array:
        held, self._held = self._held, []
        return (
            self._file.finish(dtype) if self._file else np.concatenate([np.empty(0, dtype), *held])
        )
