"""Two levels for many centres: a row is compared only with the group of its last centre.

That is not the nearest centre overall, so only the warm-up uses it. The groups are drawn anew as it
goes, so that no border lasts.
"""

from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import NEIGHBOURS, UNUSED, Array, Plan, Query, Search, winners_query
from .._backends.results import new_results
from .._backends.sums import ROWS, zero_tallies
from .._rows.driver import run_job
from .._rows.ranking import positions_by_value
from .._rows.rows import Rows
from .._rows.searching import search_job
from .._runtime.pool import for_ranges
from .._runtime.settings import active_backend
from .block_search import Found

GROUP_SIZE = 192  # centres, on average
LEAST_GROUPED = 2**18  # centres times columns; below, an exact search costs little more
LEAST_GROUPS = 4
SAMPLED_CENTERS = 32  # for each group, that the pivots are fitted on


class Groups(NamedTuple):
    pivots: Array  # (G, d): a row that has no centre yet takes the group of the nearest
    of_centers: Array  # (K,)
    of_last: Array  # (K,): the group for the rows that had each centre, which may have moved away


def _nearest(rows: Array, centers: Array) -> Array:
    job = search_job(Metric(centers), winners_query(len(centers)), (np.int32,))
    job.allow_invalid = True  # the search within a group names such rows
    winners: Array = run_job(job, rows)[0]
    return winners % len(centers)


def group_centers(centers: Array, rng: np.random.Generator) -> Groups | None:
    """A rough k-means of the centres, or None if they are too few for groups to pay."""
    count = len(centers) // GROUP_SIZE
    if count < LEAST_GROUPS or centers.size < LEAST_GROUPED:
        return None
    step = max(GROUP_SIZE // SAMPLED_CENTERS, 1)
    some = centers[rng.integers(step) :: step].copy()
    groups: Array = np.zeros(len(some), np.int32)
    # Groups multiply by splitting the largest at random, which keeps them of like size.
    for _ in range(2 * count.bit_length()):
        tallies = zero_tallies(groups.max() + 1, centers.shape[1])
        active_backend().tally(some, np.full_like(groups, -1), groups, UNUSED, tallies)
        sizes = tallies.scalars[ROWS]
        pivots, sizes = tallies.vector[sizes > 0] / sizes[sizes > 0, None], sizes[sizes > 0]
        largest = (-sizes).argsort(kind="stable")[
            : min(count - len(pivots), -(-2 * len(pivots) // 3))
        ]
        steps = np.subtract(*centers[rng.integers(len(centers), size=(2, len(largest)))]) / 1024
        pivots = np.vstack([pivots, pivots[largest] + steps])
        pivots[largest] -= steps
        if not len(largest):
            break
        groups = _nearest(some, pivots)
    used, groups = np.unique(_nearest(centers, pivots), return_inverse=True)
    return Groups(pivots[used], groups, groups)


def _members(groups: Array, count: int) -> list[Array]:
    """The positions that hold each group's number."""
    narrow = np.min_scalar_type(count)  # which NumPy sorts by radix
    return positions_by_value(groups.astype(narrow), np.arange(count, dtype=narrow))


class GroupedSearch:
    """Like `BlockSearch`, by squared distance. A group of fewer than `k` centres repeats some."""

    def __init__(self, rows: Rows, metric: Metric, query: Query, groups: Groups) -> None:
        backend, self._groups, self._k = active_backend(), groups, query.k
        self._members = [
            members if len(members) >= query.k else np.resize(members, query.k)
            for members in _members(groups.of_centers, len(groups.pivots))
        ]
        self._searches = [
            backend.Search(Metric(metric.centers.take(m, axis=0))) for m in self._members
        ]
        self._query = query
        self._row_seconds = backend.search_seconds(2 * GROUP_SIZE, rows.width)
        self.block_size = rows.block_size(self._row_seconds, 512 * len(groups.pivots))

    def find(self, block: Array, span: slice, old: Array) -> Found:
        first_pass = len(old) and old[0] < 0
        homes = _nearest(block, self._groups.pivots) if first_pass else self._groups.of_last[old]
        results, invalid = new_results(len(block), self._query), []
        members = _members(homes, len(self._members))

        def search(group: int) -> None:
            if not len(positions := members[group]):
                return
            rows, found = block.take(positions, axis=0), new_results(len(positions), self._query)
            plan: Plan | Search = (own := self._searches[group])
            if len(rows) > own.small_rows:
                plan = own.plan(len(rows), self._k, rows[:8].copy, for_ranges)
            if (bad := plan.find(rows, self._query, found)) >= 0:
                invalid.append(positions[bad])
            results.winners[positions] = self._members[group].take(found.winners, mode="clip")
            if self._query.kind == NEIGHBOURS:
                results.values[positions] = found.values

        seconds = self._row_seconds * len(block) / len(members)
        for_ranges(lambda a, b: list(map(search, range(a, b))), len(members), seconds)
        return Found(results.winners, results.values, int(min(invalid, default=-1)))
