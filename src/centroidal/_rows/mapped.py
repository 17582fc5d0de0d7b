"""Rows seen through a map that is applied block by block, so that no mapped copy exists."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .._backends.protocol import Array, Backend, Projection
from .._runtime.prepared import PerBackend
from .._runtime.settings import active_backend
from .errors import InvalidRowError
from .rows import Rows, block_bytes

CACHED_BYTES = 2**21  # of rows that two passes in a row can share


class RowMap(Protocol):
    def width_after(self, width: int) -> int: ...

    def row_seconds(self, width: int) -> float: ...

    def apply(self, block: Array, out: Array) -> None: ...


def _projection(backend: Backend, matrix: Array) -> Projection:
    return backend.Projection(matrix)


class LinearMap:
    """`x @ matrix`, with the same bits everywhere."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self._projections = matrix, PerBackend(_projection, matrix)

    def width_after(self, width: int) -> int:
        return int(self.matrix.shape[1])

    def row_seconds(self, width: int) -> float:
        return 2e-11 * width * (self.width_after(width) + 16)

    def apply(self, block: Array, out: Array) -> None:
        self._projections[active_backend()].apply(block, out)


def _product(vector: Array, matrix: Array) -> Array:
    return np.asarray(np.add.accumulate(vector[:, None] * matrix)[-1])


class ResidualMap(LinearMap):
    """`x @ matrix`, for orthonormal axes, and then the row's distance from a subspace.

    That has those axes and holds `origin`. If `linear` it holds zero too, so that a row's length
    does not matter.
    """

    def __init__(self, matrix: Array, origin: Array, linear: bool) -> None:
        matrix = np.pad(matrix, [(0, 0), (0, 1)])
        image = _product(origin, matrix)
        if linear:  # the origin's direction is one more axis, whose column the distance replaces
            rest = origin - _product(image, matrix.T)
            if (squared := (rest * rest).sum()) > 1e-8 * (origin * origin).sum():
                matrix[:, -1] = rest / np.sqrt(squared)
            origin, image = np.zeros_like(origin), np.zeros_like(image)
        super().__init__(matrix)
        self._origin, self._image = origin, image

    def apply(self, block: Array, out: Array) -> None:
        step = max(CACHED_BYTES // (block.shape[1] * block.itemsize), 256)
        for at in range(0, len(block), step):
            rows, projected = block[at : at + step], out[at : at + step]
            super().apply(rows, projected)
            active_backend().fill_residuals(rows, self._origin, projected, self._image)


class _KeepsWidth:
    def width_after(self, width: int) -> int:
        return width

    def row_seconds(self, width: int) -> float:
        return 5e-9 + 5e-10 * width


class ColumnScales(_KeepsWidth):
    def __init__(self, scales: Array) -> None:
        self.scales = scales

    def apply(self, block: Array, out: Array) -> None:
        with np.errstate(all="ignore"):
            np.multiply(block, self.scales, out=out)


class UnitLength(_KeepsWidth):
    def apply(self, block: Array, out: Array) -> None:
        active_backend().normalize(block, out)


def factor_map(factor: Array) -> RowMap:
    """A scale for each column, or a matrix."""
    return ColumnScales(factor) if factor.ndim == 1 else LinearMap(factor)


def apply_maps(block: Array, maps: Sequence[RowMap]) -> Array:
    for row_map in maps:
        out = np.empty((len(block), row_map.width_after(block.shape[1])))
        row_map.apply(block, out)
        block = out
    return block


class MappedRows(Rows):
    def __init__(self, base: Rows, maps: Sequence[RowMap]) -> None:
        vars(self).update(vars(base))
        self._base, self._maps, self._seconds = base, maps, 0.0
        self.dtype, self.in_place = np.dtype(np.float64), False
        for row_map in maps:
            self._seconds += row_map.row_seconds(self.width)
            self.width = row_map.width_after(self.width)

    def block(self, start: int, stop: int) -> Array:
        return apply_maps(self._base.block(start, stop), self._maps)

    def take(self, positions: Array) -> Array:
        return apply_maps(self._base.take(positions), self._maps)

    def block_size(self, row_seconds: float, at_least: int = 1) -> int:
        size = self._base.block_size(row_seconds + self._seconds, at_least)
        most = max(block_bytes() // (16 * self.width), 1)
        return self.whole_chunks(min(size, most))

    def invalid(self, row: int) -> InvalidRowError:
        error = self._base.invalid(row)
        if isinstance(self._maps[-1], UnitLength):
            unscaled = apply_maps(self._base.block(row, row + 1), self._maps[:-1])
            if not unscaled.any():
                return error.but(cause="has zero length, so it has no direction")
        return error


def mapped(rows: Rows, maps: Sequence[RowMap]) -> Rows:
    return MappedRows(rows, maps) if maps else rows
