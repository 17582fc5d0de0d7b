"""The back end that needs only NumPy."""

from ..protocol import MAX_CENTERS as MAX_NEIGHBOURS
from .cluster_sums import add_residuals, along_axes, tally
from .expectile import search_by as Search
from .packed_block import PackedBlock
from .project import Projection, fill_residuals, normalize
from .search import search_seconds

NAME = "numpy"
INSTRUCTIONS = "those of NumPy and its BLAS"
USES_BLAS = True

__all__ = [
    "MAX_NEIGHBOURS",
    "PackedBlock",
    "Projection",
    "Search",
    "add_residuals",
    "along_axes",
    "fill_residuals",
    "normalize",
    "search_seconds",
    "tally",
]
