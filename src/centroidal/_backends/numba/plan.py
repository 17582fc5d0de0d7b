"""One call's way through its blocks: it backs off from a method that proves too dear."""

import threading
from itertools import count as counter
from typing import TYPE_CHECKING

from ..contract import (
    LABELS,
    Answers,
    Array,
    ForRanges,
    Memory,
    Question,
)
from . import methods
from .grouping import group_count
from .methods import SCAN, UNLIMITED, Method
from .target import TILE

if TYPE_CHECKING:
    from .search import Search

LONGEST_KERNEL_SECONDS = 0.2  # Ctrl-C waits for the kernel


class Plan:
    def __init__(
        self, search: "Search", ladder: list[Method], k: int, rows: int, run: ForRanges
    ) -> None:
        self._search = search
        self._ladder = ladder
        self._rows = rows
        self._run = run
        count, width = search.centers.shape
        self._seconds = [methods.row_seconds(method, count, width, k) for method in ladder]
        self._rung = 0
        self._blocks = counter(1)
        self._preparing = threading.Lock()
        self.row_seconds = self._seconds[0]
        self.best_rows = 256 * group_count(count) if ladder[0].pruned else 256
        self._prepare(ladder[0])

    def _prepare(self, method: Method) -> None:
        if method is not SCAN:
            with self._preparing:
                self._search.prepare(method, self._run)

    def _budget(self, rung: int, rows: int) -> tuple[float, float]:
        """The rechecks at which the next method becomes the faster."""
        if rung + 1 == len(self._ladder):
            return UNLIMITED
        width = self._search.centers.shape[1]
        saving = self._seconds[rung + 1] - self._seconds[rung]
        allowance = TILE * saving
        if self._ladder[rung].pruned:  # its budget also pays for screening, and is all or nothing
            saving = min(
                seconds
                for seconds, method in zip(self._seconds, self._ladder, strict=True)
                if not method.pruned
            )
            allowance = 0.15 * rows * saving
        saving += self._search.prepare_seconds(self._ladder[rung + 1]) / self._rows
        recheck = methods.recheck_seconds(width)
        return max(saving, 0) / recheck + 1, max(allowance, 0) / recheck

    def answer(
        self, block: Array, question: Question, answers: Answers, memory: Memory | None = None
    ) -> int:
        # Later rows may be easier, so now and then a block starts from the top again.
        rung = self._rung if next(self._blocks) % 16 else 0
        start, first_invalid = 0, -1
        while start < len(block):
            method = self._ladder[rung]
            self._prepare(method)
            most = max(
                int(LONGEST_KERNEL_SECONDS / self._seconds[rung]), 1 if method is SCAN else TILE
            )
            rows = block[start : start + most]
            part = answers.rows(question, start, start + len(rows))
            budget = self._budget(rung, len(rows))
            if question.kind != LABELS:  # these rechecks are the answer itself
                budget = (budget[0] + question.k, budget[1])
            done, invalid = self._search.run(
                method, rows, question, part, budget, memory if len(rows) == len(block) else None
            )
            if first_invalid < 0 and invalid < len(rows):
                first_invalid = start + invalid
            start, rung = start + done, rung + (done < len(rows))
        self._rung = rung
        return first_invalid
