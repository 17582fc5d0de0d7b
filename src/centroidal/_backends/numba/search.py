"""Centres, and the methods that search them: it ranks, prepares and runs each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..contract import (
    NEAREST,
    UNUSED,
    Answers,
    Array,
    ForRanges,
    Memory,
    Question,
    new_answers,
)
from . import methods
from .flat import scan, search_all
from .grouping import group, routed
from .improving import improve
from .methods import SCAN, UNLIMITED, Method
from .packing import NO_MEMO, Frame
from .panels import frame_of, panel_of
from .plan import Plan
from .pruned import search_groups
from .target import STEP, TILE
from .tilted import Tilts, tilts_of
from .workspace import WORKSPACE

QUICK_SECONDS = 1.5e-4  # less work than this repays neither a plan nor a second thread
BYTES = np.dtype(np.uint8)


class Search:
    indices: Array | None = None
    tilts: Tilts | None = None

    def __init__(self, centers: Array) -> None:
        self.centers = centers
        self._frame: Frame | None = None
        self._prepared: dict[Method, Any] = {}
        self._rows_seen = 0
        count, width = centers.shape
        # A rough price, since this runs on every call of `label_rows`.
        self.quick_rows = int(QUICK_SECONDS / (4e-9 + 1e-11 * (count + 10) * (width + 4)))
        if self.quick_rows < TILE:
            self.quick_rows = 0

    def answer(self, block: Array, question: Question, answers: Answers) -> int:
        rows = len(block)
        self._rows_seen += rows
        method = SCAN
        if rows > 2:  # a tile of the screen costs as much as scanning a few rows
            method, repaid_after = methods.quick_choice(*self.centers.shape, self.indices is None)
            method = method if self._rows_seen > repaid_after else SCAN
        invalid = self.run(method, block, question, answers, UNLIMITED)[1]
        return invalid if invalid < rows else -1

    def plan(self, count: int, k: int, sample: Callable[[], Array], run: ForRanges) -> Plan:
        self._rows_seen += count
        return Plan(self, self.ladder(count, k, sample), k, count, run)

    def improve(self, block: Array, limits: Array, weights: Array, gains: Array) -> None:
        width, method = block.shape[1], methods.quick_choice(*self.centers.shape, True)[0]
        panel = self.prepare(method)
        improve(
            (block.dtype, self.centers.dtype, method.bits),
            *(block, self.centers, self._frame, panel, limits, weights, gains, NO_MEMO),
            *WORKSPACE.arrays(width),
        )

    def ladder(self, rows: int, k: int, sample: Callable[[], Array]) -> list[Method]:
        """The method expected to be fastest, then those to back off to."""
        # Many small calls earn a preparation as one large call does.
        calls = 1 << (max(self._rows_seen // rows, 1).bit_length() - 1)
        shape = (rows, *self.centers.shape, k)
        ranked = methods.ranked(shape, self.indices is None, frozenset(self._prepared), calls)
        if ranked[0].pruned and ranked[0] not in self._prepared and not self._hugs(sample()):
            ranked = tuple(method for method in ranked if not method.pruned)
        ladder = [ranked[0]]
        for method in ranked[1 : ranked.index(SCAN) + 1]:
            if (not method.pruned, method.bits) > (not ladder[-1].pruned, ladder[-1].bits):
                ladder.append(method)
        return ladder

    def _hugs(self, rows: Array) -> bool:
        """Whether rows lie far closer to a centre than centres to each other, as pruning needs."""
        nearest = Answers(np.empty(len(rows), np.int64), np.empty(len(rows)), UNUSED)
        self.run(SCAN, rows, NEAREST, nearest, UNLIMITED)
        some = self.centers[:: max(len(self.centers) // 32, 1)].astype(np.float64)
        with np.errstate(all="ignore"):
            apart = np.sort(((some - np.roll(some, len(some) // 2 - 1, axis=0)) ** 2).sum(axis=1))
        return bool(np.sort(nearest.first)[len(rows) // 2] < 0.1 * apart[len(apart) // 2])

    def prepare_seconds(self, method: Method) -> float:
        return (
            0 if method in self._prepared else methods.prepare_seconds(method, *self.centers.shape)
        )

    def prepare(self, method: Method, run: ForRanges | None = None) -> Any:
        if method not in self._prepared:
            frame = self._frame = self._frame or frame_of(self.centers)
            if method.pruned:
                assert run is not None
                self._prepared[method] = group(self.centers, frame, method.bits, run)
            else:
                self._prepared[method] = panel_of(self.centers, frame, method.bits, run)
        return self._prepared[method]

    def run(
        self,
        method: Method,
        block: Array,
        question: Question,
        answers: Answers,
        budget: tuple[float, float],
        memory: Memory | None = None,
    ) -> tuple[int, int]:
        """Answer leading rows of the block within `budget` rechecks (a row, and in all).

        Returns how many were answered, and the first invalid row or the row count.
        """
        centers, width = self.centers, block.shape[1]
        variant = (block.dtype, centers.dtype, method.bits, self.indices is None)
        winners, first, second = answers
        size = winners.itemsize
        raw = new_answers((winners.view(BYTES), first, second))
        if method is SCAN:
            return len(block), scan(
                variant, block, centers, self.indices, question, raw, size, WORKSPACE.record
            )
        prepared, result = self.prepare(method), (0, len(block))
        if not method.pruned:
            result = search_all(
                variant,
                *(block, centers, self.indices, self._frame, prepared, self.tilts),
                *(question, raw, size, budget, NO_MEMO),
                *WORKSPACE.arrays(width),
            )
        elif prepared and self._frame:
            panel, groups = prepared
            order, ends = routed(block, self._frame, groups, memory)
            step = STEP * TILE * methods.screen_seconds(method.bits, width, question.k)
            priced = (*budget, step / methods.recheck_seconds(width))
            result = search_groups(
                variant,
                *(block, order, ends, centers, self._frame, panel, groups, question, raw, size),
                *(priced, *WORKSPACE.arrays(width)),
            )
        return result


class TiltedSearch(Search):
    """By expectile loss, whose screen needs the rows as float32."""

    def __init__(self, centers: Array, indices: Array) -> None:
        super().__init__(centers)
        self.indices, self._frame = indices, frame_of(centers)
        self.tilts = tilts_of(centers, indices, self._frame)
