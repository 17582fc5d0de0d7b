"""The passes over one block of rows that a back end supplies, and what they guarantee.

A block is a C-contiguous, aligned `(n, d)` array of one of `BLOCK_DTYPES`. Passes write into
arguments, keep no state that changes a result, and may run on several blocks at once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BLOCK_DTYPES = frozenset(map(np.dtype, (np.float64, np.float32, np.float16, np.uint8, np.int8)))
MAX_WIDTH = 65_536  # the 8-bit screen's accumulators hold no more
MAX_CENTERS = 16_777_216

UNUSED: Array = np.empty(0)

# Kinds of question, and what each writes to `Answers`:
LABELS = 0  # winners: codes[winner], or codes[-1] if outside or invalid
DIAGNOSTICS = 1  # as LABELS; first: q_margin; second: gap; both NaN if invalid
NEIGHBOURS = 2  # winners, first: k indices and squared distances a row, ties by lowest index


class Question(NamedTuple):
    kind: int
    k: int  # neighbours that the answer rests on; at most K
    lambda_open: float
    codes: Array  # int64, (K + 1,)


NEAREST = Question(NEIGHBOURS, 1, np.inf, np.empty(0, np.int64))


def winners_question(count: int) -> Question:
    """Asks for the nearest centre's own index."""
    return Question(LABELS, 1, np.inf, np.arange(count + 1, dtype=np.int64))


class Answers(NamedTuple):
    """Flat output arrays; `UNUSED` where the question has no such answer."""

    winners: Array
    first: Array
    second: Array

    def rows(self, question: Question, start: int, stop: int) -> "Answers":
        each = question.k if question.kind == NEIGHBOURS else 1
        part = slice(start * each, stop * each)
        return Answers(self.winners[part], self.first[part], self.second[part])


# As `Answers(*arrays)`, without the Python frame that a one-row call would notice.
new_answers: Callable[[tuple[Array, Array, Array]], Answers] = partial(tuple.__new__, Answers)


def is_outside(s1: Any, lambda_open: float) -> Any:
    """`s1 / lambda_open > 1`: even the next float after `lambda_open` has a quotient above 1."""
    return s1 > lambda_open


def margin_and_gap(s1: Any, s2: Any, lambda_open: float, sqrt: Any) -> tuple[Any, Any]:
    """Serves NumPy arrays and SIMD vectors alike, given their square root."""
    return s1 / lambda_open - 1.0, sqrt(s2) - sqrt(s1)


# Runs `task(start, stop)` over `range(count)`, given the seconds that one item takes.
ForRanges = Callable[[Callable[[int, int], Any], int, float], list[Any]]


# What a back end notes about a block: a few bytes a row, which steer speed and never an answer.
Memory = dict[str, Any]


class Plan(Protocol):
    """How one call will search its blocks."""

    row_seconds: float  # a rough cost, for sizing blocks
    best_rows: int  # smaller blocks run slower

    def answer(
        self, block: Array, question: Question, answers: Answers, memory: Memory | None = None
    ) -> int:
        """Write the float64 definition's answers. Return the first invalid row, or -1.

        A row is invalid when its least squared distance is NaN or infinite. A caller that will
        bring the same block to a search among nearby centres passes the same `memory` each time.
        """


class Search(Protocol):
    """Finite float32 or float64 centres, and whatever has been prepared from them."""

    quick_rows: int  # up to this many rows need no plan and no threads

    def answer(self, block: Array, question: Question, answers: Answers) -> int:
        """As `Plan.answer`, for a block of at most `quick_rows` rows."""

    def plan(self, count: int, k: int, sample: Callable[[], Array], run: ForRanges) -> Plan:
        """Get ready for `count` rows, a few of which `sample()` returns."""

    def improve(self, block: Array, limits: Array, weights: Array, gains: Array) -> None:
        """Visit each row and centre whose squared distance `s` is under the row's limit.

        Add `weight * (limit - s)` to the centre's gain, in row order, or if `gains` is `UNUSED`
        lower the limit to `s`.
        """


class Revisited(Protocol):
    """One small block that a fit searches again and again, from one thread."""

    def assign(self, centers: Array, indices: Array | None, winners: Array) -> int:
        """Write each row's nearest float64 centre, or with indices that of least loss.

        Return the first invalid row, or -1.
        """

    def improve(self, centers: Array, limits: Array, weights: Array, gains: Array) -> None:
        """As `Search.improve`."""


class Projection(Protocol):
    def apply(self, block: Array, out: Array) -> None:
        """`block @ matrix`, accumulated in float64."""


# Columns that follow the d sums of a cluster in `tally`. A row's size is its largest magnitude.
COUNT, WEIGHT, MASS, WEIGHT_LOST, MASS_LOST = range(-5, 0)
# And in `residual_sums`: weighted sums of 1, |t|, |t|^2 and |t| <u, t>.
TOTAL, LENGTHS, SQUARES, TILTS = range(-4, 0)


_Search = Search  # the name is shadowed below


class Backend(Protocol):
    """Sums are float64 and run in row order, so that back ends agree bit for bit.

    Assignments are int32, with -1 for none. Weights are float64, or `UNUSED` for all ones.
    """

    NAME: str
    INSTRUCTIONS: str
    MAX_NEIGHBOURS: int
    USES_BLAS: bool

    def Search(self, centers: Array) -> _Search:
        """A search by squared distance."""

    def TiltedSearch(self, centers: Array, indices: Array) -> _Search:
        """A search by expectile loss, for NEIGHBOURS questions. Both arrays are float64."""

    def Revisited(self, block: Array, tilted: bool = False) -> Revisited:
        """The block must not be empty, or change. Only a `tilted` one takes indices."""

    def Projection(self, matrix: Array, in_order: bool) -> Projection:
        """With `in_order`, rounded products are added from the first column to the last."""

    def normalize(self, block: Array, out: Array) -> None:
        """`x / sqrt((x * x).sum())` in float64; NaN where that sum is 0 or not finite."""

    def tally(self, block: Array, old: Array, new: Array, weights: Array, sums: Array) -> int:
        """Move each row whose assignment changed from its old cluster's sums to its new one's.

        Rows of no weight are left out. Returns how many moved.
        """

    def residual_sums(
        self,
        block: Array,
        assignments: Array,
        weights: Array,
        centers: Array,
        indices: Array | None,
        sums: Array,
    ) -> int:
        """Add up `|t| t`, or with indices `(1 + <u, t> / 2|t|) t`, for residuals `t`, weighted.

        Returns the first row with an assignment out of range or a `|t|^2` not finite, or -1.
        """
