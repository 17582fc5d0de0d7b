"""Centres in; assignments and tallies out. Bounds and caches change no result."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import Array, Query, winners_query
from .._backends.results import new_results
from .._backends.sums import HELD, LOST, ROWS, Tallies, add_sums, zero_tallies
from .._rows.mapped import RowMap
from .._rows.partitions import Partition, Partitions
from .._rows.runs import sum_blocks
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .._runtime.settings import active_backend
from .block_search import BlockSearch, SearchCache
from .distance_bounds import BoundedSearch, Bounds, BoundsSchedule, drifts_between
from .groups import GroupedSearch, Groups

STALE = 1e3  # a tally is redone once this many times its size has been taken out of it
# These fix where partial tallies meet, and so their bits.
RUN_PRODUCTS = 2**26  # of rows and centres in a run: a few milliseconds
RUN_ROWS = 64  # at least, for each centre, so that adding up the runs costs little
LEAST_RUNS = 32


class Step(NamedTuple):
    """The orders for one pass."""

    metric: Metric
    first: bool = False  # of this start: no row has a cluster yet
    afresh: bool = False  # search again without bounds, and tally every row
    bounded: bool = False  # keep distance bounds for the next pass
    drifts: Array | None = None  # of each centre since the bounds were kept, if they were
    groups: Groups | None = None  # search only near each row's last centre, which is not exact


class Assigner:
    """Keeps each cluster's tally in step with the assignments that the partitions hold."""

    def __init__(self, partitions: Partitions, maps: Sequence[RowMap], metric: Metric) -> None:
        self._partitions, self._maps = partitions, maps
        self._schedule = BoundsSchedule(partitions.count, metric)
        self._last: Step | None = None
        self.tallies = zero_tallies(*metric.centers.shape)
        self.moved = partitions.count  # rows that changed cluster in the last pass
        self.empty = np.arange(len(metric.centers))  # the clusters that it left without weight

    def assign(self, metric: Metric, groups: Groups | None = None) -> int:
        """Give every row its cluster under this metric. Returns how many changed cluster."""
        last, began = self._last, time.perf_counter()
        step = Step(metric, last is None, groups=groups)
        may_bound = self._schedule.possible and not metric.tilted and groups is None
        if last and may_bound:
            drifts = drifts_between(last.metric.centers, metric.centers)
            if self._schedule.decide(drifts, self.moved):
                step = Step(metric, bounded=True, drifts=drifts if last.bounded else None)
        self.moved = self._take_step(step)
        if may_bound:
            seconds = time.perf_counter() - began
            self._schedule.record(seconds, kept=step.bounded, used=step.drifts is not None)
        if last and self.moved and self._too_much_has_cancelled():
            self.tallies = zero_tallies(*metric.centers.shape)
            settled = groups and groups._replace(of_last=groups.of_centers)
            self._take_step(Step(metric, afresh=True, groups=settled))
        return self.moved

    def _take_step(self, step: Step) -> int:
        self._last, moved = step, 0
        for change, count in self._partitions.each(assign_partition, step, maps=self._maps):
            add_sums(self.tallies, change)
            moved += count
        (self.empty,) = (self.tallies.scalars[ROWS] == 0).nonzero()
        if len(self.empty) == len(step.metric.centers):
            raise ValueError("sample_weight is zero for every row")
        if len(self.empty):  # drop the rounding that their rows left
            self.tallies.vector[self.empty] = self.tallies.scalars[:, self.empty] = 0
        return moved

    def _too_much_has_cancelled(self) -> bool:
        held, lost = self.tallies.scalars[HELD], self.tallies.scalars[LOST]
        return bool(np.count_nonzero(lost > STALE * held))


@dataclass
class _State:
    query: Query
    cache: SearchCache = field(default_factory=SearchCache)
    bounds: Bounds | None = None


def assign_partition(partition: Partition, step: Step) -> tuple[Tallies, int]:
    """A pass: reassign rows. Returns the change in the tallies, and how many rows moved."""
    rows, kept, backend = partition.rows, partition.kept, active_backend()
    if step.first:  # new arrays, as an earlier start's result may hold the old ones
        kept.assignments, kept.state = (
            np.full(rows.count, -1, np.int32),
            _State(winners_query(len(step.metric.centers))),
        )
    state, query = kept.state, kept.state.query
    shape = step.metric.centers.shape
    change, moved = zero_tallies(*shape), list[int]()

    def tally(found: tuple[slice, Array, Array], tallies: Tallies) -> int:
        # Called in row order on each set of sums, so the blocks' sizes leave no mark on the bits.
        span, block, new = found
        old = np.full(len(new), -1, np.int32) if step.afresh else kept.assignments[span]
        count = backend.tally(block, old, new, partition.weights[span], tallies)
        kept.assignments[span] = new
        return count

    if not (step.bounded or step.groups) and (packed := state.cache.packed(rows, step.metric)):
        results = new_results(rows.count, query)
        if (invalid := packed.find(step.metric, query, results)) >= 0:
            raise rows.invalid(invalid)
        return change, tally((slice(None), rows.source, results.winners), change)

    search: GroupedSearch | BoundedSearch | BlockSearch
    if step.groups:
        search = GroupedSearch(rows, step.metric, query, step.groups)
    elif step.bounded:
        state.bounds = state.bounds or Bounds(np.empty(rows.count), np.empty(rows.count))
        search = BoundedSearch(rows, step.metric, state.bounds, step.drifts)
    else:
        search = BlockSearch(rows, step.metric, query)

    def find(start: int, block: Array) -> tuple[slice, Array, Array]:
        span = slice(start, start + len(block))
        if isinstance(search, BlockSearch):
            found = search.find(block, state.cache.blocks[start])
        else:
            found = search.find(block, span, kept.assignments[span])
        if found.invalid >= 0:
            raise rows.invalid(start + found.invalid)
        return span, block, found.winners

    def add(start: int, block: Array, tallies: Tallies) -> None:
        moved.append(tally(find(start, block), tallies))

    # With many rows for their centres, each run has tallies of its own, so that no thread waits.
    run = max(RUN_PRODUCTS // (shape[0] * (shape[1] + 8)), RUN_ROWS * shape[0])
    with serial_blas():
        if rows.count >= LEAST_RUNS * run:
            change = sum_blocks(rows, run, partial(zero_tallies, *shape), add, search.block_size)
        else:
            map_ranges(
                lambda start, stop: find(start, rows.block(start, stop)),
                rows.count,
                search.block_size,
                lambda found: moved.append(tally(found, change)),
            )
    return change, sum(moved)
