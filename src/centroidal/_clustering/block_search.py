"""The nearest of some centres, for the blocks of a pass or for a small partition whole."""

from collections import defaultdict
from typing import NamedTuple

from .._backends.metrics import Metric
from .._backends.protocol import Array, BlockCache, PackedBlock, Query
from .._backends.results import new_results
from .._rows.rows import Rows
from .._runtime.pool import for_ranges
from .._runtime.settings import active_backend, expect_search

SMALL_PASS_SECONDS = 5e-4  # a shorter pass gains nothing from threads, plans or bounds
TILTED_COST = 3  # a search by loss costs about this many by distance


def is_small_pass(rows: int, metric: Metric) -> bool:
    seconds = rows * active_backend().search_seconds(*metric.centers.shape)
    return seconds * (TILTED_COST if metric.tilted else 1) < SMALL_PASS_SECONDS


class Found(NamedTuple):
    winners: Array  # int32: (n,), or (n, k) for NEIGHBOURS
    values: Array  # their distances or losses, for NEIGHBOURS
    invalid: int  # the first such row, or -1


class BlockSearch:
    """One query, planned for all of these rows and put to one block at a time."""

    def __init__(self, rows: Rows, metric: Metric, query: Query) -> None:
        expect_search(rows.count, *metric.centers.shape)
        search, self._query = active_backend().Search(metric), query
        self._plan = search.plan(rows.count, query.k, rows.sample, for_ranges)
        self.block_size = rows.block_size(self._plan.row_seconds, self._plan.best_rows)

    def find(
        self, block: Array, cache: BlockCache | None = None, query: Query | None = None
    ) -> Found:
        """Another `query` must rest on no more neighbours than the planned one."""
        query = query or self._query
        results = new_results(len(block), query)
        invalid = self._plan.find(block, query, results, cache)
        return Found(results.winners, results.values, invalid)


class SearchCache:
    """What speeds up the next search of a partition's rows. It is lost when Dask moves it."""

    def __init__(self) -> None:
        self._packed: PackedBlock | None = None
        self.blocks: defaultdict[int, BlockCache] = defaultdict(BlockCache)  # by first row

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SearchCache, ()

    def packed(self, rows: Rows, metric: Metric) -> PackedBlock | None:
        """All the rows, packed once, if they are few enough to search whole."""
        if not (rows.in_place and is_small_pass(rows.count, metric)):
            return None
        self._packed = self._packed or active_backend().PackedBlock(rows.source)
        return self._packed
