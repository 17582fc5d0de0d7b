"""A small block that a fit searches again and again. NumPy gains nothing from keeping it."""

import numpy as np

from ..contract import NEAREST, UNUSED, Answers, Array, winners_question
from .search import Search
from .tilted import TiltedSearch


class Revisited:
    def __init__(self, block: Array, tilted: bool = False) -> None:
        self._block = block

    def assign(self, centers: Array, indices: Array | None, winners: Array) -> int:
        if indices is None:
            answers = Answers(winners, UNUSED, UNUSED)
            return Search(centers).answer(self._block, winners_question(len(centers)), answers)
        answers = Answers(winners, np.empty(len(winners)), UNUSED)
        return TiltedSearch(centers, indices).answer(self._block, NEAREST, answers)

    def improve(self, centers: Array, limits: Array, weights: Array, gains: Array) -> None:
        Search(centers).improve(self._block, limits, weights, gains)
