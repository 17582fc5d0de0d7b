"""The passes over one block of rows that a back end supplies, and what they guarantee.

A block is a C-contiguous, aligned `(n, d)` array of one of `BLOCK_DTYPES`. Passes write into
arguments, keep no state that changes a result, and may run on several blocks at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .metrics import Metric
from .sums import ResidualSums, Tallies

Array = NDArray[Any]

BLOCK_DTYPES = frozenset(map(np.dtype, (np.float64, np.float32, np.float16, np.uint8, np.int8)))
_LAYOUT = 0x101  # NumPy's flags C_CONTIGUOUS and ALIGNED
MAX_WIDTH = 65_536  # the screens' bounds are worked out up to here
MAX_CENTERS = 16_777_216

UNUSED: Array = np.empty(0)  # in place of an optional float64 array

# Kinds of query, and what each writes to `Results`:
LABELS = 0  # winners: codes[winner], or codes[-1] if outside or invalid
DIAGNOSTICS = 1  # as LABELS; values: q_margin; gaps; both NaN if invalid
NEIGHBOURS = 2  # winners, values: k indices and squared distances a row, ties by lowest index


def is_block(array: Array) -> bool:
    """Whether a back end can take this NumPy array as it is."""
    return array.ndim == 2 and array.dtype in BLOCK_DTYPES and array.flags.num & _LAYOUT == _LAYOUT


class CompileError(RuntimeError):
    """A back end could not build one of its kernels."""


class Query(NamedTuple):
    """What a search is to find out about each row."""

    kind: int
    k: int  # neighbours that the result rests on; at most K
    lambda_open: float = np.inf
    codes: Array = np.empty(0, np.int64)  # (K + 1,): each centre's label, then that of outside
    thresholds: Array = UNUSED  # (K,): each centre's own; `lambda_open` is then the greatest
    in_order: bool = False  # the centres' codes are consecutive numbers

    def with_thresholds(self, thresholds: Array) -> "Query":
        return self._replace(lambda_open=float(thresholds.max()), thresholds=thresholds)


def winners_query(count: int) -> Query:
    """Asks for the nearest centre's own index."""
    return Query(LABELS, 1, np.inf, np.arange(count + 1, dtype=np.int64), in_order=True)


class Results(NamedTuple):
    """Contiguous outputs with an entry, or for NEIGHBOURS a line of k, for each row."""

    winners: Array  # int16, int32 or int64
    values: Array = UNUSED
    gaps: Array = UNUSED

    def rows(self, start: int, stop: int) -> "Results":
        return Results(self.winners[start:stop], self.values[start:stop], self.gaps[start:stop])


class Earlier(NamedTuple):
    """The rows that a search's centres are sketches of. A sketch has some of a row's columns."""

    rows: Array  # a block of finite rows
    positions: Array  # int64, rising: each centre's row
    threshold: float


def is_outside(s1: Any, lambda_open: Any) -> Any:
    """The same as `s1 / lambda_open > 1`: even the next float up has a quotient above 1."""
    return s1 > lambda_open


def margin_and_gap(s1: Any, s2: Any, lambda_open: Any, sqrt: Any) -> tuple[Any, Any]:
    """Serves NumPy arrays and SIMD vectors alike, given their square root."""
    return s1 / lambda_open - 1.0, sqrt(s2) - sqrt(s1)


# Runs `task(start, stop)` over `range(count)`, given the seconds that one item takes.
ForRanges = Callable[[Callable[[int, int], Any], int, float], list[Any]]


@dataclass
class BlockCache:
    """What a back end keeps about a block between a fit's passes. It changes no result."""

    uses: int = 0
    route: Any = None


class Plan(Protocol):
    """How one call will search its blocks."""

    row_seconds: float  # a rough cost, for sizing blocks
    best_rows: int  # smaller blocks run slower

    def find(
        self, block: Array, query: Query, results: Results, cache: BlockCache | None = None
    ) -> int:
        """Write the float64 definition's results. Return the first invalid row, or -1.

        A row is invalid when its least squared distance is NaN or infinite. A caller that will
        bring the same block to a search among nearby centres passes the same `cache` each time.
        """


class Search(Protocol):
    """A metric, and whatever has been prepared from it."""

    small_rows: int  # up to this many rows need no plan and no threads

    def find(self, block: Array, query: Query, results: Results) -> int:
        """As `Plan.find`, for a block of at most `small_rows` rows."""

    def plan(self, count: int, k: int, sample: Callable[[], Array], for_ranges: ForRanges) -> Plan:
        """Get ready for `count` rows, a few of which `sample()` returns."""

    def reduce_costs(self, block: Array, costs: Array, weights: Array, gains: Array) -> None:
        """The pass of k-means++: visit each row and centre with a distance `s` under its cost.

        Add `weight * (cost - s)` to the centre's gain, in row order, or if `gains` is `UNUSED`
        lower the row's cost to `s`.
        """

    def lower_firsts(self, sketch: Array, own: Array, earlier: Earlier, firsts: Array) -> None:
        """Lower each of `firsts` to the least position of a centre within the threshold.

        `sketch` stands for the rows at `own`. Whole rows are measured; sketches only screen.
        """


class PackedBlock(Protocol):
    """One small block that a fit searches again and again, one search at a time."""

    def find(self, metric: Metric, query: Query, results: Results) -> int:
        """As `Plan.find`."""

    def reduce_costs(self, centers: Array, costs: Array, weights: Array, gains: Array) -> None:
        """As `Search.reduce_costs`."""


class Projection(Protocol):
    def apply(self, block: Array, out: Array) -> None:
        """`block @ matrix` in float64: rounded products, added from the first column on."""


_Search = Search  # the name is shadowed below


class Backend(Protocol):
    """Sums are float64 and run in row order, so that back ends agree bit for bit.

    Assignments are int32, with -1 for none. Weights are float64, or `UNUSED` for all ones.
    """

    NAME: str
    INSTRUCTIONS: str
    USES_BLAS: bool

    def Search(self, metric: Metric) -> _Search: ...

    def PackedBlock(self, block: Array) -> PackedBlock:
        """The block must not be empty, or change."""

    def Projection(self, matrix: Array) -> Projection: ...

    def can_find(self, metric: Metric, k: int) -> bool:
        """Whether its search can give so many neighbours. That of the NumPy back end always can."""

    def search_seconds(self, count: int, width: int) -> float:
        """About how long one row takes against `count` centres. All choices of route use it."""

    def normalize(self, block: Array, out: Array) -> None:
        """`x / sqrt((x * x).sum())` in float64; NaN where that sum is 0 or not finite."""

    def fill_residuals(self, block: Array, origin: Array, projected: Array, image: Array) -> None:
        """Set the last column of `projected` to `sqrt(max(a - b, 0))`.

        `a` is a row's squared distance from `origin`, and `b` its projection's from `image`.
        """

    def tally(self, block: Array, old: Array, new: Array, weights: Array, tallies: Tallies) -> int:
        """Move each row whose assignment changed from its old cluster's tally to its new one's.

        Rows of no weight are left out. Returns how many moved.
        """

    def add_residuals(
        self, block: Array, assignments: Array, weights: Array, metric: Metric, sums: ResidualSums
    ) -> int:
        """Add each row to its cluster's sums. The metric's centres are float64.

        Returns the first row with an assignment out of range or a `|t|^2` not finite, or -1.
        """

    def along_axes(
        self, block: Array, assignments: Array, points: Array, axes: Array, out: Array
    ) -> None:
        """`((x - points[a]) * axes[a]).sum()` for each row `x` and its assignment `a`, in range."""
