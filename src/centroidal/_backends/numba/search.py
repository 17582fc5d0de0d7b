"""A search by one metric: it chooses among the methods."""

from collections.abc import Callable

import numpy as np

from ..metrics import Metric
from ..protocol import NEIGHBOURS, Array, Earlier, ForRanges, Query, Results
from .cpu import TILE
from .gate import admit
from .kernels.seeding_costs import reduce_costs
from .kernels.within import lower_firsts
from .kernels.workspace import MAX_NEIGHBOURS, WORKSPACE
from .planning import cost_model, many
from .planning.back_off import Plan
from .planning.cost_model import SCAN, Method, Workload
from .planning.methods import Methods
from .planning.remedies import Find

SMALL_SECONDS = 1.5e-4  # less work than this repays neither a plan nor a second thread


class Search(Methods):
    def __init__(self, metric: Metric) -> None:
        Methods.__init__(self, metric)
        count, width = metric.centers.shape
        self._rows_seen = 0
        rows = int(SMALL_SECONDS / cost_model.search_seconds(count, width))
        # With very many centres even one row takes a plan, which can share out the preparing.
        self.small_rows = rows if rows >= TILE else 0

    def find(self, block: Array, query: Query, results: Results) -> int:
        if query.k > MAX_NEIGHBOURS:
            return many.ManyPlan(self, query.k).find(block, query, results)
        rows, method = len(block), SCAN
        self._rows_seen += rows
        if rows > 2:  # a tile of the screen costs as much as scanning a few rows
            screen, repaid = cost_model.unplanned(self._count, self._width, self.metric.tilted)
            method = screen if self._rows_seen > repaid else SCAN
        invalid = self.run(method, block, query, results)[1]
        return invalid if invalid < rows else -1

    def plan(
        self, count: int, k: int, sample: Callable[[], Array], for_ranges: ForRanges
    ) -> Plan | many.ManyPlan:
        if k > MAX_NEIGHBOURS:
            return many.ManyPlan(self, k, for_ranges)

        def plan_for(metric: Metric, k: int, rows: Array) -> Find:
            return Search(metric).plan(count, k, rows.copy, for_ranges).find

        self._rows_seen += count
        load = Workload(count, self._count, self._width, k, self.metric.tilted)
        return Plan(self, self.ladder(load, sample), load, for_ranges, plan_for)

    def reduce_costs(self, block: Array, costs: Array, weights: Array, gains: Array) -> None:
        panel = self.prepare(cost_model.unplanned(self._count, self._width, False)[0])
        scratch = WORKSPACE.scratch(self._width)
        reduce_costs(block, self.metric.centers, panel, costs, weights, gains, scratch)

    def lower_firsts(self, sketch: Array, own: Array, earlier: Earlier, firsts: Array) -> None:
        (rows, positions, _), count, width = earlier, self._count, self._width
        admit(sketch, width, (own, np.int64, len(sketch)), (firsts, np.int64, len(sketch)))
        admit(rows, rows.shape[1], (positions, np.int64, count))
        method = cost_model.unplanned(count, width, False)[0]
        kernel = lower_firsts[sketch.dtype, rows.dtype, method.bits]
        kernel(sketch, own, self.prepare(method), earlier, firsts, WORKSPACE.scratch(width))

    def ladder(self, load: Workload, sample: Callable[[], Array]) -> list[Method]:
        """The method expected to be fastest, then those to back off to."""
        # Many small calls earn a preparation as one large call does.
        calls = 1 << (max(self._rows_seen // load.rows, 1).bit_length() - 1)
        prepared = frozenset(self.prepared.copy())  # other threads may be adding to it
        ranked = cost_model.ranked(load, prepared, calls)
        if ranked[0].pruned and ranked[0] not in prepared and not self._prunable(sample()):
            ranked = tuple(method for method in ranked if not method.pruned)
        ladder = [ranked[0]]
        for method in ranked[1 : ranked.index(SCAN) + 1]:
            if (not method.pruned, method.bits) > (not ladder[-1].pruned, ladder[-1].bits):
                ladder.append(method)
        return ladder

    def _prunable(self, rows: Array) -> bool:
        """Whether rows lie far closer to a centre than centres to each other, as pruning needs."""
        nearest = Results(np.empty(len(rows), np.int64), np.empty(len(rows)))
        self.run(SCAN, rows, Query(NEIGHBOURS, 1), nearest)
        some = self.metric.centers[:: max(self._count // 32, 1)].astype(np.float64)
        with np.errstate(all="ignore"):
            apart = np.sort(((some - np.roll(some, len(some) // 2 - 1, axis=0)) ** 2).sum(axis=1))
        return bool(np.sort(nearest.values)[len(rows) // 2] < 0.1 * apart[len(apart) // 2])


def can_find(metric: Metric, k: int) -> bool:
    return k <= MAX_NEIGHBOURS or many.suits(metric)


def compile_searches(block: Array, metric: Metric) -> None:
    """Run each method that could be chosen for such rows and centres. They must be many."""
    search, (count, width) = Search(metric), metric.centers.shape
    results = Results(np.empty(len(block), np.int32), np.empty(len(block)))
    load = Workload(len(block), count, width, 1, metric.tilted)
    for method in cost_model.ranked(load, frozenset(), 1):
        if method is not SCAN:
            search.prepare(method, lambda task, count, _: [task(0, count)])
        search.run(method, block, Query(NEIGHBOURS, 1), results)
    if not metric.tilted:
        wide = Results(np.empty((1, count), np.int32), np.empty((1, count)))
        many.ManyPlan(search, count).find(block[:1], Query(NEIGHBOURS, count), wide)
