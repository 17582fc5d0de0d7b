"""Puts a question to a back end's search, block by block."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backends.contract import (
    MAX_CENTERS,
    MAX_WIDTH,
    NEIGHBOURS,
    UNUSED,
    Answers,
    Array,
    Question,
    Search,
)
from .._rows.outputs import outputs_for
from .._rows.rows import Rows, finite_matrix
from .._runtime.blas import serial_blas
from .._runtime.pool import for_ranges, map_ranges
from .._runtime.progress import progress_bar

NO_CODES: Array = np.empty(0, np.int64)
STORED_RESULT_ROWS = 2**17  # per write to a store, where each write has a price of its own


def checked_centers(centers: Any, *, copy: bool = False) -> Array:
    shape = getattr(centers, "shape", ())
    if len(shape) == 2 and (shape[0] > MAX_CENTERS or shape[1] > MAX_WIDTH):
        raise ValueError(
            f"centers has shape {shape}; the limits are {MAX_CENTERS:,} centres "
            f"and {MAX_WIDTH:,} columns"
        )
    matrix = finite_matrix(centers, "centers", "(K, d)", copy=copy)
    if not matrix.size:
        raise ValueError(f"centers is empty (shape {matrix.shape}); at least one centre is needed")
    return matrix


def check_width(rows: Rows, width: int, hint: str = "") -> None:
    if rows.width != width:
        raise ValueError(f"{rows.name} has {rows.width} columns, but {width} are expected{hint}")


def neighbours_question(k: int) -> Question:
    return Question(NEIGHBOURS, k, np.inf, NO_CODES)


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
    with progress_bar(progress, rows.count, "rows") as advance, serial_blas(plan.uses_blas):
        map_ranges(answer, rows.count, size, advance)
    return [output.array for output in outputs]
