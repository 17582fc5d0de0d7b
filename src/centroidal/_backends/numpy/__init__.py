"""The back end that needs only NumPy."""

from .cluster_sums import add_residuals, along_axes, tally
from .expectile import search_by as Search
from .packed_block import PackedBlock
from .project import Projection, fill_residuals, normalize
from .search import can_find, search_seconds

NAME = "numpy"
INSTRUCTIONS = "those of NumPy and its BLAS"
USES_BLAS = True

__all__ = [
    "PackedBlock",
    "Projection",
    "Search",
    "add_residuals",
    "along_axes",
    "can_find",
    "fill_residuals",
    "normalize",
    "search_seconds",
    "tally",
]
