"""The nearest of some centres, for the blocks of a pass or for a small part whole."""

import numpy as np

from .._backends.contract import LABELS, UNUSED, Answers, Array, Memory, Question, Revisited
from .._rows.asking import search_for
from .._rows.parts import Part
from .._rows.rows import Rows
from .._runtime.pool import for_ranges
from .._runtime.settings import active_backend

REVISITED_WORK = 4e7  # rows x centres x columns up to which threads and plans gain little
TILTED_WORK = 3  # a search by loss costs about this many by distance


def revisited(part: Part, count: int, tilted: bool = False) -> Revisited | None:
    """The part's rows, prepared once, if they are few enough to search whole."""
    rows = part.rows
    work = rows.count * (count + 16) * (rows.width + 8) * (TILTED_WORK if tilted else 1)
    if not rows.in_place or work >= REVISITED_WORK:
        return None
    key = "revisited, tilted" if tilted else "revisited"
    if key not in part.cache:
        part.cache[key] = active_backend().Revisited(rows.source, tilted)
    whole: Revisited = part.cache[key]
    return whole


class Finder:
    def __init__(
        self, rows: Rows, centers: Array, indices: Array | None, question: Question
    ) -> None:
        search, self._question = search_for(active_backend(), centers, indices), question
        self._plan = search.plan(rows.count, question.k, rows.sample, for_ranges)
        self.block_size = rows.block_size(self._plan.row_seconds, self._plan.best_rows)

    def __call__(self, block: Array, memory: Memory | None = None) -> tuple[Array, Array, int]:
        """Winners, their distances if the question asks for them, and the first invalid row."""
        question, size = self._question, len(block) * self._question.k
        values = UNUSED if question.kind == LABELS else np.empty(size)
        answers = Answers(np.empty(size, np.int32), values, UNUSED)
        return answers.winners, values, self._plan.answer(block, question, answers, memory)
