"""A data set as parts that passes run on: one part here, or the chunks of a Dask array.

A pass is `function(part, *args)`. It may change the part's state, and returns something small.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from .._backends.contract import UNUSED, Array
from .._runtime.pool import map_ranges
from .._runtime.settings import chosen_backend
from .adapters import Slices
from .lazy import is_lazy, on_worker, whole_rows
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


class DaskParts(Parts):
    """The chunks of a Dask array. State stays on the workers, and rows are not held."""

    def __init__(self, data: Any, name: str) -> None:
        array = _with_known_sizes(whole_rows(data, name))
        self.shape, self.width, self._name = array.shape[:-1], array.shape[-1], name
        if array.ndim > 2:
            array = array.rechunk({0: "auto", **dict.fromkeys(range(1, array.ndim), -1)})
        self.count = int(np.prod(self.shape))
        self._frames = array.chunks[0]
        self.source = array.reshape(-1, self.width)
        chunks = zip(
            array.to_delayed().ravel(), np.cumsum([0, *self._frames]), self._frames, strict=False
        )
        self._chunks = [
            (chunk, int(start), (size, *array.shape[1:])) for chunk, start, size in chunks if size
        ]
        self.firsts = [start * self.count // self.shape[0] for _, start, _ in self._chunks]
        self._states: list[Any] = [{} for _ in self._chunks]

    def run(
        self,
        function: Callable[..., Result],
        *args: Any,
        maps: Sequence[RowMap] = (),
        keep: bool = True,
    ) -> list[Result]:
        import dask

        job = _Job(function, args, maps, self._name, chosen_backend(), keep)
        shared = dask.delayed([job], traverse=False)[0]
        both = [
            dask.delayed(_Job.run, nout=2)(shared, chunk, start, shape, state)
            for (chunk, start, shape), state in zip(self._chunks, self._states, strict=True)
        ]
        results = [pair[0] for pair in both]
        if keep:
            results, self._states = dask.persist(results, [pair[1] for pair in both])
        return list(dask.compute(*results))

    def give(self, key: str, values: Any, convert: Callable[[Any], Array]) -> None:
        import dask
        import dask.array as da

        values = _with_known_sizes(da.asarray(values))
        self._check_shape(key, values)
        chunks = values.rechunk((self._frames, *self.shape[1:])).to_delayed().ravel()
        filled = [chunk for chunk, size in zip(chunks, self._frames, strict=True) if size]
        self._states = [
            dask.delayed(_with)(state, key, chunk, shape[:-1], convert)
            for state, chunk, (_, _, shape) in zip(self._states, filled, self._chunks, strict=True)
        ]

    def forget(self, key: str) -> None:
        import dask

        self._states = [dask.delayed(_without)(state, key) for state in self._states]

    def collect(self, key: str) -> Any:
        import dask.array as da

        shapes = [(size, *self.shape[1:]) for size in self._frames if size]
        pairs = zip(self._states, shapes, strict=True)
        return da.concatenate([da.from_delayed(s[key].reshape(n), n, np.int32) for s, n in pairs])


def _with_known_sizes(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _without(state: dict[str, Array], key: str) -> dict[str, Array]:
    return {name: values for name, values in state.items() if name != key}


def _check_chunk(name: str, chunk: Any, declared: tuple[int, ...]) -> None:
    """Kernels trust these sizes, and `map_blocks` without `chunks=` can make them false."""
    if np.shape(chunk) != declared:
        raise ValueError(
            f"a chunk of {name} has shape {np.shape(chunk)}, but Dask declares {declared}"
        )


def _with(
    state: dict[str, Array], key: str, values: Any, shape: tuple[int, ...], convert: Any
) -> dict[str, Array]:
    _check_chunk(key, values, shape)
    return {**state, key: convert(values).reshape(-1)}


@dataclass(frozen=True)
class _Job:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    maps: Sequence[RowMap]
    name: str
    backend: Any
    keep: bool

    def run(
        self, chunk: Any, start: int, shape: tuple[int, ...], state: dict[str, Array]
    ) -> tuple[Any, dict[str, Array]]:
        _check_chunk(self.name, chunk, shape)
        rows = Rows(chunk, self.name)
        # Dask may run a task again, so its inputs must stay as they were.
        state = copy.deepcopy(state) if self.keep else state
        part = Part(mapped(rows, self.maps), start * rows.count // len(chunk), state)
        return on_worker(self.backend, (start,), self.function, part, *self.args), part.state


def parts_of(data: Any, name: str) -> Parts:
    return DaskParts(data, name) if is_lazy(data) else Parts(data, name)


def sum_blocks(
    rows: Rows, size: int, shape: tuple[int, ...], add: Callable[[int, Array, Array], None]
) -> Array:
    """The total of `add(start, block, sums)` over runs of `size` rows, merged in order.

    The bits depend on `size` and a store's chunks alone, provided that `add` works in row order.
    """
    size = rows.whole_chunks(size)
    total, step = np.zeros(shape), size if rows.in_place else rows.block_size(1e-12, size)

    def add_run(start: int, stop: int) -> Array:
        sums = np.zeros(shape)
        for at in range(start, stop, step):
            add(at, rows.block(at, min(at + step, stop)), sums)
        return sums

    map_ranges(add_run, rows.count, size, total.__iadd__)
    return total


def take(part: Part, positions: Array) -> Array:
    """A pass: the rows at those of the sorted `positions` that fall in this part."""
    rows = part.rows
    mine = part.own(positions)
    if rows.in_place:
        return np.asarray(rows.source[mine])
    if type(rows) is Rows and isinstance(rows.source, Slices) and rows.source.take:
        return np.asarray(rows.source.take(mine), rows.dtype)
    taken, size = np.empty((len(mine), rows.width), rows.dtype), rows.block_size(1e-6)
    edges = np.flatnonzero(np.diff(mine // size, prepend=-1, append=-1))
    for a, b in pairwise(edges):
        taken[a:b] = rows.block(int(mine[a]), int(mine[b - 1]) + 1)[mine[a:b] - mine[a]]
    return taken
