"""The one driver of row-wise calls: at once if small, else in blocks, or lazily on Dask."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._backends.protocol import UNUSED, Array, Query, Results, is_block
from .._runtime.blas import serial_blas
from .._runtime.pool import for_ranges, map_ranges
from .._runtime.prepared import PerBackend
from .._runtime.progress import progress_bar
from .._runtime.settings import active_backend, expect
from .checks import check_width
from .columns import check_columns, column_names
from .dask import is_dask, map_chunks, whole_rows
from .mapped import RowMap, apply_maps, mapped
from .outputs import outputs_for
from .rows import Rows

SMALL_VALUES = 2**17  # that a small call may convert or map at once
STORED_RESULT_ROWS = 2**17  # per write to a store, where each write has a price of its own


class RowJob:
    """A call that gives each row results of its own. It is picklable.

    Its worker on a back end is a `Search`, or has the same `small_rows`, `find` and `plan`.
    The results are the leading fields of `Results`, one for each of `dtypes`.
    """

    each: tuple[int, ...] = ()  # the shape of one row's share of a result
    maps: Sequence[RowMap] = ()  # that rows pass through first
    columns: Mapping[str, Any] = {}  # the `column_notes` that a frame must match
    reads: tuple[Array, ...] = ()  # the caller's arrays that it has not copied
    allow_invalid = False
    invalid_hint = ""  # ends the error for an invalid row
    width_hint = " from the centres"  # ends the error for another width
    hint_by_width: Mapping[int, str] = {}  # in its place, for certain widths

    def __init__(
        self, workers: PerBackend[Any], query: Query, width: int, dtypes: tuple[Any, ...]
    ) -> None:
        self.workers, self.query, self.dtypes = workers, query, dtypes
        self.width = width  # of the rows that it takes

    def check_rows(self, found: int, names: Sequence[str]) -> None:
        """Refuse rows of another width, or with other column names."""
        check_width("rows", found, self.width, self.hint_by_width.get(found, self.width_hint))
        check_columns(names, self.columns)


def run_job(job: RowJob, data: Any, out: Any = None, progress: bool = False) -> list[Any]:
    """One array for each of the job's results, shaped `(..., *job.each)` for `(..., d)` data."""
    if (
        type(data) is np.ndarray
        and out is None
        and not progress
        and (results := _at_once(job, data))
    ):
        return results
    if not is_dask(data):
        return _in_blocks(job, data, out, progress)
    if out is not None or progress:
        raise ValueError(
            "results for a Dask array are lazy; use dask.array.store and Dask's dashboard"
        )
    names, data = column_names(data), whole_rows(data)
    job.check_rows(data.shape[-1], names)
    # The work runs later, so the job must own its arrays.
    return map_chunks(partial(run_job, copy.deepcopy(job)), data, job.dtypes, job.each)


def _at_once(job: RowJob, data: Array) -> list[Array] | None:
    """None unless the call is small and all is well: the long way has the error messages."""
    worker, shape = job.workers[active_backend()], data.shape
    if len(shape) != 2 or shape[0] > worker.small_rows or shape[1] != job.width:
        return None
    if not is_block(data):
        if data.size > SMALL_VALUES or data.dtype.kind not in "biuf" or data.itemsize > 8:
            return None
        data = data.astype(np.float64, order="C")
    if job.maps:
        if data.size > SMALL_VALUES:
            return None
        data = apply_maps(data, job.maps)
    results, shape = [], (shape[0],) + job.each  # noqa: RUF005
    for dtype in job.dtypes:
        results.append(np.empty(shape, dtype))
    record = tuple.__new__(Results, (*results, UNUSED, UNUSED)[:3])  # faster than Results(...)
    return results if worker.find(data, job.query, record) < 0 or job.allow_invalid else None


def _in_blocks(job: RowJob, data: Any, out: Any, progress: bool) -> list[Any]:
    rows = Rows(data)
    job.check_rows(rows.width, column_names(data))
    outputs = outputs_for(rows, job.dtypes, job.each, out, job.reads)
    if not rows.count:
        return [output.array for output in outputs]
    rows = mapped(rows, job.maps)
    while True:
        plan = job.workers[active_backend()].plan(rows.count, job.query.k, rows.sample, for_ranges)
        if not expect(rows.count * plan.row_seconds):
            break

    def do_block(start: int, stop: int) -> int:
        places = [output.open(start, stop) for output in outputs]
        invalid = plan.find(rows.block(start, stop), job.query, Results(*places))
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
