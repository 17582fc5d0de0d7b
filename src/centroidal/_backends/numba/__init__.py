"""The Numba back end: explicit SIMD kernels that release the GIL."""

from . import cpu
from .kernels.cluster_sums import add_residuals, along_axes, tally
from .kernels.project import Projection, fill_residuals, normalize
from .packed_block import PackedBlock
from .planning.cost_model import search_seconds
from .search import Search, can_find, compile_searches

NAME = "numba"
INSTRUCTIONS = cpu.CPU.name + " VNNI" * cpu.VNNI + " SDOT" * cpu.SDOT
USES_BLAS = False

__all__ = [
    "PackedBlock",
    "Projection",
    "Search",
    "add_residuals",
    "along_axes",
    "can_find",
    "compile_searches",
    "fill_residuals",
    "normalize",
    "search_seconds",
    "tally",
]
