"""A data set as parts that passes run on: one part here, or the chunks of a Dask array.

A pass is `function(part, *args)`. It may change the part's state, and returns something small.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from .._backends.contract import UNUSED, Array
from .._runtime.pool import map_ranges
from .adapters import Slices
from .lazy import is_lazy
from .mapped import RowMap, mapped
from .rows import Rows

Result = TypeVar("Result")


@dataclass
class Part:
    rows: Rows
    first: int  # position of its first row in the data set
    state: dict[str, Array] = field(default_factory=dict)  # one value a row, kept between passes
    cache: dict[str, Any] = field(default_factory=dict)  # may be lost between passes

    @property
    def weights(self) -> Array:
        return self.state.get("sample_weight", UNUSED)

    def own(self, positions: Array) -> Array:
        """Those of the data set's `positions` that fall in this part, counted from its start."""
        return (
            positions[(positions >= self.first) & (positions < self.first + self.rows.count)]
            - self.first
        )


class Parts:
    """Rows that this process can read."""

    def __init__(self, data: Any, name: str) -> None:
        self._rows = Rows(data, name)
        self._state: dict[str, Array] = {}
        self._cache: dict[str, Any] = {}
        self.source, self.shape = self._rows.source, self._rows.shape
        self.count, self.width = self._rows.count, self._rows.width
        self.firsts = [0]  # of each part

    def run(
        self,
        function: Callable[..., Result],
        *args: Any,
        maps: Sequence[RowMap] = (),
        keep: bool = True,
    ) -> list[Result]:
        """Each part's result, in order. `keep=False` promises that the pass changes no state."""
        return [function(Part(mapped(self._rows, maps), 0, self._state, self._cache), *args)]

    def give(self, key: str, values: Any, convert: Callable[[Any], Array]) -> None:
        """Hand the parts one value for each row."""
        self._check_shape(key, values)
        self._state[key] = convert(values).reshape(-1)

    def _check_shape(self, key: str, values: Any) -> None:
        if np.shape(values) != self.shape:
            raise ValueError(f"{key} must have shape {self.shape}, not {np.shape(values)}")

    def collect(self, key: str) -> Any:
        return self._state[key].reshape(self.shape)

    def forget(self, key: str) -> None:
        self._state.pop(key, None)

    def as_matrix(self) -> Any:
        """The rows as a 2-D array for the user's own code; a copy only if there is no view."""
        if len(self.source.shape) == 2 and not isinstance(self.source, Slices):
            return self.source
        return self._rows.block(0, self.count)


def parts_of(data: Any, name: str) -> Parts:
    if not is_lazy(data):
        return Parts(data, name)
    from .dask_parts import DaskParts

    return DaskParts(data, name)


def sum_blocks(
    rows: Rows, size: int, shape: tuple[int, ...], add: Callable[[int, Array, Array], None]
) -> Array:
    """The total of `add(start, block, sums)` over runs of `size` rows, merged in order.

    The bits depend on `size` and a store's chunks alone, provided that `add` works in row order.
    """
    size = rows.whole_chunks(size)
    step = size if rows.in_place else rows.block_size(1e-12, size)

    def add_run(start: int, stop: int) -> Array:
        sums = np.zeros(shape)
        for at in range(start, stop, step):
            add(at, rows.block(at, min(at + step, stop)), sums)
        return sums

    if rows.count <= size:
        return add_run(0, rows.count)
    total = np.zeros(shape)
    map_ranges(add_run, rows.count, size, total.__iadd__)
    return total


def take(part: Part, positions: Array) -> Array:
    """A pass: the rows at those of the sorted `positions` that fall in this part."""
    return part.rows.take(part.own(positions))
