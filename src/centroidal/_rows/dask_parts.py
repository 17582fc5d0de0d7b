"""The chunks of a Dask array as parts."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._backends.contract import Array
from .._runtime.settings import chosen_backend
from .lazy import on_worker, whole_rows
from .mapped import RowMap, mapped
from .parts import Part, Parts, Result
from .rows import Rows


class DaskParts(Parts):
    """State stays on the workers, and rows are not held."""

    def __init__(self, data: Any, name: str) -> None:
        array = _with_known_sizes(whole_rows(data, name))
        self.shape = array.shape[:-1]
        self.width = array.shape[-1]
        self._name = name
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
        job = _Job(function, args, maps, self._name, chosen_backend(), keep)
        shared = dask.delayed([job], traverse=False)
        both = [
            dask.delayed(_run, nout=2)(shared, chunk, start, shape, state)
            for (chunk, start, shape), state in zip(self._chunks, self._states, strict=True)
        ]
        results = [pair[0] for pair in both]
        if keep:
            results, self._states = dask.persist(results, [pair[1] for pair in both])
        return list(dask.compute(*results))

    def give(self, key: str, values: Any, convert: Callable[[Any], Array]) -> None:
        values = _with_known_sizes(da.asarray(values))
        self._check_shape(key, values)
        chunks = values.rechunk((self._frames, *self.shape[1:])).to_delayed().ravel()
        filled = [chunk for chunk, size in zip(chunks, self._frames, strict=True) if size]
        self._states = [
            dask.delayed(_with)(state, key, chunk, shape[:-1], convert)
            for state, chunk, (_, _, shape) in zip(self._states, filled, self._chunks, strict=True)
        ]

    def forget(self, key: str) -> None:
        self._states = [dask.delayed(_without)(state, key) for state in self._states]

    def collect(self, key: str) -> Any:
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


def _run(jobs: list["_Job"], *args: Any) -> tuple[Any, dict[str, Array]]:
    return jobs[0].run(*args)  # indexing in the graph would add a task that all others await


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
