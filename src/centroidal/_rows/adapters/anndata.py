"""AnnData objects, in memory or backed, and the sparse arrays in their files."""

from typing import Any

from .scipy import from_sparse_rows


def adapt(data: Any, name: str) -> Any:
    """An object's `X` is returned as it is, to be adapted in its turn."""
    if hasattr(data, "var_names"):
        if data.X is None:
            raise TypeError(f"{name} has no X; pass one of its layers or obsm arrays")
        return data.X
    if getattr(data, "format", None) == "csr":
        return from_sparse_rows(data)
    if hasattr(data, "to_memory"):  # stored by columns, so that any row needs all of it
        return from_sparse_rows(data.to_memory().tocsr())
    return from_sparse_rows(data.tocsr()) if hasattr(data, "tocsr") else data.toarray()
