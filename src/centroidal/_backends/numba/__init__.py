"""The Numba back end: explicit SIMD kernels that release the GIL."""

from . import target
from .search import Search
from .workspace import MAX_NEIGHBOURS

NAME = "numba"
INSTRUCTIONS = target.INSTRUCTIONS + (" VNNI" if target.VNNI else "")

__all__ = ["INSTRUCTIONS", "MAX_NEIGHBOURS", "NAME", "Search"]
