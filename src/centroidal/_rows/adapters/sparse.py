"""Arrays of pydata's `sparse`, made dense a block at a time."""

from typing import Any

from ..sources import ConvertedSource


def adapt(array: Any, name: str) -> Any:
    # Only this format finds a range of rows without a pass over all of them.
    return ConvertedSource(array.asformat("coo"), array.dtype, lambda piece: piece.todense())
