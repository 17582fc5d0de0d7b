"""Every public call beside its peer or plain NumPy, on shapes that nothing was tuned to.

A job takes rows and centres and returns our call and theirs. Its check takes our result, the rows
and the centres.
"""

from . import labelling, fitting, choosing, storing  # noqa: I001  # in the table's order
from .registry import CLUSTERS, COUNTS, JOBS, WIDTH, arrays, build, verify

__all__ = ["CLUSTERS", "COUNTS", "JOBS", "WIDTH", "arrays", "build", "verify"]
__all__ += ["choosing", "fitting", "labelling", "storing"]
