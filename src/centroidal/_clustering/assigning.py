"""The assignment pass of a fit: exact, whatever it skips through bounds from the pass before."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backends.contract import NEAREST, Array, winners_question
from .._rows.asking import ask, search_for
from .._rows.parts import Part
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .._runtime.settings import active_backend
from .bounding import Bounds
from .finding import Finder, revisited

Found = tuple[slice, Array, Array]  # a block's place, rows and new assignments


class Step(NamedTuple):
    """What a pass assigns rows to, in the Euclidean space."""

    centers: Array
    indices: Array | None  # None when all are zero
    afresh: bool  # tally every row, not only those that move
    bounded: bool = False  # keep distance bounds for the next pass
    drifts: Array | None = None  # of each centre since the bounds were kept, if they were


def assign(part: Part, step: Step) -> tuple[Array, int]:
    """A pass: reassign rows. Returns the change in the tallies, and how many rows moved."""
    rows, backend, count = part.rows, active_backend(), len(step.centers)
    if "assignments" not in part.state:
        part.state["assignments"] = np.full(rows.count, -1, np.int32)
        part.cache.pop("memories", None)  # a new start has other centres
    assignments = part.state["assignments"]
    sums = np.zeros((count, rows.width + 5))
    moved = 0

    def tally(found: Found) -> None:
        # Called in row order on one set of sums, so the blocks' sizes leave no mark on the bits.
        nonlocal moved
        span, block, new = found
        old = np.full(len(new), -1, np.int32) if step.afresh else assignments[span]
        moved += backend.tally(block, old, new, part.weights[span], sums)
        assignments[span] = new

    if not step.bounded and (whole := revisited(part, count, step.indices is not None)):
        new = np.empty(rows.count, np.int32)
        if (invalid := whole.assign(step.centers, step.indices, new)) >= 0:
            raise rows.invalid(invalid)
        tally((slice(None), rows.source, new))
    else:
        _search_blocks(part, step, tally)
    return sums, moved


def _search_blocks(part: Part, step: Step, merge: Callable[[Found], None]) -> None:
    rows, memories = part.rows, part.cache.setdefault("memories", {})
    finder: Bounds | Finder
    if step.bounded:
        finder = Bounds(part, step.centers, step.drifts)
    elif step.indices is None:
        finder = Finder(rows, step.centers, None, winners_question(len(step.centers)))
    else:
        finder = Finder(rows, step.centers, step.indices, NEAREST)

    def search(start: int, stop: int) -> Found:
        span, block = slice(start, stop), rows.block(start, stop)
        if isinstance(finder, Bounds):
            new, invalid = finder.assign(block, span, part.state["assignments"][span])
        else:
            new, _, invalid = finder(block, memories.setdefault(start, {}))
        if invalid >= 0:
            raise rows.invalid(start + invalid)
        return span, block, new

    with serial_blas():
        map_ranges(search, rows.count, finder.block_size, merge)


def worst_fitted(part: Part, step: Step, count: int) -> tuple[Array, Array]:
    """A pass: losses and positions of the `count` worst rows, if they have any loss."""
    search = search_for(active_backend(), step.centers, step.indices)
    losses = ask(search, part.rows, NEAREST, (np.int32, np.float64))[1].reshape(-1)
    if len(part.weights):
        losses[part.weights == 0] = 0
    least = np.partition(losses, -count)[-count] if count < len(losses) else 0
    worst = np.flatnonzero((losses >= least) & (losses > 0))
    worst = worst[np.argsort(-losses[worst], kind="stable")[:count]]
    return losses[worst], worst + part.first
