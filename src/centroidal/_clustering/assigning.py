"""The assignment pass of a fit: exact, whatever it skips through bounds from the pass before."""

from typing import Any, NamedTuple

import numpy as np

from .._backends.contract import LABELS, UNUSED, Answers, Array, Question, winners_question
from .._rows.asking import ask, neighbours_question, search_for
from .._rows.parts import Part
from .._rows.rows import Rows
from .._runtime.blas import serial_blas
from .._runtime.pool import for_ranges, map_ranges
from .._runtime.settings import active_backend

# Distances are widened by these, far past their rounding and underflow, before they prove anything.
SLACK, TINY, HUGE = 1e-9, 1e-150, 1e150
REVISITED_WORK = 4e7  # rows x centres x columns up to which threads and plans gain little


class Step(NamedTuple):
    """What a pass assigns rows to, in the Euclidean space."""

    centers: Array
    indices: Array | None  # None when all are zero
    afresh: bool  # tally every row, not only those that move
    bounded: bool = False  # keep distance bounds for the next pass
    drifts: Array | None = None  # of each centre since the bounds were kept, if they were


def drifts_between(old: Array, new: Array) -> Array:
    steps = new - old
    with np.errstate(over="ignore"):
        return np.where(
            steps.any(axis=1), np.sqrt((steps * steps).sum(axis=1)) * (1 + SLACK) + TINY, 0
        )


class _Finder:
    """The nearest of some centres for blocks of rows."""

    def __init__(
        self, rows: Rows, centers: Array, indices: Array | None, question: Question
    ) -> None:
        self._question, search = question, search_for(active_backend(), centers, indices)
        self.plan: Any = search
        self.block_size = rows.count
        if rows.count > search.quick_rows or not rows.in_place:
            self.plan = search.plan(rows.count, question.k, rows.sample, for_ranges)
            self.block_size = rows.block_size(self.plan.row_seconds, self.plan.best_rows)

    def __call__(self, block: Array) -> tuple[Array, Array, int]:
        size = len(block) * self._question.k
        values = UNUSED if self._question.kind == LABELS else np.empty(size)
        answers = Answers(np.empty(size, np.int32), values, UNUSED)
        return answers.winners, values, self.plan.answer(block, self._question, answers)

    def two(self, block: Array) -> tuple[Array, Array, Array, int]:
        """Winners, bounds above their distances and below all others, and first invalid row."""
        winners, values, invalid = self(block)
        distances = np.sqrt(values, out=values)
        lower = np.minimum(distances[1::2], HUGE) * (1 - SLACK) - TINY
        return winners[::2], distances[::2] * (1 + SLACK) + TINY, lower, invalid


class _Bounds:
    """Each row keeps an upper bound on its own distance and a lower bound on all others.

    Centres that drifted little are ruled out by these; the few that drifted most are searched.
    """

    def __init__(self, part: Part, step: Step) -> None:
        rows, self._drifts = part.rows, step.drifts
        for key in ("upper", "lower"):
            if key not in part.state:
                part.state[key] = np.empty(rows.count)
        self._upper, self._lower = part.state["upper"], part.state["lower"]
        self.everywhere = _Finder(rows, step.centers, None, neighbours_question(2))
        if step.drifts is None:
            return
        order, moved = np.argsort(-step.drifts), np.count_nonzero(step.drifts)
        count = max(moved if moved <= len(order) // 2 else len(order) // 8, 2)
        self._movers, self._rest = np.sort(order[:count]), step.drifts[order[count]]
        self._is_mover = np.isin(np.arange(len(order)), self._movers)
        self._among_movers = _Finder(rows, step.centers[self._movers], None, neighbours_question(2))

    def assign(self, block: Array, span: slice, old: Array) -> tuple[Array, int]:
        upper, lower = self._upper[span], self._lower[span]
        if self._drifts is None:
            new, upper[:], lower[:], invalid = self.everywhere.two(block)
            return np.ascontiguousarray(new), invalid
        new = old.copy()
        upper += self._drifts[old]
        beside_rest = lower - self._rest
        lower -= self._drifts.max()
        unsure = ~(upper < lower)

        hopeful = np.flatnonzero(unsure & (self._is_mover[old] | (upper < beside_rest)))
        winners, nearest, second, _ = self._among_movers.two(_pick(block, hopeful))
        rest, searched_own = beside_rest[hopeful], self._is_mover[old[hopeful]]
        own = np.where(searched_own, nearest, upper[hopeful])
        others = np.minimum(
            rest,
            np.where(searched_own, second, np.minimum(nearest, HUGE) * (1 - 3 * SLACK) - 2 * TINY),
        )
        proven = own < np.where(searched_own, rest, others)
        sure, switch = hopeful[proven], proven & searched_own
        upper[sure], lower[sure], unsure[sure] = own[proven], others[proven], False
        new[hopeful[switch]] = self._movers[winners[switch]]

        left = np.flatnonzero(unsure)
        new[left], upper[left], lower[left], invalid = self.everywhere.two(_pick(block, left))
        return new, int(left[invalid]) if invalid >= 0 else -1


def _pick(block: Array, rows: Array) -> Array:
    return block if len(rows) == len(block) else block.take(rows, axis=0)


def assign(part: Part, step: Step) -> tuple[Array, int]:
    """A pass: reassign rows. Returns the change in the tallies, and how many rows moved."""
    rows, backend, count = part.rows, active_backend(), len(step.centers)
    if "assignments" not in part.state:
        part.state["assignments"] = np.full(rows.count, -1, np.int32)
    assignments, sums, moved = part.state["assignments"], np.zeros((count, rows.width + 5)), 0

    def tally(found: tuple[slice, Array, Array]) -> None:
        # Called in row order on one set of sums, so the blocks' sizes leave no mark on the bits.
        nonlocal moved
        span, block, new = found
        old = np.full(len(new), -1, np.int32) if step.afresh else assignments[span]
        moved += backend.tally(block, old, new, part.weights[span], sums)
        assignments[span] = new

    small = rows.in_place and rows.count * (count + 16) * (rows.width + 8) < REVISITED_WORK
    if small and step.indices is None and not step.bounded:
        if "revisited" not in part.cache:
            part.cache["revisited"] = backend.Revisited(rows.source, count)
        new = np.empty(rows.count, np.int32)
        if (invalid := part.cache["revisited"].assign(step.centers, new)) >= 0:
            raise rows.invalid(invalid)
        tally((slice(None), rows.source, new))
        return sums, moved

    bounds = _Bounds(part, step) if step.bounded else None
    if bounds:
        finder = bounds.everywhere
    elif step.indices is None:
        finder = _Finder(rows, step.centers, None, winners_question(count))
    else:
        finder = _Finder(rows, step.centers, step.indices, neighbours_question(1))

    def search(start: int, stop: int) -> tuple[slice, Array, Array]:
        span, block = slice(start, stop), rows.block(start, stop)
        new, invalid = (
            bounds.assign(block, span, assignments[span]) if bounds else finder(block)[::2]
        )
        if invalid >= 0:
            raise rows.invalid(start + invalid)
        return span, block, new

    with serial_blas():
        map_ranges(search, rows.count, finder.block_size, tally)
    return sums, moved


def worst_fitted(part: Part, step: Step, count: int) -> tuple[Array, Array]:
    """A pass: losses and positions of the `count` worst rows, if they have any loss."""
    search = search_for(active_backend(), step.centers, step.indices)
    losses = ask(search, part.rows, neighbours_question(1), (np.int32, np.float64))[1].reshape(-1)
    if len(part.weights):
        losses[part.weights == 0] = 0
    least = np.partition(losses, -count)[-count] if count < len(losses) else 0
    worst = np.flatnonzero((losses >= least) & (losses > 0))
    worst = worst[np.argsort(-losses[worst], kind="stable")[:count]]
    return losses[worst], worst + part.first
