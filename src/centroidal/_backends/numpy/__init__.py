"""The back end that needs only NumPy."""

from ..contract import MAX_CENTERS as MAX_NEIGHBOURS
from .mapping import Projection, normalize
from .reductions import residual_sums, tally
from .revisited import Revisited
from .search import Search
from .tilted import TiltedSearch

NAME = "numpy"
INSTRUCTIONS = "those of NumPy and its BLAS"
USES_BLAS = True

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
