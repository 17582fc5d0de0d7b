"""Labels rows and sums them up in one pass, with what only the model can tell."""

import copy
from dataclasses import replace

import numpy as np

from .._backends.protocol import Array
from .._labelling.labeller import Labeller
from .._labelling.rule import INVALID_HINT, OnInvalid, allows_invalid, apply_rule
from .._rows.columns import column_names
from .._rows.dask import is_dask, with_known_sizes
from .._rows.driver import run_job
from .._rows.errors import InvalidRowError, index_of
from .._rows.rows import Rows
from .._rows.types import Diagnosed, RowsLike
from .._runtime.arguments import whole_number
from .._runtime.public import public_call
from .clusters import ClusterTally
from .summarizer import BLOCK, Summarizer, result_batches
from .summary import Summary

BATCH_VALUES = 2**23


class Reporter:
    """Labels batches of rows, and tallies their clusters."""

    def __init__(self, model: Labeller, on_invalid: OnInvalid) -> None:
        self.job = copy.copy(model._neighbours_job(min(len(model.centers), 2)))
        self.job.allow_invalid, self.job.invalid_hint = allows_invalid(on_invalid), INVALID_HINT
        self._rule, self._tally = model._rule, ClusterTally(model.local_of_old + model.offset)

    def label(self, rows: Array) -> Diagnosed:
        return self.judge(*run_job(self.job, rows))

    def judge(self, winners: Array, squares: Array) -> Diagnosed:
        labels, _, gaps = results = apply_rule(self._rule, winners, squares)
        winners, s1 = winners[:, 0], squares[:, 0]
        valid = slice(None) if (s1 < np.inf).all() else s1 < np.inf
        self._tally.add(winners[valid], labels[valid] < 0, s1[valid], gaps[valid])
        return results

    def completed(self, summary: Summary) -> Summary:
        return replace(summary, clusters=self._tally.table(), silhouette=self._tally.silhouette())


@public_call
def report(
    model: Labeller, rows: RowsLike, *, top: int = 10, on_invalid: OnInvalid = "raise"
) -> Summary:
    """Label rows and sum them up, with a table of the clusters. No result is kept for each row.

    Parameters
    ----------
    model : Labeller
    rows : rows of shape (..., D)
    top : int
        How many of the most novel and the most ambiguous rows to list.
    on_invalid : {"raise", "ood"}
        As for `Labeller.label`.

    Returns
    -------
    Summary
        That of `summarize`, with `clusters` and `silhouette` too.

    Raises
    ------
    ValueError
        As `Labeller.label` does.
    """
    if not isinstance(model, Labeller):
        raise TypeError(f"model must be a Labeller, not {type(model).__name__}")
    reporter, top = Reporter(model, on_invalid), whole_number(top, "top", 0)
    if is_dask(rows):
        winners, squares = map(with_known_sizes, run_job(reporter.job, rows))
        results = [winners[..., 0], *(squares[..., rank] for rank in range(squares.shape[-1]))]
        summarizer = Summarizer(results[0].shape, top)
        for nearest, *least in result_batches(results, results[0].shape):
            summarizer.add(*reporter.judge(nearest[:, None], np.column_stack(least)))
        return reporter.completed(summarizer.finish())
    source = Rows(rows)
    reporter.job.check_rows(source.width, column_names(rows))
    summarizer = Summarizer(source.shape, top, getattr(source.source, "frame_starts", None))
    size = source.whole_chunks(min(max(BATCH_VALUES // source.width, 1), BLOCK // 4))
    for start in range(0, source.count, size):
        try:
            summarizer.add(*reporter.label(source.block(start, min(start + size, source.count))))
        except InvalidRowError as error:
            raise error.but(index=index_of(start + error.index[0], source.shape)) from None
    return reporter.completed(summarizer.finish())
