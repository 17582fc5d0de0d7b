"""Blosc trusts a chunk's header, so a Zarr chunk that was cut short can decode to stray memory."""

from typing import Any

import zarr
from zarr.storage import StorePath, WrapperStore

HEADER_BYTES = 16  # the last four hold the chunk's whole length


class _WholeChunks(WrapperStore):  # type: ignore[misc]
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await super().get(key, prototype, byte_range)
        if chunk is not None:
            declared = int.from_bytes(chunk[HEADER_BYTES - 4 : HEADER_BYTES].to_bytes(), "little")
            if len(chunk) < max(declared, HEADER_BYTES):
                raise ValueError(f"the Zarr chunk {key} is cut short, at {len(chunk):,} bytes")
        return chunk


def guarded(array: Any) -> Any:
    """The same Zarr array, which refuses such chunks."""
    if isinstance(array.store, _WholeChunks):
        return array
    path = StorePath(_WholeChunks(array.store), array.path)
    return zarr.Array(zarr.AsyncArray(array.metadata, path))
