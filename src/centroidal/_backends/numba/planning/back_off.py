"""One call's way through its blocks: it backs off from a method that proves too dear."""

import itertools
import threading

from ...protocol import LABELS, Array, BlockCache, ForRanges, Query, Results
from ..cpu import STEP, TILE
from ..kernels.verify import UNLIMITED, Budget
from . import cost_model
from .cost_model import SCAN, Method, Workload
from .methods import Methods

LONGEST_KERNEL_SECONDS = 0.2  # Ctrl-C waits for the kernel


class Plan:
    """A ladder of methods, the fastest on top, and the rung that blocks now start from."""

    def __init__(
        self, methods: Methods, ladder: list[Method], load: Workload, for_ranges: ForRanges
    ) -> None:
        self._methods, self._ladder, self._load, self._for_ranges = (
            methods,
            ladder,
            load,
            for_ranges,
        )
        self._seconds = [
            cost_model.row_seconds(m, load.centers, load.width, load.k) for m in ladder
        ]
        self._rung = 0
        self._blocks = itertools.count(1)
        self._preparing = threading.Lock()
        self.row_seconds = self._seconds[0]
        self.best_rows = 256 * cost_model.group_count(load.centers) if ladder[0].pruned else 256
        self._prepare(ladder[0])

    def _prepare(self, method: Method) -> None:
        if method is not SCAN:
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
        needed = 1 if query.kind == LABELS else 1 + query.k  # those rechecks are the result itself
        return Budget(
            per_row=max(saving, 0) / recheck + needed,
            in_all=max(allowance, 0) / recheck,
            per_step=STEP
            * TILE
            * cost_model.screen_seconds(method.bits, load.width, load.k)
            / recheck,
        )

    def find(
        self, block: Array, query: Query, results: Results, cache: BlockCache | None = None
    ) -> int:
        # Later rows may be easier, so now and then a block starts from the top again.
        rung = self._rung if next(self._blocks) % 16 else 0
        start, first_invalid = 0, -1
        while start < len(block):
            method = self._ladder[rung]
            self._prepare(method)
            most = int(LONGEST_KERNEL_SECONDS / self._seconds[rung])
            rows = block[start : start + max(most, 1 if method is SCAN else TILE)]
            done, invalid = self._methods.run(
                method,
                rows,
                query,
                results.rows(start, start + len(rows)),
                self._budget(rung, len(rows), query),
                cache if len(rows) == len(block) else None,
            )
            if first_invalid < 0 and invalid < len(rows):
                first_invalid = start + invalid
            start, rung = start + done, rung + (done < len(rows))
        self._rung = rung
        return first_invalid
