"""One pass that measures only the rows on one side of their centres' thresholds.

The screen alone settles most rows, so this costs little more than bare labels.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import NEIGHBOURS, Array, Query, is_outside, winners_query
from .._clustering.block_search import BlockSearch
from .._rows.rows import Rows
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges

LARGE_SHARE = 0.2  # with more rows caught, it is faster to measure them all


class Caught(NamedTuple):
    """Valid rows, in order."""

    positions: Array
    winners: Array
    distances: Array  # squared, or losses
    rows: Array


class Sieve:
    """Catches the rows outside their thresholds, or else those inside."""

    def __init__(
        self, rows: Rows, metric: Metric, thresholds: Array, *, outside: bool, skip_invalid: bool
    ) -> None:
        self._rows, self._outside, self._skip_invalid = rows, outside, skip_invalid
        self._search = BlockSearch(rows, metric, Query(NEIGHBOURS, 1))
        self._query = winners_query(len(thresholds))
        self._share = 1.0  # of a recent block's rows, that it caught
        self.set_thresholds(thresholds)

    def set_thresholds(self, thresholds: Array) -> None:
        """They hold for blocks that have not begun."""
        self._query = self._query.with_thresholds(thresholds)

    def run(self, first: int, last: int, keep: Callable[[Caught], object]) -> None:
        """Hand what it catches among rows `first:last` to `keep`, in order."""

        def catch(start: int, stop: int) -> Caught:
            start, block = first + start, self._rows.block(first + start, first + stop)
            query, chosen = self._query, np.arange(len(block))
            if self._share < LARGE_SHARE:
                labels, _, invalid = self._search.find(block, query=query)
                self._check(start, invalid)
                chosen = np.flatnonzero((labels == query.codes[-1]) == self._outside)
                block = block.take(chosen, axis=0)
            winners, distances, invalid = self._search.find(block)
            self._check(start, invalid)
            caught = Caught(start + chosen, winners[:, 0], distances[:, 0], block)
            beyond = is_outside(
                caught.distances, query.thresholds.take(caught.winners, mode="clip")
            )
            (kept,) = ((beyond == self._outside) & (caught.distances < np.inf)).nonzero()
            self._share = len(kept) / (first + stop - start)
            if len(kept) == len(chosen):
                return caught
            return Caught(*(values.take(kept, axis=0) for values in caught))

        with serial_blas():
            map_ranges(catch, last - first, self._search.block_size, keep)

    def _check(self, start: int, invalid: int) -> None:
        if invalid >= 0 and not self._skip_invalid:
            raise self._rows.invalid(start + invalid)
