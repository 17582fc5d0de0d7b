"""The back end that needs only NumPy."""

from ..contract import MAX_CENTERS as MAX_NEIGHBOURS
from .search import Search

NAME = "numpy"
INSTRUCTIONS = "those of NumPy and its BLAS"

__all__ = ["INSTRUCTIONS", "MAX_NEIGHBOURS", "NAME", "Search"]
