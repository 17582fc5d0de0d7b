"""A data set as the partitions that a fit's passes run on: one here, or a Dask array's chunks.

A pass is `function(partition, *args)`. It may change what the partition keeps, and it returns
something small.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from .._backends.protocol import UNUSED, Array
from .._runtime.scratch import has_room_for
from .columns import column_names
from .held import unpacked_rows
from .mapped import RowMap, mapped
from .rows import Rows
from .sources import ConvertedSource, RangeSource, checked_piece

Result = TypeVar("Result")
Given = Literal["sample_weight", "assignments"]


@dataclass
class Kept:
    """What stays with a partition's rows between passes."""

    sample_weight: Array = field(default_factory=lambda: UNUSED)
    assignments: Array = field(default_factory=lambda: np.empty(0, np.int32))
    state: Any = None  # belongs to the stage of the fit that is running


@dataclass
class Partition:
    rows: Rows
    first: int  # position of its first row in the data set
    kept: Kept

    @property
    def weights(self) -> Array:
        return self.kept.sample_weight

    def own(self, positions: Array) -> Array:
        """Those of the data set's `positions` that fall in this partition, from its start."""
        inside = (positions >= self.first) & (positions < self.first + self.rows.count)
        return positions[inside] - self.first


class Partitions:
    """Rows that this process can read, as one partition."""

    weighted = False  # whether its partitions have been given weights
    unpacks = False  # whether the next pass first copies out rows that are costly to read

    def __init__(self, data: Any, name: str) -> None:
        self._rows, self._kept = Rows(data, name), Kept()
        self.name, self.columns = name, column_names(data)
        self.source, self.shape = self._rows.source, self._rows.shape
        self.count, self.width = self._rows.count, self._rows.width
        self.firsts = [0]  # of each partition

    def each(
        self,
        function: Callable[..., Result],
        *args: Any,
        maps: Sequence[RowMap] = (),
        read_only: bool = False,
    ) -> list[Result]:
        """Each partition's result, in order. A `read_only` pass changes nothing that is kept."""
        if self.unpacks and getattr(self.source, "costly", False):
            rows = self._rows
            if has_room_for(rows.count * rows.width * rows.dtype.itemsize):
                self._rows = unpacked_rows(rows)
            self.unpacks = False
        return [function(Partition(mapped(self._rows, maps), 0, self._kept), *args)]

    def take(self, positions: Array, maps: Sequence[RowMap] = ()) -> Array:
        """The rows at these sorted positions."""
        taken = self.each(_take, positions, maps=maps, read_only=True)
        return taken[0] if len(taken) == 1 else np.concatenate(taken)

    def give(self, name: Given, values: Any, convert: Callable[[Any], Array]) -> None:
        """Hand the partitions one value for each row."""
        self._note_given(name, values)
        setattr(self._kept, name, checked_piece(convert(values), self.shape, name).reshape(-1))

    def _note_given(self, name: Given, values: Any) -> None:
        self.weighted |= name == "sample_weight"
        if tuple(np.shape(values)) != self.shape:
            raise ValueError(f"{name} must have shape {self.shape}, not {np.shape(values)}")

    def assignments(self) -> Any:
        return self._kept.assignments.reshape(self.shape)

    def as_matrix(self) -> Any:
        """The rows as a 2-D array for the user's own code; a copy only if there is no view."""
        if len(self.source.shape) == 2 and not isinstance(
            self.source, RangeSource | ConvertedSource
        ):
            return self.source
        return self._rows.block(0, self.count)


def _take(partition: Partition, positions: Array) -> Array:
    return partition.rows.take(partition.own(positions))
