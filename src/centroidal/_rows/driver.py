"""The one driver of row-wise calls: at once if small, else in blocks, or lazily on Dask."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .._runtime.progress import progress_bar
from .._runtime.public import public_call
from .checks import check_width
from .columns import check_columns, column_names
from .dask import is_dask, map_chunks, whole_rows
from .mapped import RowMap, apply_maps, mapped
from .outputs import outputs_for
from .rows import Rows, is_block

SMALL_VALUES = 2**17  # that a small call may convert or map at once
STORED_RESULT_ROWS = 2**17  # per write to a store, where each write has a price of its own

# Writes a block's results into the arrays, and returns its first invalid row or -1.
Fill = Callable[[Array, Sequence[Array]], int]


class BlockPlan(NamedTuple):
    fill: Fill
    row_seconds: float
    best_rows: int = 1


class RowJob(ABC):
    """A call that gives each row results of its own. It must be picklable."""

    width: int  # of the rows that it takes
    dtypes: tuple[Any, ...]  # one for each result
    each: tuple[int, ...] = ()  # the shape of one row's share of a result
    maps: Sequence[RowMap] = ()  # that rows pass through before `fill`
    columns: Mapping[str, Any] = {}  # the `column_notes` that a frame must match
    reads: tuple[Array, ...] = ()  # the caller's arrays that it has not copied
    allow_invalid = False
    invalid_hint = ""  # ends the error for an invalid row
    width_hint = " from the centres"  # and that for another width,
    width_hints: Mapping[int, str] = {}  # unless it is one of these

    def check_width(self, found: int) -> None:
        check_width("rows", found, self.width, self.width_hints.get(found, self.width_hint))

    @abstractmethod
    def small_fill(self, count: int) -> Fill | None:
        """How to do so many rows at once, if they are too few for a plan and threads."""

    @abstractmethod
    def plan(self, rows: Rows) -> BlockPlan: ...


@public_call
def run_job(job: RowJob, data: Any, out: Any = None, progress: bool = False) -> list[Any]:
    """One array for each of the job's results, shaped `(..., *job.each)` for `(..., d)` data."""
    if out is None and not progress and (results := _at_once(job, data)):
        return results
    if not is_dask(data):
        return _in_blocks(job, data, out, progress)
    if out is not None or progress:
        raise ValueError(
            "results for a Dask array are lazy; use dask.array.store and Dask's dashboard"
        )
    data = whole_rows(data)
    job.check_width(data.shape[-1])
    # The work runs later, so the job must own its arrays.
    return map_chunks(partial(run_job, copy.deepcopy(job)), data, job.dtypes, job.each)


def _at_once(job: RowJob, data: Any) -> list[Array] | None:
    """None unless the call is small and all is well: the long way has the error messages."""
    if type(data) is not np.ndarray or data.ndim != 2 or data.shape[1] != job.width:
        return None
    if not (fill := job.small_fill(count := len(data))):
        return None
    if job.maps or not is_block(data):
        if data.size > SMALL_VALUES or data.dtype.kind not in "biuf" or data.itemsize > 8:
            return None
        data = apply_maps(data if is_block(data) else data.astype(np.float64, order="C"), job.maps)
    shape = (count, *job.each)
    results = [np.empty(shape, dtype) for dtype in job.dtypes]
    return results if fill(data, results) < 0 else None


def _in_blocks(job: RowJob, data: Any, out: Any, progress: bool) -> list[Any]:
    rows = Rows(data)
    job.check_width(rows.width)
    check_columns(column_names(data), job.columns)
    outputs = outputs_for(rows, job.dtypes, job.each, out, job.reads)
    if not rows.count:
        return [output.array for output in outputs]
    rows = mapped(rows, job.maps)
    plan = job.plan(rows)

    def do_block(start: int, stop: int) -> int:
        places = [output.open(start, stop) for output in outputs]
        invalid = plan.fill(rows.block(start, stop), places)
        if invalid >= 0 and not job.allow_invalid:
            raise rows.invalid(start + invalid).but(hint=job.invalid_hint)
        for output, place in zip(outputs, places, strict=True):
            output.close(start, place)
        return stop - start

    stored = not all(output.in_place for output in outputs)
    size = rows.block_size(plan.row_seconds, max(plan.best_rows, stored * STORED_RESULT_ROWS))
    with progress_bar(progress, rows.count, "rows") as advance, serial_blas():
        map_ranges(do_block, rows.count, size, advance)
    return [output.array for output in outputs]
