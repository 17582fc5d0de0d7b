"""The Numba back end: explicit SIMD kernels that release the GIL."""

from . import target
from .mapping import Projection, normalize
from .reductions import residual_sums, tally
from .revisited import Revisited
from .search import Search, TiltedSearch
from .workspace import MAX_NEIGHBOURS

NAME = "numba"
INSTRUCTIONS = target.INSTRUCTIONS + (" VNNI" if target.VNNI else "")
USES_BLAS = False

__all__ = [
    "MAX_NEIGHBOURS",
    "Projection",
    "Revisited",
    "Search",
    "TiltedSearch",
    "normalize",
    "residual_sums",
    "tally",
]
