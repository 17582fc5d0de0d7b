"""Puts a question to a back end's search, block by block."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _backends
from .._backends.contract import (
    MAX_CENTERS,
    MAX_WIDTH,
    NEAREST,
    NEIGHBOURS,
    UNUSED,
    Answers,
    Array,
    Backend,
    Question,
    Search,
)
from .._runtime.blas import serial_blas
from .._runtime.pool import for_ranges, map_ranges
from .._runtime.progress import progress_bar
from .._runtime.settings import active_backend
from .lazy import is_lazy, map_lazily, whole_rows
from .mapped import RowMap, mapped
from .outputs import outputs_for
from .rows import Rows, as_block, finite_matrix

STORED_RESULT_ROWS = 2**17  # per write to a store, where each write has a price of its own


def checked_centers(centers: Any, *, copy: bool = False) -> Array:
    shape: Any = getattr(centers, "shape", ())
    if len(shape) == 2 and (shape[0] > MAX_CENTERS or shape[1] > MAX_WIDTH):
        raise ValueError(
            f"centers has shape {shape}; the limits are {MAX_CENTERS:,} centres "
            f"and {MAX_WIDTH:,} columns"
        )
    matrix = finite_matrix(centers, "centers", "(K, d)", copy=copy)
    if not matrix.size:
        raise ValueError(f"centers is empty (shape {matrix.shape}); at least one centre is needed")
    return matrix


def check_width(name: str, found: int, width: int, hint: str = " from the centres") -> None:
    if found != width:
        raise ValueError(f"{name} has {found} columns, but {width} are expected{hint}")


def search_for(backend: Backend, centers: Array, indices: Array | None) -> Search:
    return backend.Search(centers) if indices is None else backend.TiltedSearch(centers, indices)


def neighbours_question(k: int) -> Question:
    return Question(NEIGHBOURS, k, np.inf, NEAREST.codes)


def ask(
    search: Search,
    rows: Rows,
    question: Question,
    dtypes: Sequence[Any],
    *,
    allow_invalid: bool = False,
    hint: str = "",
    out: Any = None,
    progress: bool = False,
) -> list[Any]:
    """The answers for all rows, one array per dtype. `hint` ends the error for an invalid row."""
    each = (question.k,) if question.kind == NEIGHBOURS else ()
    outputs = outputs_for(rows, dtypes, each, out)
    if not rows.count:
        return [output.array for output in outputs]
    plan = search.plan(rows.count, question.k, rows.sample, for_ranges)

    def answer(start: int, stop: int) -> int:
        places = [output.open(start, stop) for output in outputs]
        flat = [place.reshape(-1) for place in places] + [UNUSED, UNUSED]
        invalid = plan.answer(rows.block(start, stop), question, Answers(*flat[:3]))
        if invalid >= 0 and not allow_invalid:
            raise rows.invalid(start + invalid, hint)
        for output, place in zip(outputs, places, strict=True):
            output.close(start, place)
        return stop - start

    stored = not all(output.in_place for output in outputs)
    size = rows.block_size(plan.row_seconds, max(plan.best_rows, stored * STORED_RESULT_ROWS))
    with progress_bar(progress, rows.count, "rows") as advance, serial_blas():
        map_ranges(answer, rows.count, size, advance)
    return [output.array for output in outputs]


class Neighbours:
    """Finds the `k` least squared distances, or with `indices` expectile losses, of mapped rows."""

    def __init__(
        self,
        centers: Array,
        k: int,
        indices: Array | None = None,
        maps: Sequence[RowMap] = (),
        dtype: Any = np.int64,
    ) -> None:
        self._centers = centers
        self._indices = indices
        self._maps = maps
        self._dtype = dtype
        self.question = neighbours_question(k)
        self._searches: dict[Backend, Search] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_searches": {}}

    def search(self) -> Search:
        backend = active_backend()
        if self.question.k > backend.MAX_NEIGHBOURS:
            backend = _backends.load("numpy")
        if backend not in self._searches:
            self._searches[backend] = search_for(backend, self._centers, self._indices)
        return self._searches[backend]

    def __call__(self, rows: Any) -> tuple[Any, Any]:
        question = self.question
        width = self._centers.shape[1]
        dtypes = (self._dtype, np.float64)
        block = None if self._maps else as_block(rows)
        if block is not None and block.shape[1] == width:
            search, shape = self.search(), (len(rows), question.k)
            if len(rows) <= search.quick_rows:
                winners, values = np.empty(shape, self._dtype), np.empty(shape)
                if (
                    search.answer(block, question, Answers(winners.ravel(), values.ravel(), UNUSED))
                    < 0
                ):
                    return winners, values
        if is_lazy(rows):
            rows = whole_rows(rows)
            check_width("rows", rows.shape[-1], width)
            # The caller may change their centres before the work runs.
            self._centers = self._centers.copy()
            winners, values = map_lazily(self, rows, dtypes, (question.k,))
        else:
            source = Rows(rows)
            check_width("rows", source.width, width)
            winners, values = ask(self.search(), mapped(source, self._maps), question, dtypes)
        return winners, values
