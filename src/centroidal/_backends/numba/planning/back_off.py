"""One call's way through its blocks: it backs off from a method that proves too dear."""

import itertools
import threading
from functools import partial
from typing import cast

import numpy as np

from ...protocol import LABELS, Array, BlockCache, ForRanges, Query, Results
from ..cpu import STEP, TILE
from ..kernels.verify import UNLIMITED, Budget
from ..screens import SCREENS
from . import cost_model, remedies
from .cost_model import SCAN, Method, Workload
from .methods import Methods

LONGEST_KERNEL_SECONDS = 0.2  # Ctrl-C waits for the kernel
ROUTED_BYTES = 2**21  # of rows stay in cache from routing to search; fewer would crowd the GIL
TOLERATED = 0.3  # of a screen's time, that rechecks may add before a remedy is sought
IDLE_BLOCKS = 4  # without a repeated row, after which they are no longer looked for


class Plan:
    """A ladder of methods, the fastest on top, and the rung that blocks now start from."""

    def __init__(
        self,
        methods: Methods,
        ladder: list[Method],
        load: Workload,
        for_ranges: ForRanges,
        plan_for: remedies.MakeFind,
    ) -> None:
        """`plan_for` makes a like plan for other centres, given a few of the rows."""
        self._methods, self._ladder, self._load = methods, ladder, load
        self._for_ranges, self._plan_for = for_ranges, plan_for
        self._remedy: remedies.Find | None = None
        self._repeats: remedies.RepeatedRows | None = None
        self._seconds = [
            cost_model.row_seconds(m, load.centers, load.width, load.k) for m in ladder
        ]
        self._limits: dict[object, tuple[Budget, bool]] = {}
        self._rung = 0
        self._blocks = itertools.count(1)
        self._preparing, self._seeking = threading.Lock(), threading.Lock()
        self.row_seconds = self._seconds[0]
        self.best_rows = 256 * cost_model.group_count(load.centers) if ladder[0].pruned else 256
        self._prepare(ladder[0])

    def _prepare(self, method: Method) -> None:
        if method is not SCAN and method not in self._methods.prepared:
            with self._preparing:
                self._methods.prepare(method, self._for_ranges)

    def _budget(self, rung: int, rows: int, query: Query) -> Budget:
        """The rechecks at which the next method becomes the faster."""
        if rung + 1 == len(self._ladder):
            return UNLIMITED
        load, (method, finer) = self._load, self._ladder[rung : rung + 2]
        saving = self._seconds[rung + 1] - self._seconds[rung]
        allowance = TILE * saving
        if method.pruned:  # its budget also pays for screening, and is all or nothing
            pairs = zip(self._seconds, self._ladder, strict=True)
            saving = min(seconds for seconds, other in pairs if not other.pruned)
            allowance = 0.15 * rows * saving
        if finer not in self._methods.prepared:
            saving += cost_model.prepare_seconds(finer, load.centers, load.width) / load.rows
        recheck = cost_model.recheck_seconds(load.width)
        return Budget(
            per_row=max(saving, 0) / recheck + _needed(query),
            in_all=max(allowance, 0) / recheck,
            per_step=STEP
            * TILE
            * cost_model.screen_seconds(method.bits, load.width, load.k)
            / recheck,
        )

    def _patience(self, rung: int, rows: int, query: Query) -> Budget:
        """The rechecks at which a remedy would pay, if the input has one."""
        method, (_, count, width, k, _) = self._ladder[rung], self._load
        price = cost_model.remedy_seconds(width)
        if method is SCAN or method.pruned or count * cost_model.scan_seconds(width) < 4 * price:
            return UNLIMITED
        extra = max(price, TOLERATED * self._seconds[rung]) / cost_model.recheck_seconds(width)
        usual = _needed(query) + 2 * k * SCREENS[method.bits].usual_rechecks
        return Budget(usual, extra * max(rows, 8 * TILE))

    def _limit(self, rung: int, rows: int, query: Query, wary: bool) -> tuple[Budget, bool]:
        """The lesser of the two, and whether it is the patience. Most blocks ask alike."""
        key = (rung, rows, _needed(query), wary, len(self._methods.prepared))
        if key not in self._limits:
            budget = self._budget(rung, rows, query)
            patience = self._patience(rung, rows, query) if wary else UNLIMITED
            impatient = _total(patience, rows) < _total(budget, rows) < np.inf
            self._limits[key] = (patience if impatient else budget), impatient
        return self._limits[key]

    def _leading(self, rows: Array, rung: int, routing: bool) -> Array:
        """As many of the rows as one kernel should take."""
        most = int(LONGEST_KERNEL_SECONDS / self._seconds[rung])
        if routing:
            pieces = round(len(rows) / max(ROUTED_BYTES // rows[0].nbytes, 2 * self.best_rows))
            most = min(most, -(-len(rows) // max(pieces, 1)))
        return rows[: max(most, 1 if self._ladder[rung] is SCAN else TILE)]

    def _seek_remedy(self, sample: Array) -> remedies.Find:
        metric, k = self._methods.metric, self._load.k

        plainly = partial(self._descend, cache=None, wary=False)
        if not self._repeats:  # which would mean that the centres were found ordinary
            for seek in remedies.FOR_CENTERS:
                if remedy := seek(metric, k, self._plan_for, plainly, sample):
                    return remedy
        self._repeats = self._repeats or remedies.RepeatedRows(plainly, k, sample)
        return self._repeats

    def find(
        self, block: Array, query: Query, results: Results, cache: BlockCache | None = None
    ) -> int:
        idle = self._repeats is not None and self._repeats.idle_blocks >= IDLE_BLOCKS
        if (remedy := self._remedy) and len(block) and not idle:
            return remedy(block, query, results)
        return self._descend(block, query, results, cache, wary=True)

    def _descend(
        self, block: Array, query: Query, results: Results, cache: BlockCache | None, wary: bool
    ) -> int:
        # Later rows may be easier, so now and then a block starts from the top again.
        afresh = not next(self._blocks) % 16
        rung, wary = 0 if afresh else self._rung, wary and (afresh or not self._repeats)
        start, first_invalid, known = 0, -1, self._remedy
        while start < len(block):
            method = self._ladder[rung]
            self._prepare(method)
            rows = self._leading(block[start:], rung, routing=method.pruned and cache is None)
            limit, impatient = self._limit(rung, len(rows), query, wary)
            done, invalid = self._methods.run(
                method,
                rows,
                query,
                results.rows(start, start + len(rows)),
                limit,
                cache if len(rows) == len(block) else None,
            )
            if first_invalid < 0 and invalid < len(rows):
                first_invalid = start + invalid
            start += done
            if done < len(rows) and impatient:
                with self._seeking:  # it may copy the centres, which one thread is enough for
                    if self._remedy is known:
                        self._remedy = self._seek_remedy(block[start : start + 8])
                remedy = cast(remedies.Find, self._remedy)
                invalid = remedy(block[start:], query, results.rows(start, len(block)))
                return start + invalid if first_invalid < 0 <= invalid else first_invalid
            rung += done < len(rows)
        self._rung = rung
        return first_invalid


def _needed(query: Query) -> int:
    """The rechecks for each row that are the result itself."""
    return 1 if query.kind == LABELS else 1 + query.k


def _total(budget: Budget, rows: int) -> float:
    return budget.per_row * rows + budget.in_all
