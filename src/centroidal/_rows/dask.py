"""Runs an in-memory call over the chunks of a Dask array, lazily."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._runtime.public import public_call
from .._runtime.settings import chosen_backend, config
from .adapters import library_of
from .errors import InvalidRowError
from .rows import Rows


def is_dask(data: Any) -> bool:
    return type(data) is not np.ndarray and library_of(data) == "dask"


def whole_rows(array: Any, name: str = "rows") -> Any:
    """The Dask array with each row in one chunk."""
    import dask.array as da

    if hasattr(array, "to_dask_array"):
        array = _from_frame(array, name)
    if not isinstance(array, da.Array):
        raise TypeError(f"{name} must be a Dask array or frame, not {type(array).__name__}")
    if array.ndim > 1 and np.isnan(array.shape[-1]):
        raise ValueError(f"{name} has an unknown width; call compute_chunk_sizes() first")
    Rows(np.empty((0,) * (array.ndim - 1) + array.shape[-1:], array.dtype), name)  # validates
    array = _with_guarded_stores(array)
    if array.numblocks[-1] == 1:
        return array
    fits = max(array.chunksize[0] * array.chunksize[-1] // array.shape[-1], 1)
    return array.rechunk({-1: -1} if np.isnan(fits) else {0: fits, -1: -1})


def _from_frame(frame: Any, name: str) -> Any:
    """A chunk for each partition. One with a single column of vectors shows its width."""
    import dask
    import dask.array as da

    first = frame._meta
    if first.ndim == 1 or first.shape[1] == 1:
        heads = (part.head(1024) for part in frame.partitions)
        first = next((head for head in heads if len(head)), first)
    like = Rows(first, name)
    chunks = (
        dask.delayed(_partition_rows)(part, like.width, like.dtype, name)
        for part in frame.to_delayed()
    )
    arrays = [da.from_delayed(chunk, (np.nan, like.width), like.dtype) for chunk in chunks]
    return da.concatenate(arrays)


def _partition_rows(part: Any, width: int, dtype: Any, name: str) -> Any:
    rows = Rows(part, name) if len(part) else None
    return rows.block(0, rows.count) if rows else np.empty((0, width), dtype)


def _with_guarded_stores(array: Any) -> Any:
    """The same array, but the Zarr arrays that Dask reads it from refuse chunks cut short."""
    layers = dict(array.dask.layers)
    stores = [
        key
        for key, layer in layers.items()
        if key.startswith("original-") and library_of(layer.get(key)) == "zarr"
    ]
    if not stores:
        return array
    from .adapters.zarr import guarded

    layers |= {key: {key: guarded(layers[key][key])} for key in stores}
    graph = type(array.dask)(layers, array.dask.dependencies)
    return type(array)(graph, array.name, array.chunks, meta=array._meta)


def computed(results: list[Any]) -> list[Any]:
    """In memory, from one pass if they are Dask arrays."""
    if not is_dask(results[0]):
        return results
    import dask

    return list(dask.compute(*results))


def with_known_sizes(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def on_worker(backend: Any, start: tuple[Any, ...], call: Callable[..., Any], *args: Any) -> Any:
    """`call` on a chunk that begins at `start`. Dask fills the cores, so it takes one thread."""
    try:
        with config(backend=backend, threads=1):
            return public_call(call)(*args)
    except InvalidRowError as error:
        raise error.moved(start) from None


def _on_chunk(chunk: Any, calls: Any, backend: Any, starts: Any, block_id: Any = None) -> Any:
    start = tuple(axis[number] for axis, number in zip(starts, block_id, strict=False))
    results = on_worker(backend, start, calls[0], chunk)
    return results[0] if len(results) == 1 else tuple(results)


def map_chunks(
    call: Callable[[Any], Any], rows: Any, dtypes: Sequence[Any], each: tuple[int, ...] = ()
) -> list[Any]:
    """Dask arrays of `call`'s results, shaped `(..., *each)`, from one pass over `whole_rows`.

    `call` is a single key of the graph, so a worker receives and prepares it once.
    """
    import dask

    leading = rows.chunks[:-1]
    starts = [np.cumsum([0, *sizes]).tolist() for sizes in leading]
    shape = {"new_axis": len(leading)} if each else {}
    layout = {
        "chunks": leading + tuple((size,) for size in each),
        "drop_axis": len(leading),
        **shape,
    }
    shared = dask.delayed([call], traverse=False)
    meta = np.empty((0,) * (len(leading) + len(each)))
    results = rows.map_blocks(
        _on_chunk, shared, chosen_backend(), starts, meta=meta.astype(dtypes[0]), **layout
    )
    if len(dtypes) == 1:
        return [results]
    return [
        results.map_blocks(operator.getitem, which, meta=meta.astype(dtype))
        for which, dtype in enumerate(dtypes)
    ]
