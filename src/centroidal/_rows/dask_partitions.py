"""The chunks of a Dask array as partitions."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._runtime.settings import chosen_backend
from .columns import column_names, refuse_keys
from .dask import is_dask, on_worker, whole_rows, with_known_sizes
from .mapped import RowMap, mapped
from .partitions import Given, Kept, Partition, Partitions, Result
from .rows import Rows


def partitions_of(data: Any, name: str) -> Partitions:
    return DaskPartitions(data, name) if is_dask(data) else Partitions(data, name)


def partitions_to_fit(data: Any, name: str, *, many_passes: bool = False) -> Partitions:
    partitions = partitions_of(data, name)
    partitions.unpacks = many_passes
    refuse_keys(data, name)
    return partitions


class _Chunk(NamedTuple):
    delayed: Any
    start: int  # along the first axis
    shape: tuple[int, ...]  # as Dask declares it


class DaskPartitions(Partitions):
    """What is kept stays on the workers, and rows are not held."""

    def __init__(self, data: Any, name: str) -> None:
        array = with_known_sizes(whole_rows(data, name))
        self.shape = array.shape[:-1]
        self.width = array.shape[-1]
        self.name, self.columns = name, column_names(data)
        if array.ndim > 2:
            array = array.rechunk({0: "auto", **dict.fromkeys(range(1, array.ndim), -1)})
        self.count = int(np.prod(self.shape))
        self._frames = array.chunks[0]
        self.source = array.reshape(-1, self.width)
        chunks = zip(
            array.to_delayed().ravel(), np.cumsum([0, *self._frames]), self._frames, strict=False
        )
        self._chunks = [
            _Chunk(chunk, int(start), (size, *array.shape[1:]))
            for chunk, start, size in chunks
            if size
        ]
        self.firsts = [chunk.start * self.count // self.shape[0] for chunk in self._chunks]
        self._kept_on_workers: list[Any] = [Kept() for _ in self._chunks]

    def each(
        self,
        function: Callable[..., Result],
        *args: Any,
        maps: Sequence[RowMap] = (),
        read_only: bool = False,
    ) -> list[Result]:
        import dask

        one_pass = _Pass(function, args, maps, self.name, chosen_backend(), read_only)
        shared = dask.delayed([one_pass], traverse=False)
        both = [
            dask.delayed(_on_chunk, nout=2)(shared, chunk.delayed, chunk.start, chunk.shape, kept)
            for chunk, kept in zip(self._chunks, self._kept_on_workers, strict=True)
        ]
        results = [result for result, _ in both]
        if not read_only:
            results, self._kept_on_workers = dask.persist(results, [kept for _, kept in both])
        return list(dask.compute(*results))

    def give(self, name: Given, values: Any, convert: Callable[[Any], Array]) -> None:
        import dask.array

        values = with_known_sizes(dask.array.asarray(values))
        self._note_given(name, values)
        pieces = values.rechunk((self._frames, *self.shape[1:])).to_delayed().ravel()
        filled = [piece for piece, size in zip(pieces, self._frames, strict=True) if size]
        self._kept_on_workers = [
            dask.delayed(_with)(kept, name, piece, chunk.shape[:-1], convert)
            for kept, piece, chunk in zip(self._kept_on_workers, filled, self._chunks, strict=True)
        ]

    def assignments(self) -> Any:
        import dask.array as da

        shapes = [chunk.shape[:-1] for chunk in self._chunks]
        pairs = zip(self._kept_on_workers, shapes, strict=True)
        return da.concatenate(
            [
                da.from_delayed(kept.assignments.reshape(shape), shape, np.int32)
                for kept, shape in pairs
            ]
        )


def _check_chunk(name: str, chunk: Any, declared: tuple[int, ...]) -> None:
    """Kernels trust these sizes, and `map_blocks` without `chunks=` can make them false."""
    if np.shape(chunk) != declared:
        raise ValueError(
            f"a chunk of {name} has shape {np.shape(chunk)}, but Dask declares {declared}"
        )


def _with(kept: Kept, name: str, values: Any, shape: tuple[int, ...], convert: Any) -> Kept:
    _check_chunk(name, values, shape)
    return replace(kept, **{name: convert(values).reshape(-1)})


@dataclass(frozen=True)
class _Pass:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    maps: Sequence[RowMap]
    name: str
    backend: str | None
    read_only: bool


def _on_chunk(
    shared: list[_Pass], chunk: Any, start: int, shape: tuple[int, ...], kept: Kept
) -> tuple[Any, Kept]:
    (this,) = shared  # indexing in the graph would add a task that all others await
    _check_chunk(this.name, chunk, shape)
    rows = Rows(chunk, this.name)
    # Dask may run a task again, so its inputs must stay as they were.
    kept = kept if this.read_only else copy.deepcopy(kept)
    partition = Partition(mapped(rows, this.maps), start * rows.count // len(chunk), kept)
    return on_worker(this.backend, (start,), this.function, partition, *this.args), kept
