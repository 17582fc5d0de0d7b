"""Where a pass puts its results: new arrays, or the caller's, in memory or on disk."""

import threading
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from .._backends.protocol import Array
from .rows import Rows
from .sources import piece_shape, pieces


class Output:
    """One result of `dtype` and shape `each` for every row."""

    def __init__(
        self, rows: Rows, dtype: Any, each: tuple[int, ...] = (), given: Any = None
    ) -> None:
        self._leading = rows.shape
        self._each = each
        self._dtype = np.dtype(dtype)
        self.array = np.empty(rows.shape + each, dtype) if given is None else given
        self._writing = threading.Lock()  # stores rewrite whole chunks, which blocks may share
        self._flat: Array | None = None
        if given is not None:
            self._check()
        array = self.array
        if isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.carray:
            self._flat = np.asarray(array).reshape(rows.count, *each)

    def _check(self) -> None:
        out, shape = self.array, self._leading + self._each
        if getattr(out, "shape", None) != shape:
            found = getattr(out, "shape", type(out).__name__)
            raise ValueError(f"out must be an array of shape {shape}, not {found}")
        if not np.can_cast(self._dtype, out.dtype):
            raise ValueError(f"out has dtype {out.dtype}, which cannot hold {self._dtype} results")
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ValueError("out is read-only")

    @property
    def in_place(self) -> bool:
        return self._flat is not None

    def open(self, start: int, stop: int) -> Array:
        """A contiguous place for these rows' results. Pass it to `close` once it is filled."""
        if self._flat is None:
            return np.empty((stop - start, *self._each), self._dtype)
        return self._flat[start:stop]

    def close(self, start: int, results: Array) -> None:
        if self._flat is not None:
            return
        with self._writing:
            for index in pieces(self._leading, start, start + len(results)):
                shape = piece_shape(self._leading, index)
                count = int(np.prod(shape))
                self.array[index] = results[:count].reshape(shape + self._each)
                results = results[count:]


def _overlap(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.shares_memory(a, b))
    return a is b


def outputs_for(
    rows: Rows, dtypes: Sequence[Any], each: tuple[int, ...], out: Any, reads: Sequence[Array]
) -> list[Output]:
    """One `Output` per dtype. `out` is None, one array, or a tuple of as many arrays as results."""
    given = out if isinstance(out, tuple | list) else [out] * (len(dtypes) if out is None else 1)
    if len(given) != len(dtypes):
        raise ValueError(f"out must hold {len(dtypes)} array(s), one per result, not {len(given)}")
    if out is not None:
        if any(_overlap(a, b) for a, b in combinations(given, 2) if a is not None):
            raise ValueError("the arrays in out overlap")
        if any(_overlap(array, rows.source) for array in given):
            raise ValueError(f"out overlaps {rows.name}")
        if any(_overlap(array, read) for array in given for read in reads):
            raise ValueError("out overlaps the centres")
    return [Output(rows, dtype, each, array) for dtype, array in zip(dtypes, given, strict=True)]
