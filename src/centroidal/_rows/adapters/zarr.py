"""Zarr arrays. Zarr can decode a chunk that was cut short to stray memory, or to fill values."""

import base64
import math
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, Store
from zarr.storage import StorePath, WrapperStore

from .packed import unpacked

BLOSC_HEADER = 16  # bytes; the last four hold the chunk's whole length


class _WholeChunks(WrapperStore):  # type: ignore[misc]
    """Refuses what is shorter than its Blosc header, its shard's index or the request says."""

    blosc = False
    indexed_chunks = 0  # of a shard whose index is at its start; one at its end has a checksum
    _supports_sync_io = False  # so that every read goes through `get`
    get_ranges = getattr(Store, "get_ranges", None)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        data = await super().get(key, prototype, byte_range)
        if data is not None and len(data) < self._declared_size(data.as_numpy_array(), byte_range):
            raise ValueError(f"the Zarr chunk {key} is cut short, at {len(data):,} bytes")
        return data

    def _declared_size(self, data: Any, byte_range: Any) -> int:
        if isinstance(byte_range, RangeByteRequest):
            return int(byte_range.end - byte_range.start)
        if byte_range is None and (size := 16 * self.indexed_chunks):
            if len(data) < size:
                return size
            offsets, lengths = data[:size].view("<i8").reshape(-1, 2).T  # -1 for an empty chunk
            return int((offsets + lengths).max())
        if byte_range is None and self.blosc:
            return max(
                int.from_bytes(data[BLOSC_HEADER - 4 : BLOSC_HEADER], "little"), BLOSC_HEADER
            )
        return 1


def guarded(array: Any) -> Any:
    """The same Zarr array, with its settings, refusing such chunks."""
    if isinstance(array.store, _WholeChunks):
        return array
    store, metadata = _WholeChunks(array.store), array.metadata
    version_2 = metadata.zarr_format == 2
    codecs = (*array.filters, *array.compressors) if version_2 else metadata.codecs
    # Other codecs notice a short chunk.
    store.blosc = any("Blosc" in type(codec).__name__ for codec in codecs[-1:])
    index_location = None if version_2 else getattr(codecs[0], "index_location", None)
    if getattr(index_location, "value", index_location) == "start" and len(codecs) == 1:
        store.indexed_chunks = math.prod(array.shards) // math.prod(array.chunks)
    return zarr.Array(zarr.AsyncArray(metadata, StorePath(store, array.path), array.config))


def adapt(array: Any, name: str) -> Any:
    if not hasattr(array, "dtype"):
        raise TypeError(f"{name} must be an array, not a Zarr group; pass one of its arrays")
    attributes = dict(array.attrs)
    # xarray keeps _FillValue in version 2's own field, and in version 3 encodes a float as text.
    if "_ARRAY_DIMENSIONS" in attributes and array.metadata.zarr_format == 2:
        if array.fill_value is not None:
            attributes.setdefault("_FillValue", array.fill_value)
    elif isinstance(text := attributes.get("_FillValue"), str) and text.endswith("="):
        attributes["_FillValue"] = np.frombuffer(base64.standard_b64decode(text), "<f8")
    return unpacked(guarded(array), attributes, name)
