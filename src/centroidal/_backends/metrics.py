"""What rows are scored against."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Metric(NamedTuple):
    """Squared distance to the centres or, given their index vectors, expectile loss."""

    centers: NDArray[Any]  # (K, d), finite; float32 or float64, and float64 beside indices
    indices: NDArray[Any] | None = None  # (K, d), float64, each of norm under 1

    @property
    def tilted(self) -> bool:
        return self.indices is not None
